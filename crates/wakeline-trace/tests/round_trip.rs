//! What our encoders write, the `parquet` crate's decoders must read back.

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use proptest::prelude::*;
use wakeline_trace::tables::{CounterRow, Origin};
use wakeline_trace::write::{Batch, write_part};
use wakeline_trace::{Table, Text};

type Reading = (Option<i64>, i64, Option<String>, Option<f64>);

/// Runs of equal rows between varied ones, with deltas of every width.
fn readings() -> impl Strategy<Value = Vec<Reading>> {
    let number = || (i64::MIN + 1..=i64::MAX, 0..64).prop_map(|(value, shift)| value >> shift);
    let reading =
        (prop::option::of(number()), 0..20i64, prop::option::of("[a-z]{0,2}"), prop::option::of(-1e9..1e9));
    let repeats = prop_oneof![9 => Just(1), 1 => 1..200usize];
    prop::collection::vec((reading, repeats), 0..400)
        .prop_map(|runs| runs.into_iter().flat_map(|(reading, count)| vec![reading; count]).collect())
}

fn piece(readings: &[Reading]) -> bytes::Bytes {
    let mut batch = Batch::new(Table::Counters);
    for (tid, time_ns, name, value) in readings {
        batch.push(&CounterRow {
            origin: &Origin::default(),
            tid: *tid,
            device: None,
            time_ns: *time_ns,
            dur_ns: None,
            name: &name.as_deref().map(Text::from).unwrap_or_default(),
            dimensions: &Text::NULL,
            value: *value,
            unit: &Text::NULL,
            kind: &Text::NULL,
            scope: &Text::NULL,
            region: &Text::NULL,
            coverage: None,
            correlation: None,
        });
    }
    batch.take_parquet()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn a_part_holds_the_rows_of_its_pieces(first in readings(), second in readings()) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("part.parquet");
        write_part(&path, Table::Counters, [Ok(piece(&first)), Ok(piece(&second))]).unwrap();

        let reader = SerializedFileReader::try_from(path.as_path()).unwrap();
        let found: Vec<Vec<Field>> = reader.get_row_iter(None).unwrap().map(|row| {
            let columns = row.unwrap().into_columns().into_iter();
            columns.filter(|(name, _)| ["tid", "time_ns", "name", "value"].contains(&name.as_str())).map(|(_, field)| field).collect()
        }).collect();
        let expected: Vec<Vec<Field>> = first.into_iter().chain(second).map(|(tid, time_ns, name, value)| vec![
            tid.map_or(Field::Null, Field::Long),
            Field::Long(time_ns),
            name.map_or(Field::Null, Field::Str),
            value.map_or(Field::Null, Field::Double),
        ]).collect();
        prop_assert_eq!(found, expected);
    }
}

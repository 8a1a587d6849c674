//! What our encoders write, the `parquet` crate's decoders must read back.

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use proptest::prelude::*;
use wakeline_trace::tables::{CounterRow, IoRow, Origin, Site, Span};
use wakeline_trace::write::{Batch, Echo, write_part};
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

/// A whole row, or an echo of the one that far back among them.
type Step = (Option<usize>, u8, Option<i64>);

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn echoes_and_constant_columns_read_as_whole_rows_do(
        steps in prop::collection::vec((prop::option::weighted(0.9, 0..3usize), 0..3u8, prop::option::of(0..9i64)), 1..2500),
        names in 1..3u8,
        paths in 1..3i64,
    ) {
        let steps: Vec<Step> = steps;
        let (mut short, mut long, mut models) = (Batch::new(Table::Io), Batch::new(Table::Io), Vec::new());
        let (origin, site) = (&Origin { host: "a".into(), pid: Some(-7), ..Origin::default() }, &Site::default());
        for (start_ns, (back, name, bytes)) in (0..).zip(steps) {
            let model = back.and_then(|back| models.iter().rev().nth(back).cloned());
            let name: Text = model.as_ref().map_or((name % names).to_string().into(), |(_, name): &(_, Text)| name.clone());
            let span = Span { tid: Some(1), start_ns, dur_ns: 5, finished: true, count: 1 };
            let path = &bytes.map_or(Text::NULL, |bytes| (bytes % paths).to_string().into());
            let (layer, op) = (&name, &Text::NULL);
            let row = IoRow { origin, span, site, layer, name: &name, op, path, file_offset: None, bytes, errno: Some(0) };
            long.push(&row);
            match model {
                Some((model, _)) => {
                    let path = short.path_entry(path);
                    short.push_like(model, Echo { start_ns, dur_ns: 5, path, file_offset: None, bytes });
                }
                None => {
                    short.push(&row);
                    models.push((short.last(), name));
                }
            }
        }
        let decoded = |batch: &mut Batch| -> Vec<String> {
            let reader = SerializedFileReader::new(batch.take_parquet()).unwrap();
            reader.get_row_iter(None).unwrap().map(|row| row.unwrap().to_string()).collect()
        };
        let rows = decoded(&mut short);
        let start = "{host: \"a\", process: null, pid: -7";
        prop_assert!(rows.iter().all(|row| row.starts_with(start) && row.contains("finished: true")));
        prop_assert_eq!(rows, decoded(&mut long));
    }
}

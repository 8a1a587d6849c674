//! Properties of the spool's decoder.

mod common;

use common::{OWNER, columns, encode};
use parquet::record::Field;
use proptest::prelude::*;
use wakeline_collect::replay;
use wakeline_spool::record::{Call, File, RegionBegin, RegionEnd, Return, Site};
use wakeline_spool::{Family, NO_SLOT, Op, Owner, Source, Ticks};
use wakeline_trace::Table;

/// A write to a named file in a region, which is completed in place or by a record of its own.
#[derive(Clone, Debug)]
struct Write {
    slot: u8,
    name: String,
    bytes: i64,
    is_in_place: bool,
}

fn writes() -> impl Strategy<Value = Vec<Write>> {
    let write = (0..4u8, "[a-z]{1,20}", 0..1i64 << 40, any::<bool>());
    prop::collection::vec(
        write.prop_map(|(slot, name, bytes, is_in_place)| Write { slot, name, bytes, is_in_place }),
        1..20,
    )
}

fn records(writes: &[Write]) -> Vec<Vec<u8>> {
    let mut records = vec![encode(
        Site { slot: 3, module: NO_SLOT, family: Family::Posix, op: Op::Write, address: 0 },
        b"write",
    )];
    for (number, write) in (1..).zip(writes) {
        let (start, end, bytes, source) =
            (Ticks(100 * number), Ticks(100 * number + 7), write.bytes, Source::Wakeline);
        records.push(encode(RegionBegin { source, domain: 0, depth: 0, at: start }, write.name.as_bytes()));
        records.push(encode(File { slot: write.slot }, format!("/{}", write.name).as_bytes()));
        let call = Call { site: 3, file: write.slot, errno: 0, start, position: 0, bytes, end };
        if write.is_in_place {
            records.push(encode(call, b""));
        } else {
            records.push(encode(Call { bytes: -1, end: Ticks(0), ..call }, b""));
            records.push(encode(Return { site: 3, errno: 0, start, position: 0, bytes, end }, b""));
        }
        records.push(encode(RegionEnd { source, domain: 0, depth: 0, at: end }, b""));
    }
    records
}

proptest! {
    #[test]
    fn rows_do_not_depend_on_when_a_chunk_is_read(writes in writes(), cuts in prop::collection::vec(any::<prop::sample::Index>(), 0..5)) {
        let records = records(&writes);
        let mut stops: Vec<usize> = cuts.iter().map(|cut| cut.index(records.len())).chain([0, records.len()]).collect();
        stops.sort_unstable();
        let offset = |count: usize| records[..count].iter().map(Vec::len).sum::<usize>();
        let bytes = records.concat();
        let (tables, damaged) = replay(&Default::default(), stops.windows(2).map(|pair| (OWNER, &bytes[..offset(pair[1])], offset(pair[0]))));

        prop_assert_eq!(damaged, 0);
        let io: Vec<_> = writes.iter().map(|write| vec![Field::Long(7), Field::Str(format!("/{}", write.name)), Field::Long(write.bytes)]).collect();
        prop_assert_eq!(columns(&tables, Table::Io, &["dur_ns", "path", "bytes"]), io);
        let regions: Vec<_> = writes.iter().map(|write| vec![Field::Long(7), Field::Bool(true), Field::Str(write.name.clone())]).collect();
        prop_assert_eq!(columns(&tables, Table::Regions, &["dur_ns", "finished", "name"]), regions);
    }

    #[test]
    fn damage_stays_in_its_chunk(writes in writes(), flips in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..30)) {
        let sound = records(&writes).concat();
        let mut damaged = sound.clone();
        for (place, byte) in flips {
            *place.get_mut(&mut damaged) = byte;
        }
        let (tables, _) = replay(&Default::default(), [(Owner { image: 2, pid: 6, ..OWNER }, &damaged[..], 0), (OWNER, &sound[..], 0)]);
        let rows = columns(&tables, Table::Io, &["pid", "bytes"]).into_iter().filter(|row| row[0] == Field::Long(5));
        prop_assert!(rows.map(|row| row[1].clone()).eq(writes.iter().map(|write| Field::Long(write.bytes))));
    }

    #[test]
    fn any_records_give_tables_that_open(words in prop::collection::vec((0..38u64, 0..3u64, 0..4u64, any::<bool>(), any::<u64>()), 0..100)) {
        // Mostly plausible heads and small fields, so that decoding gets far.
        let word = |(kind, text, small, is_wild, wild)| if is_wild && kind == 0 { wild } else { kind | text << 11 | small << 24 };
        let bytes: Vec<u8> = words.into_iter().flat_map(|parts| u64::to_le_bytes(word(parts))).collect();
        let (tables, _) = replay(&Default::default(), bytes.chunks(96).zip(0..).map(|(bytes, number)| (Owner { image: number % 3, ..OWNER }, bytes, 0)));
        for (table, _) in &tables {
            for duration in columns(&tables, *table, &["dur_ns"]).concat() {
                prop_assert!(!matches!(duration, Field::Long(..0)));
            }
        }
    }
}

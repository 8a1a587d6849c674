//! GPU records that no stand-in gives on demand. The collector is restored from a checkpoint after each chunk.

mod common;

use common::{OWNER, columns, encode};
use parquet::record::Field;
use proptest::prelude::*;
use wakeline_collect::replay;
use wakeline_settings::Settings;
use wakeline_spool::record::{Call, Exit, Gpu, GpuMemory, GpuSample, RegionBegin, RegionEnd, Site, UNKNOWN};
use wakeline_spool::{Family, GpuKind, MonotonicNs, NO_SLOT, Op, Owner, Source, Ticks};
use wakeline_trace::Table;

const FLUSHER: Owner = Owner { thread: 1, tid: 6, ..OWNER };
const SKEW: u64 = 50_000_000;

type Tables = Vec<(Table, bytes::Bytes)>;

fn decode(settings: &Settings, chunks: &[(Owner, Vec<u8>)]) -> Tables {
    let (tables, damaged) = replay(settings, chunks.iter().map(|(owner, bytes)| (*owner, &bytes[..], 0)));
    assert_eq!(damaged, 0);
    tables
}

/// Each row's cells in the table's order, as one line.
fn lines(tables: &Tables, table: Table, names: &[&str]) -> Vec<String> {
    let line = |row: Vec<Field>| row.iter().map(Field::to_string).collect::<Vec<_>>().join(" ");
    columns(tables, table, names).into_iter().map(line).collect()
}

fn launch(function: &str, correlation: i64, at: u64, errno: u16) -> Vec<u8> {
    let site = Site { slot: 0, module: NO_SLOT, family: Family::Cuda, op: Op::Launch, address: 0 };
    let (start, end) = (Ticks(at), Ticks(at + 1));
    let call = Call { site: 0, file: NO_SLOT, errno, start, position: correlation, bytes: UNKNOWN, end };
    [encode(site, function.as_bytes()), encode(call, b"")].concat()
}

fn work(correlation: i64, [launched, start, end, observed]: [u64; 4]) -> Vec<u8> {
    let work = Gpu {
        kind: GpuKind::Kernel,
        tid: OWNER.tid,
        start: MonotonicNs(start),
        end: MonotonicNs(end),
        device: 0,
        stream: 7,
        correlation,
        bytes: UNKNOWN,
        launched: Ticks(launched),
        observed: Ticks(observed),
    };
    encode(work, b"kernel")
}

fn in_region(source: Source, name: &str, at: u64, inside: Vec<u8>) -> Vec<u8> {
    let begin = encode(RegionBegin { source, domain: 0, depth: 0, at: Ticks(at) }, name.as_bytes());
    [begin, inside, encode(RegionEnd { source, domain: 0, depth: 0, at: Ticks(at + 9) }, b"")].concat()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(12))]

    #[test]
    fn credit_does_not_depend_on_which_thread_is_read_first(is_work_next in prop::collection::vec(any::<bool>(), 12)) {
        let mut launches = (1..=4).map(|id| {
            let (at, name) = (100 * id, format!("inner {id}"));
            let inner = in_region(Source::Nvtx, &name, at + 1, launch("cudaGraphLaunch", id as i64, at + 2, 0));
            (OWNER, in_region(Source::Wakeline, "outer", at, inner))
        });
        let mut nodes = (2..10).map(|node| (FLUSHER, work(node as i64 / 2, [node / 2 * 100 + 2, 500 + node, 501 + node, 900])));
        let next = |is_work| if is_work { nodes.next().or_else(|| launches.next()) } else { launches.next().or_else(|| nodes.next()) };
        let tables = decode(&Settings::default(), &Vec::from_iter(is_work_next.into_iter().filter_map(next)));
        let expected: Vec<_> = (2..10).map(|node| format!("{} 0 \"inner {}\"", 500 + node, node / 2)).collect();
        prop_assert_eq!(lines(&tables, Table::Gpu, &["start_ns", "shift_ns", "region"]), expected);
    }
}

/// More than is held at first, launched ahead of a device that is never idle, and flushed in batches.
#[test]
fn a_long_skewed_stream_stays_inside_and_in_order() {
    const BATCH: u64 = 1500;
    for skew in [-(SKEW as i64), SKEW as i64] {
        let true_start = |number: u64| 2 * SKEW + 1000 * number;
        let chunks = (0..4).flat_map(|batch| {
            let (numbers, flush) =
                (batch * BATCH..(batch + 1) * BATCH, true_start((batch + 1) * BATCH) + 900 - 100 * batch);
            let launches =
                numbers.clone().flat_map(|n| launch("cuLaunchKernel", n as i64, true_start(n) - 5000, 0));
            let works = numbers.flat_map(|number| {
                let start = true_start(number).wrapping_add_signed(skew);
                work(number as i64, [true_start(number) - 5000, start, start + 1000, flush])
            });
            [(FLUSHER, works.collect()), (OWNER, launches.collect())]
        });
        let tables = decode(&Settings::default(), &Vec::from_iter(chunks));
        let rows = columns(&tables, Table::Gpu, &["start_ns", "dur_ns", "correlation", "shift_ns"]);
        assert_eq!(rows.len() as u64, 4 * BATCH);
        let mut last_start = 0;
        for (number, row) in (0..).zip(rows) {
            let [Field::Long(start), Field::Long(1000), Field::Long(correlation), Field::Long(shift)] =
                row[..]
            else {
                panic!("{row:?}")
            };
            let truth = true_start(number) as i64;
            assert_eq!((correlation, start - shift), (number as i64, truth + skew));
            assert!((truth - 5000..=truth + 900).contains(&start) && start >= last_start + 500, "{row:?}");
            last_start = start;
        }
        assert_eq!(lines(&tables, Table::Diagnostics, &["code", "count"]), ["\"gpu_timestamps_moved\" 6000"]);
    }
}

#[test]
fn work_that_outlasts_its_window_starts_at_its_launch_and_is_counted_apart() {
    let works =
        [work(1, [100, 150, 450, 300]), work(2, [1000, 990, 1010, 2000]), work(3, [0, 3000, 3010, 0])];
    let tables = decode(&Settings::default(), &[(FLUSHER, works.concat())]);
    let rows = lines(&tables, Table::Gpu, &["start_ns", "dur_ns", "shift_ns"]);
    assert_eq!(rows, ["100 300 -50", "1000 20 10", "3000 10 0"]);
    let found = lines(&tables, Table::Diagnostics, &["code", "count"]);
    assert_eq!(found, ["\"gpu_timestamps_moved\" 1", "\"gpu_work_too_long\" 1"]);
}

#[test]
fn only_the_last_launches_of_a_process_that_was_cut_short_count_as_lost() {
    // The first has no work by right, and the last has failed.
    let launches = (1..=5).flat_map(|id| launch("cuLaunchKernel", id, 100 * id as u64, (id == 5).into()));
    let chunks = [(FLUSHER, work(2, [200, 210, 220, 300])), (OWNER, launches.collect())];
    for (has_run_handlers, lost) in [(0, &["\"gpu_records_lost\" 2"][..]), (1, &[])] {
        let exit = (OWNER, encode(Exit { code: 0, has_run_handlers, at: Ticks(900) }, b""));
        let tables = decode(&Settings::default(), &[&chunks[..], &[exit]].concat());
        assert_eq!(lines(&tables, Table::Diagnostics, &["code", "count"]), lost);
    }
}

#[test]
fn samples_and_memory_become_rows() {
    let sample = |line, text: &[u8]| {
        encode(GpuSample { line, device: 1, correlation: 9, at: Ticks(50), weight_ns: 700, samples: 7 }, text)
    };
    let records = [
        sample(12, b"_Z4stepPf\0_Z6helperf\0/src/a.cu\0long_scoreboard"),
        sample(0, b"step2\0step2\0\0wait"),
        sample(3, b"other\0step\0b.cu\0wait"),
        encode(GpuMemory { device: 1, bytes: 4096, at: Ticks(60) }, b""),
    ];
    let mut settings = serde_json::to_value(Settings::default()).unwrap();
    settings["kernels"] = "^step".into();
    let tables = decode(&serde_json::from_value(settings).unwrap(), &[(FLUSHER, records.concat())]);
    assert_eq!(
        lines(&tables, Table::Samples, &["function", "file", "line", "stack", "stall"]),
        [
            "\"helper(float)\" \"/src/a.cu\" 12 \"step(float*)\nhelper(float)\" \"long_scoreboard\"",
            "\"step2\" null null \"step2\" \"wait\"",
        ]
    );
    let names = ["tid", "time_ns", "weight_ns", "state", "device", "correlation", "events"];
    assert_eq!(lines(&tables, Table::Samples, &names), ["null 50 700 null 1 9 7"; 2]);
    assert_eq!(
        lines(&tables, Table::Counters, &["device", "time_ns", "name", "value", "unit", "kind", "scope"]),
        ["1 60 \"gpu.memory_allocated\" 4096.0 \"bytes\" \"level\" \"process\""]
    );
}

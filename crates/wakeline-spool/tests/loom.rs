//! Every interleaving of writers and a collector. Run with `RUSTFLAGS="--cfg loom"`.
//!
//! The real collector reads with `pread` and frees with `pwrite`. Here those are relaxed accesses
//! with a fence between one call and the next.

#![cfg(loom)]

use loom::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use loom::sync::atomic::{AtomicU8, AtomicU64, fence};
use loom::thread;
use std::sync::Arc;
use wakeline_spool::record::{Call, Fixed, Record};
use wakeline_spool::*;

struct Spool {
    states: [AtomicU8; 1],
    chunk: Box<[AtomicU64; CHUNK_WORDS]>,
}

impl Spool {
    fn new() -> Arc<Self> {
        let words: Box<[AtomicU64]> = (0..CHUNK_WORDS).map(|_| AtomicU64::new(0)).collect();
        Arc::new(Self { states: [AtomicU8::new(FREE)], chunk: words.try_into().unwrap() })
    }

    /// Records one call, if the chunk is free.
    fn write(&self, image: u32) -> bool {
        let pool = Pool(&self.states);
        let Some(index) = pool.claim(0) else { return false };
        let mut writer = ChunkWriter::start(&self.chunk, Owner { image, ..Owner::default() });
        pool.advance(index, LIVE);
        writer.open_call(&Call { bytes: -1, end: Ticks(0), ..call_of(image) });
        writer.complete_call(&call_of(image));
        pool.advance(index, SEALED);
        true
    }

    fn copy(&self, words: std::ops::Range<usize>) -> Vec<u64> {
        let copy = words.map(|index| self.chunk[index].load(Relaxed)).collect();
        fence(Acquire);
        copy
    }

    /// The chunk's owner and stable calls, and whether it was sealed and so has been freed.
    fn collect(&self) -> Option<(u32, Vec<Call>, bool)> {
        let state = self.states[0].load(Acquire);
        matches!(state, LIVE | SEALED).then_some(())?;
        let (owner, progress) =
            read_head(self.copy(0..HEAD_WORDS).try_into().unwrap()).expect("a live chunk has a head");
        let calls = calls_in(&self.copy(FIRST_RECORD..progress.stable));
        if state == SEALED {
            self.states[0].store(FREE, Release);
        }
        Some((owner.image, calls, state == SEALED))
    }
}

fn call_of(image: u32) -> Call {
    let mark = u64::from(image);
    Call {
        site: 1,
        file: 2,
        errno: 3,
        start: Ticks(mark),
        position: mark as i64,
        bytes: mark as i64,
        end: Ticks(mark + 1),
    }
}

fn calls_in(words: &[u64]) -> Vec<Call> {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let call = |mut bytes: &[u8]| match Record::take(&mut bytes) {
        Some((Record::Call(call), _)) => call,
        other => panic!("not a call: {other:?}"),
    };
    bytes.chunks(8 * Call::WORDS).map(call).collect()
}

fn model(scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(2), 10_000);
    builder.check(scenario);
}

#[test]
fn the_collector_sees_whole_calls_of_the_present_owner() {
    model(|| {
        let spool = Spool::new();
        let writer = thread::spawn({
            let spool = spool.clone();
            move || (1..=2).filter(|image| spool.write(*image)).collect::<Vec<_>>()
        });
        let mut freed = Vec::new();
        let mut collect = || {
            let Some((image, calls, is_sealed)) = spool.collect() else { return };
            assert!(calls == [call_of(image)] || (calls.is_empty() && !is_sealed), "{calls:?} of {image}");
            freed.extend(is_sealed.then_some(image));
        };
        collect();
        let written = writer.join().unwrap();
        collect();
        assert_eq!(freed, written);
    });
}

#[test]
fn a_chunk_has_one_writer() {
    model(|| {
        let spool = Spool::new();
        let rival = thread::spawn({
            let spool = spool.clone();
            move || Pool(&spool.states).claim(0)
        });
        let ours = Pool(&spool.states).claim(0);
        assert!(ours.is_some() != rival.join().unwrap().is_some());
    });
}

/// Whatever a second thread can see, a kill can leave behind.
#[test]
fn a_call_with_an_end_is_complete() {
    model(|| {
        let spool = Spool::new();
        let writer = thread::spawn({
            let spool = spool.clone();
            move || spool.write(7)
        });
        let last = FIRST_RECORD + Call::WORDS - 1;
        if spool.chunk[last].load(Acquire) != 0 {
            assert_eq!(calls_in(&spool.copy(FIRST_RECORD..last + 1)), [call_of(7)]);
        }
        writer.join().unwrap();
    });
}

//! The ranges that have been started, and that any thread may stop.
//!
//! The program keeps an id, which need not be unique: each copy of roctx counts from 1, and
//! one with no tool attached may always give 0. So a range has a number of ours too.

use crate::elf::Object;
use crate::gate;
use crate::markers::name_in;
use crate::thread::Thread;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::{RangeBegin, RangeEnd};
use wakeline_spool::{Channel, Source};

const PLACES: usize = 8192;
const PLACES_FOR_ONE_ID: usize = 64;

const FREE: u64 = 0;
const TAKEN: u64 = 1;

struct Range {
    /// [`FREE`], [`TAKEN`], or the range's number once the rest is written.
    number: AtomicU64,
    id: AtomicU64,
    /// The function that started it.
    starter: AtomicUsize,
    tid: AtomicU32,
    is_recorded: AtomicBool,
    holds_gate: AtomicBool,
}

// SAFETY: zeros are a free place.
static RANGES: [Range; PLACES] = unsafe { core::mem::zeroed() };
static STARTED: AtomicU64 = AtomicU64::new(0);

/// Far from the numbers of other sources.
fn numbers_of(source: Source) -> core::ops::Range<u64> {
    let first = (source as u64) << 56 | 1 << 55;
    first..first + (1 << 55)
}

fn places(id: u64) -> impl Iterator<Item = &'static Range> {
    let first = id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - PLACES.ilog2());
    (first as usize..).take(PLACES_FOR_ONE_ID).map(|place| &RANGES[place % PLACES])
}

/// `text` is a name, and optionally a zero and JSON arguments.
pub fn start(thread: &Thread, source: Source, starter: usize, id: u64, text: &[u8]) {
    let number = numbers_of(source).start + STARTED.fetch_add(1, Relaxed);
    let take = |range: &&Range| range.number.compare_exchange(FREE, TAKEN, Acquire, Relaxed).is_ok();
    let Some(range) = places(id).find(take) else {
        if thread.spool().records(Channel::Regions) {
            thread.spool().count_loss(Loss::Event);
        }
        return;
    };
    range.holds_gate.store(gate::region_begins(thread, name_in(text)), Relaxed);
    let is_recorded = thread.spool().records(Channel::Regions)
        && thread.append_event(&RangeBegin { source, id: number, at: thread.now() }, text);
    range.is_recorded.store(is_recorded, Relaxed);
    range.id.store(id, Relaxed);
    range.starter.store(starter, Relaxed);
    range.tid.store(thread.owner.get().tid, Relaxed);
    range.number.store(number, Release);
}

pub fn stop(thread: &Thread, source: Source, stopper: usize, id: u64) {
    while let Some((range, number)) = likeliest(thread, source, stopper, id) {
        let (is_recorded, holds_gate) = (range.is_recorded.load(Relaxed), range.holds_gate.load(Relaxed));
        // Another thread may have chosen the same one.
        if range.number.compare_exchange(number, FREE, Release, Relaxed).is_err() {
            continue;
        }
        if is_recorded {
            thread.append_detail(&RangeEnd { source, id: number, at: thread.now() }, &[]);
        }
        if holds_gate {
            gate::region_ends(thread);
        }
        return;
    }
}

/// Among several with this id: one of the same library, then one of this thread, then the latest.
fn likeliest(thread: &Thread, source: Source, stopper: usize, id: u64) -> Option<(&'static Range, u64)> {
    let library = |function| Object::containing(function).map(|(object, _)| object.handle());
    let likelihood = |(range, number): &(&Range, u64)| {
        let is_of_library = library(range.starter.load(Relaxed)) == library(stopper);
        (is_of_library, range.tid.load(Relaxed) == thread.owner.get().tid, *number)
    };
    places(id)
        .map(|range| (range, range.number.load(Acquire)))
        .filter(|(range, number)| numbers_of(source).contains(number) && range.id.load(Relaxed) == id)
        .max_by(|one, other| likelihood(one).cmp(&likelihood(other)))
}

/// Those that a forked child inherits are its parent's to stop.
pub fn forget_ranges() {
    if STARTED.swap(0, Relaxed) != 0 {
        let used = RANGES.iter().filter(|range| range.number.load(Relaxed) != FREE);
        used.for_each(|range| range.number.store(FREE, Relaxed));
    }
}

//! The ranges that have been started, and that any thread may stop.
//!
//! The program keeps an id, which need not be unique: each copy of roctx counts from 1, and
//! one with no tool attached may always give 0. So a range has a number of ours too.

use crate::elf::Object;
use crate::gate;
use crate::hash::{mix, slot_of};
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
    (slot_of(mix(id), PLACES)..).take(PLACES_FOR_ONE_ID).map(|place| &RANGES[place % PLACES])
}

/// What the end of a range must know of its start. Zeros are one that does nothing.
#[derive(Clone, Copy)]
pub struct Started {
    number: u64,
    is_recorded: bool,
    holds_gate: bool,
}

impl Started {
    /// `append` stores the start under the range's number, and says whether there was room.
    pub fn new(thread: &Thread, source: Source, name: &[u8], append: impl FnOnce(u64) -> bool) -> Self {
        let number = numbers_of(source).start + STARTED.fetch_add(1, Relaxed);
        let holds_gate = gate::region_begins(thread, name);
        Self { number, holds_gate, is_recorded: thread.spool().records(Channel::Regions) && append(number) }
    }

    /// Its number, if its start is in the spool.
    pub fn recorded(self) -> Option<u64> {
        self.is_recorded.then_some(self.number)
    }

    pub fn finish(self, thread: &Thread, append: impl FnOnce(u64)) {
        if let Some(number) = self.recorded() {
            append(number);
        }
        if self.holds_gate {
            gate::region_ends(thread);
        }
    }
}

impl Range {
    fn started(&self, number: u64) -> Started {
        Started {
            number,
            is_recorded: self.is_recorded.load(Relaxed),
            holds_gate: self.holds_gate.load(Relaxed),
        }
    }
}

/// `text` is a name, and optionally a zero and JSON arguments.
pub fn start(thread: &Thread, source: Source, starter: usize, id: u64, text: &[u8]) {
    let append = |id| thread.append_event(&RangeBegin { source, id, at: thread.now() }, text);
    keep(thread, starter, id, || Started::new(thread, source, name_in(text), append));
}

pub fn stop(thread: &Thread, source: Source, stopper: usize, id: u64) {
    if let Some(started) = take(thread, source, stopper, id) {
        started.finish(thread, |id| thread.append_detail(&RangeEnd { source, id, at: thread.now() }, &[]));
    }
}

/// Calls `start` if there is a place for one more range with this id.
pub fn keep(thread: &Thread, starter: usize, id: u64, start: impl FnOnce() -> Started) {
    let take = |range: &&Range| range.number.compare_exchange(FREE, TAKEN, Acquire, Relaxed).is_ok();
    let Some(range) = places(id).find(take) else {
        if thread.spool().records(Channel::Regions) {
            thread.spool().count_loss(Loss::Event);
        }
        return;
    };
    let Started { number, is_recorded, holds_gate } = start();
    range.holds_gate.store(holds_gate, Relaxed);
    range.is_recorded.store(is_recorded, Relaxed);
    range.id.store(id, Relaxed);
    range.starter.store(starter, Relaxed);
    range.tid.store(thread.owner.get().tid, Relaxed);
    range.number.store(number, Release);
}

pub fn find(thread: &Thread, source: Source, asker: usize, id: u64) -> Option<Started> {
    likeliest(thread, source, asker, id).map(|(range, number)| range.started(number))
}

pub fn take(thread: &Thread, source: Source, stopper: usize, id: u64) -> Option<Started> {
    loop {
        let (range, number) = likeliest(thread, source, stopper, id)?;
        let started = range.started(number);
        // Another thread may have chosen the same one.
        if range.number.compare_exchange(number, FREE, Release, Relaxed).is_ok() {
            return Some(started);
        }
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

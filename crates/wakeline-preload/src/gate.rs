//! This process's part in working the gate: start and stop, `--region` and `--steps`.

use crate::spool::Clock;
use crate::thread::Thread;
use crate::usage;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use wakeline_spool::record::Holding;
use wakeline_spool::{Condition, Header};

/// How many of each condition's holders are this image's.
static HELD: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];

/// A forked child is inside its parent's region or steps, but it is the parent that holds them.
pub fn disown() {
    HELD.iter().for_each(|held| held.store(0, Relaxed));
}

pub fn switch(thread: &Thread, on: bool) {
    let header = thread.spool().header;
    usage::around_move(thread, on, || {
        if on {
            header.gate.start(&Clock)
        } else {
            header.gate.stop()
        }
        header.gate_has_moved(&Clock);
    });
}

/// The collector is told, so that it can let go for an image that is killed.
fn change(thread: &Thread, condition: Condition, by: i32) {
    let header = thread.spool().header;
    usage::around_move(thread, by > 0, || {
        header.gate.holders[condition as usize].count.fetch_add(by, Relaxed);
        header.gate_has_moved(&Clock);
    });
    header.conditions_met.fetch_or(1 << condition as u8, Relaxed);
    thread.append_detail(&Holding { condition, change: by.into() }, &[]);
}

fn release(thread: &Thread, condition: Condition) {
    if HELD[condition as usize].fetch_update(Relaxed, Relaxed, |held| held.checked_sub(1)).is_ok() {
        change(thread, condition, -1);
    }
}

pub fn release_all(thread: &Thread) {
    for condition in Condition::ALL {
        if let held @ 1.. = HELD[*condition as usize].swap(0, Relaxed) {
            change(thread, *condition, -(held as i32));
        }
    }
}

#[inline(always)]
pub fn watches_regions(thread: &Thread) -> bool {
    thread.spool().plan.region_name_bytes != 0
}

/// Whether a region of this name holds the gate. If so, its end must call [`region_ends`].
pub fn region_begins(thread: &Thread, name: &[u8]) -> bool {
    let holds = watches_regions(thread)
        && thread.spool().records_our_rank()
        && name == thread.spool().plan.region_name();
    if holds {
        HELD[Condition::InRegion as usize].fetch_add(1, Relaxed);
        change(thread, Condition::InRegion, 1);
    }
    holds
}

pub fn region_ends(thread: &Thread) {
    release(thread, Condition::InRegion);
}

/// Before the mark of step `number`. The gate is open while any process is within the steps.
pub fn step_begins(thread: &Thread, number: u64) {
    let [first, last] = thread.spool().plan.steps;
    let is_asked = [first, last] != [0, u64::MAX] && thread.spool().records_our_rank();
    if is_asked && (first..=last).contains(&number) && HELD[Condition::InSteps as usize].swap(1, Relaxed) == 0
    {
        change(thread, Condition::InSteps, 1);
    }
}

/// After that mark, so that the steps' last boundary is recorded too.
pub fn step_has_begun(thread: &Thread, number: u64) {
    static HAS_LEFT_STEP_ZERO: AtomicBool = AtomicBool::new(false);
    let (header, [first, last]) = (thread.spool().header, thread.spool().plan.steps);
    if number <= last || !thread.spool().records_our_rank() {
        return;
    }
    release(thread, Condition::InSteps);
    // Step zero is held from the start on the job's behalf, until the first process is through.
    if first == 0
        && !HAS_LEFT_STEP_ZERO.swap(true, Relaxed)
        && header.conditions_met.fetch_or(Header::STEP_ZERO_LEFT, Relaxed) & Header::STEP_ZERO_LEFT == 0
    {
        header.gate.holders[Condition::InSteps as usize].count.fetch_sub(1, Relaxed);
        header.gate_has_moved(&Clock);
    }
}

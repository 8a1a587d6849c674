//! The seven verbs of `<wakeline.h>`.

use crate::gate;
use crate::thread::{self, Thread};
use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::{Counter, Fixed, Mark, RegionBegin, RegionEnd, Step};
use wakeline_spool::{Channel, Source};

/// The header asks for [`MARKERS`] with this `fcntl` command on descriptor -1.
pub const FIND_MARKERS: i32 = 0x5741_4b45;

/// Entries may be added, at the end.
#[repr(C)]
pub struct Markers {
    size: usize,
    begin: unsafe extern "C" fn(*const c_char),
    end: extern "C" fn(),
    mark: unsafe extern "C" fn(*const c_char),
    counter: unsafe extern "C" fn(*const c_char, f64),
    step: extern "C" fn(),
    start: extern "C" fn(),
    stop: extern "C" fn(),
}

pub static MARKERS: Markers =
    Markers { size: size_of::<Markers>(), begin, end, mark, counter, step, start, stop };

#[inline(always)]
fn recording() -> Option<&'static Thread> {
    thread::current().filter(|thread| thread.spool().records(Channel::Regions))
}

/// # Safety
/// `name` is null or a C string.
#[inline(always)]
unsafe fn bytes_of<'a>(name: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() }
}

/// Deeper regions have no bit. Their ends are always written, and the collector drops the strays.
fn skip_bit(depth: u32) -> u64 {
    1u64.checked_shl(depth).unwrap_or(0)
}

unsafe extern "C" fn begin(name: *const c_char) {
    let Some(thread) = thread::current() else { return };
    let depth = thread.region_depth.replace(thread.region_depth.get().saturating_add(1));
    if gate::watches_regions(thread) && thread.holding_region.get() == 0 {
        // SAFETY: the header's contract.
        let holds = gate::region_begins(thread, unsafe { bytes_of(name) });
        thread.holding_region.set(if holds { thread.region_depth.get() } else { 0 });
    }
    let is_recorded = thread.spool().records(Channel::Regions)
        && match u16::try_from(depth) {
            Ok(depth) => {
                // SAFETY: the header's contract.
                let name = unsafe { bytes_of(name) };
                thread.append_event(
                    &RegionBegin { source: Source::Wakeline, domain: 0, depth, at: thread.now() },
                    name,
                )
            }
            Err(_) => {
                thread.spool().count_loss(Loss::Event);
                false
            }
        };
    let others = thread.skipped_regions.get() & !skip_bit(depth);
    thread.skipped_regions.set(if is_recorded { others } else { others | skip_bit(depth) });
}

extern "C" fn end() {
    let Some(thread) = thread::current() else { return };
    let Some(depth) = thread.region_depth.get().checked_sub(1) else { return };
    if thread.skipped_regions.get() & skip_bit(depth) == 0
        && let Ok(depth) = u16::try_from(depth)
    {
        let record = RegionEnd { source: Source::Wakeline, domain: 0, depth, at: thread.now() };
        thread.append_words(&record.words(), &[], Loss::Detail);
    }
    if thread.holding_region.get() == thread.region_depth.replace(depth) {
        thread.holding_region.set(0);
        gate::region_ends(thread);
    }
}

unsafe extern "C" fn mark(name: *const c_char) {
    if let Some(thread) = recording() {
        // SAFETY: the header's contract.
        thread.append_event(&Mark { source: Source::Wakeline, at: thread.now() }, unsafe { bytes_of(name) });
    }
}

unsafe extern "C" fn counter(name: *const c_char, value: f64) {
    if let Some(thread) = recording() {
        // SAFETY: the header's contract.
        thread.append_event(&Counter { value, at: thread.now() }, unsafe { bytes_of(name) });
    }
}

extern "C" fn step() {
    static STEPS: AtomicU64 = AtomicU64::new(0);
    let Some(thread) = thread::current() else { return };
    let number = STEPS.fetch_add(1, Relaxed) + 1;
    gate::step_begins(thread, number);
    if thread.spool().records(Channel::Regions) {
        thread.append_event(&Step { number, at: thread.now() }, &[]);
    }
    gate::step_has_begun(thread, number);
}

extern "C" fn start() {
    switch(true);
}

extern "C" fn stop() {
    switch(false);
}

pub extern "C" fn switch(on: bool) {
    if let Some(thread) = thread::current() {
        gate::switch(thread, on);
    }
}

//! The seven verbs of `<wakeline.h>`.

use crate::gate;
use crate::thread::{self, Thread};
use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::record::{Counter, Mark, Step};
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
pub unsafe fn bytes_of<'a>(name: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() }
}

unsafe extern "C" fn begin(name: *const c_char) {
    let Some(thread) = thread::current() else { return };
    // SAFETY: the header's contract.
    let name = || unsafe { bytes_of(name) };
    thread.markers.begin(thread, Source::Wakeline, name, |record| thread.append_event(record, name()));
}

extern "C" fn end() {
    if let Some(thread) = thread::current() {
        thread.markers.end(thread, Source::Wakeline);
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

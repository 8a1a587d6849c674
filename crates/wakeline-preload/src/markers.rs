//! The seven verbs, for `<wakeline.h>` and the other languages' bindings.

use crate::gate;
use crate::thread::{self, Thread};
use core::ffi::{CStr, c_char};
use core::slice;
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
    // For Rust and Fortran, whose strings have a length. See `name_in`.
    begin_text: unsafe extern "C" fn(*const u8, usize),
    mark_text: unsafe extern "C" fn(*const u8, usize),
    counter_text: unsafe extern "C" fn(*const u8, usize, f64),
}

pub static MARKERS: Markers = Markers {
    size: size_of::<Markers>(),
    begin,
    end,
    mark,
    counter,
    step,
    start,
    stop,
    begin_text,
    mark_text,
    counter_text,
};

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

/// `text` is a name, and optionally a zero and JSON arguments.
pub fn name_in(text: &[u8]) -> &[u8] {
    text.split(|byte| *byte == 0).next().unwrap_or_default()
}

/// # Safety
/// There are `length` bytes at `text`, which may be null if there are none.
unsafe fn slice_of<'a>(text: *const u8, length: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if length == 0 { &[] } else { unsafe { slice::from_raw_parts(text, length) } }
}

#[inline(always)]
fn begin_with<'a>(text: impl Fn() -> &'a [u8]) {
    let Some(thread) = thread::current() else { return };
    let name = || name_in(text());
    thread.markers.begin(thread, Source::Wakeline, name, |record| thread.append_event(record, text()));
}

#[inline(always)]
fn mark_with<'a>(text: impl Fn() -> &'a [u8]) {
    if let Some(thread) = recording() {
        thread.append_event(&Mark { source: Source::Wakeline, at: thread.now() }, text());
    }
}

#[inline(always)]
fn counter_with<'a>(text: impl Fn() -> &'a [u8], value: f64) {
    if let Some(thread) = recording() {
        thread.append_event(&Counter { value, at: thread.now() }, text());
    }
}

unsafe extern "C" fn begin(name: *const c_char) {
    // SAFETY: the header's contract.
    begin_with(|| unsafe { bytes_of(name) });
}

pub unsafe extern "C" fn begin_text(text: *const u8, length: usize) {
    // SAFETY: the bindings pass one of their strings.
    begin_with(|| unsafe { slice_of(text, length) });
}

pub extern "C" fn end() {
    if let Some(thread) = thread::current() {
        thread.markers.end(thread, Source::Wakeline);
    }
}

unsafe extern "C" fn mark(name: *const c_char) {
    // SAFETY: the header's contract.
    mark_with(|| unsafe { bytes_of(name) });
}

pub unsafe extern "C" fn mark_text(text: *const u8, length: usize) {
    // SAFETY: the bindings pass one of their strings.
    mark_with(|| unsafe { slice_of(text, length) });
}

unsafe extern "C" fn counter(name: *const c_char, value: f64) {
    // SAFETY: the header's contract.
    counter_with(|| unsafe { bytes_of(name) }, value);
}

pub unsafe extern "C" fn counter_text(text: *const u8, length: usize, value: f64) {
    // SAFETY: the bindings pass one of their strings.
    counter_with(|| unsafe { slice_of(text, length) }, value);
}

pub extern "C" fn step() {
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

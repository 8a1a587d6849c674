//! Our side of [`wakeline_spool::plugin`].

use crate::gpu::cupti::yield_cupti;
use crate::markers::switch;
use crate::record::{self, Subject};
use crate::{gate, nest, sys, thread, tool};
use core::slice;
use wakeline_spool::plugin::{FindRecorder, Function, Loss, MAX_CALLERS, OpenCall, Recorder};
use wakeline_spool::record::Record;
use wakeline_spool::{Channel, GPU_REQUEST_BYTES, Ticks};

static RECORDER: Recorder = Recorder {
    now,
    records,
    gpu_request,
    switch,
    region_begins_raw,
    region_ends,
    enter_raw,
    leave,
    append_raw,
    unloads,
    is_readable,
    yield_cupti,
    tell_tools: None,
};
static WITH_TOOLS: Recorder = Recorder { tell_tools: Some(tool::tell_of_gpu_call), ..RECORDER };

const _: FindRecorder = wakeline_internal_recorder;

#[unsafe(no_mangle)]
extern "C" fn wakeline_internal_recorder() -> Option<&'static Recorder> {
    thread::current_or_tool().map(|thread| if tool::are_wanted(thread) { &WITH_TOOLS } else { &RECORDER })
}

extern "C" fn now() -> Ticks {
    thread::current_or_tool().map(|thread| thread.now()).unwrap_or_default()
}

extern "C" fn records(channel: Channel) -> bool {
    thread::current_or_tool().is_some_and(|thread| thread.spool().records(channel))
}

extern "C" fn gpu_request() -> Option<&'static [u8; GPU_REQUEST_BYTES]> {
    thread::current_or_tool().map(|thread| &thread.spool().header.gpu_request)
}

unsafe extern "C" fn region_begins_raw(name: *const u8, bytes: usize) -> bool {
    // SAFETY: `Recorder::region_begins` passes a slice.
    thread::current_or_tool()
        .is_some_and(|thread| gate::region_begins(thread, unsafe { slice::from_raw_parts(name, bytes) }))
}

extern "C" fn region_ends() {
    thread::current_or_tool().inspect(|thread| gate::region_ends(thread));
}

extern "C" fn unloads() -> usize {
    record::generation()
}

extern "C" fn is_readable(address: usize) -> bool {
    sys::is_readable(address)
}

unsafe extern "C" fn enter_raw(
    function: &'static Function,
    callers: *const usize,
    count: usize,
    correlation: i64,
) -> OpenCall {
    // SAFETY: `Recorder::enter` passes a slice.
    let callers = unsafe { slice::from_raw_parts(callers, count.min(MAX_CALLERS)) };
    match thread::current_or_tool().filter(|thread| thread.spool().records(function.family.channel())) {
        Some(thread) => record::begin_from(thread, function, callers, Subject::Nothing, correlation, None).0,
        None => OpenCall::UNRECORDED,
    }
}

extern "C" fn leave(open: &OpenCall, bytes: i64) {
    if let Some(thread) = thread::current_or_tool() {
        let mut open = *open;
        (open.call.end, open.call.bytes) = (thread.now(), bytes);
        record::finish(thread, &open, || ());
    }
}

unsafe extern "C" fn append_raw(
    fixed: *const u64,
    words: usize,
    text: *const u8,
    bytes: usize,
    loss: Loss,
) -> bool {
    // SAFETY: `Recorder::append` passes two slices.
    let (fixed, text) = unsafe { (slice::from_raw_parts(fixed, words), slice::from_raw_parts(text, bytes)) };
    let Some(thread) = thread::current_or_tool() else { return false };
    // SAFETY: any words are bytes.
    let mut bytes = unsafe { slice::from_raw_parts(fixed.as_ptr().cast(), size_of_val(fixed)) };
    let record = thread.spool().observes_regions.then(|| Record::take(&mut bytes)).flatten();
    if let Some((Record::RegionEnd(end), _)) = record {
        return nest::end_observed(thread, end);
    }
    let is_stored = thread.append_words(fixed, text, loss);
    if let Some((Record::RegionBegin(begin), _)) = record.filter(|_| is_stored) {
        nest::begin_observed(thread, &begin, text);
    }
    is_stored
}

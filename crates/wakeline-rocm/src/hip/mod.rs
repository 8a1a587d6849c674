//! The program's calls to HIP, and what they tell of its work.

mod arguments;
mod catalogue;
pub mod streams;

pub use arguments::{Arguments, Layout};
pub use catalogue::Api;

use catalogue::Effect;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use wakeline_gpu::launches::{self, Launch};
use wakeline_gpu::syncs::Backlog;
use wakeline_gpu::{callers, spool};
use wakeline_spool::plugin::OpenCall;
use wakeline_spool::record::UNKNOWN;
use wakeline_spool::tool::{GpuCall, LAYOUT_HIP, LAYOUT_ROCPROFILER};
use wakeline_spool::{Op, Ticks};

const STREAM_NON_BLOCKING: u32 = 1;

/// The bytes of each allocation, for the row of its free.
static SIZES: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy)]
struct Open {
    api: &'static Api,
    arguments: Arguments,
    correlation: i64,
    call: OpenCall,
    began: Ticks,
    is_captured: bool,
    waits_for: Option<Backlog>,
}

thread_local! {
    /// Calls that HIP makes to itself are left out.
    static OPEN: Cell<Option<Open>> = const { Cell::new(None) };
    static DEVICE: Cell<u32> = const { Cell::new(0) };
    static IS_OURS: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is in a call that we follow, or is our own.
pub fn is_inside() -> bool {
    IS_OURS.get() || OPEN.get().is_some()
}

/// Its calls are not the program's.
pub fn disown_thread() {
    IS_OURS.set(true);
}

/// The ordinal of this thread's current device.
pub fn current_device() -> u32 {
    DEVICE.get()
}

/// `ask` may call HIP.
pub fn correct_device(ask: impl FnOnce() -> Option<u32>) {
    let was_ours = IS_OURS.replace(true);
    ask().into_iter().for_each(|ordinal| DEVICE.set(ordinal));
    IS_OURS.set(was_ours);
}

/// Comes before [`enter`], and after [`leave`].
pub fn tell_tools(
    api: &'static Api,
    is_entry: bool,
    layout: Layout,
    arguments: *const usize,
    result: Option<isize>,
) {
    let tell = crate::recorder().and_then(|recorder| recorder.tell_tools);
    if let Some(tell) = tell.filter(|_| api.is_main || spool::request().records_every_call) {
        let layout = if layout == Layout::Plain { LAYOUT_ROCPROFILER } else { LAYOUT_HIP };
        // A tool's own calls to HIP are not the program's.
        let was_ours = IS_OURS.replace(true);
        tell(&GpuCall { function: &api.function, is_entry, layout, arguments, result });
        IS_OURS.set(was_ours);
    }
}

/// Must be followed by [`leave`], and not be called while [`is_inside`].
pub fn enter(api: &'static Api, correlation: i64, arguments: Arguments) {
    let Some(recorder) = crate::recorder() else { return };
    if let Some(Effect::Switches(on)) = api.effect {
        return (recorder.switch)(on);
    }
    let op = api.function.op;
    let call = match api.is_main || spool::request().records_every_call {
        true => callers::enter(recorder, &api.function, if op == Op::Other { UNKNOWN } else { correlation }),
        false => OpenCall::UNRECORDED,
    };
    let began = recorder.start_of(&call);
    let mut open = Open { api, arguments, correlation, call, began, is_captured: false, waits_for: None };
    match (api.effect, arguments.stream) {
        (Some(Effect::WaitsForEvent), _) => open.waits_for = launches::lock().syncs.event(arguments.handle),
        (Some(Effect::BeginsCapture), Some(stream)) => streams::change().capture_begins(stream),
        (Some(Effect::DestroysStream), Some(stream)) => streams::change().destroy(stream),
        (Some(Effect::Frees), _) => open.arguments.bytes = crate::lock(&SIZES).remove(&arguments.handle),
        (Some(Effect::Resets), _) => streams::change().reset(DEVICE.get()),
        _ => {}
    }
    if op == Op::Launch {
        let launch = Launch::of(recorder, &call, correlation);
        open.is_captured = !streams::lock().launch(correlation, &arguments, launch.is_wanted);
        launches::lock().remember(launch);
    }
    OPEN.set(Some(open));
}

/// A call counts as a success unless the runtime has said otherwise.
pub fn leave(has_failed: bool) {
    let Some((recorder, mut open)) = crate::recorder().zip(OPEN.take()) else { return };
    let (Open { api, arguments, correlation, began, .. }, is_launch) =
        (open, open.api.function.op == Op::Launch);
    let of_stream = || {
        let [_, queue] = streams::lock().queues(arguments.stream?)?;
        Some(Backlog { queue, launched_by: began })
    };
    match api.effect.filter(|_| !has_failed) {
        Some(Effect::WaitsForDevice) => {
            open.waits_for = Some(Backlog { queue: streams::all_of(DEVICE.get()), launched_by: began })
        }
        Some(Effect::WaitsForStream) => open.waits_for = of_stream(),
        Some(Effect::RecordsEvent) => {
            let backlog = of_stream().filter(|_| !streams::lock().is_capturing());
            launches::lock().syncs.set_event(arguments.handle, backlog);
        }
        Some(Effect::SetsDevice) => DEVICE.set(arguments.handle as u32),
        Some(Effect::CreatesStream) => {
            // SAFETY: the call has just written its answer there.
            streams::lock().create(unsafe { arguments.answer() }, arguments.flags & STREAM_NON_BLOCKING == 0)
        }
        Some(Effect::Allocates) => {
            // SAFETY: as above.
            crate::lock(&SIZES).extend(Some(unsafe { arguments.answer() }).zip(arguments.bytes))
        }
        _ => {}
    }
    if api.effect == Some(if has_failed { Effect::BeginsCapture } else { Effect::EndsCapture }) {
        arguments.stream.into_iter().for_each(|stream| streams::change().capture_ends(stream));
    }

    let mut launches = launches::lock();
    let now = (recorder.now)();
    if is_launch {
        launches.has_returned(correlation, now, api.effect == Some(Effect::Blocks));
    }
    if let Some(backlog) = open.waits_for.filter(|_| !has_failed) {
        launches.syncs.has_finished(backlog, now);
    }
    drop(launches);
    if is_launch && (has_failed || open.is_captured) {
        // It tells the collector to expect no work.
        open.call.call.errno = libc::ECANCELED as u16;
    }
    let bytes = arguments.bytes.filter(|_| !has_failed);
    (recorder.leave)(&open.call, bytes.map_or(UNKNOWN, |bytes| bytes as i64));
}

//! What a driver call tells us: memory that it allocated or freed, and work that it waited for.
//!
//! The runtime does all this through the driver, so the driver's functions are enough.

use super::abi::{CUPTI_SUCCESS, CUpti_CallbackData};
use super::catalogue::Api;
use super::session;
use wakeline_gpu::launches;
use wakeline_gpu::memory::{self, Block};
use wakeline_gpu::syncs::{Backlog, Queue};
use wakeline_nvidia::devices::host_number;
use wakeline_spool::Ticks;
use wakeline_spool::plugin::Recorder;

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Allocates,
    AllocatesRows,
    Maps,
    Frees,
    Unmaps,
    WaitsForContext,
    WaitsForNamedContext,
    WaitsForStream,
    WaitsForNullStream,
    WaitsForEvent,
    RecordsEvent,
}

/// With the names of each function's first parameters, a word each. `tests/test_cuda_abi.py` checks them.
const EFFECTS: &[(&str, &str, Effect)] = &[
    ("cuMemAlloc_v2", "dptr", Effect::Allocates),
    ("cuMemAllocAsync", "dptr", Effect::Allocates),
    ("cuMemAllocFromPoolAsync", "dptr", Effect::Allocates),
    ("cuMemAllocManaged", "dptr", Effect::Allocates),
    ("cuMemAllocPitch_v2", "dptr pPitch WidthInBytes Height", Effect::AllocatesRows),
    ("cuMemMap", "ptr size", Effect::Maps),
    ("cuMemFree_v2", "dptr", Effect::Frees),
    ("cuMemFreeAsync", "dptr", Effect::Frees),
    ("cuMemUnmap", "ptr size", Effect::Unmaps),
    ("cuCtxSynchronize", "", Effect::WaitsForContext),
    ("cuCtxSynchronize_v2", "ctx", Effect::WaitsForNamedContext),
    ("cuStreamSynchronize", "hStream", Effect::WaitsForStream),
    ("cuMemcpyDtoH_v2", "", Effect::WaitsForNullStream),
    ("cuEventSynchronize", "hEvent", Effect::WaitsForEvent),
    ("cuEventRecord", "hEvent hStream", Effect::RecordsEvent),
    ("cuEventRecordWithFlags", "hEvent hStream", Effect::RecordsEvent),
];

impl Effect {
    pub fn of(function: &str) -> Option<Self> {
        EFFECTS.iter().find(|(name, ..)| *name == function).map(|(.., effect)| *effect)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Outcome {
    began: Ticks,
    pub bytes: Option<u64>,
    pub waited_for: Option<Backlog>,
    pub is_blocking: bool,
}

/// `details` must be those of an entry to `api`.
pub unsafe fn before(recorder: &Recorder, api: &Api, details: &CUpti_CallbackData) -> Outcome {
    let Some(effect) = api.effect else { return Outcome::default() };
    // SAFETY: only the words that `EFFECTS` names are read.
    let word = |index| unsafe { details.functionParams.add(index).read() };
    // On entry, because another thread can be given the address before this call has returned.
    let free = |bytes| memory::lock().freed(word(0)..word(0).saturating_add(bytes));
    let mut outcome = Outcome { began: (recorder.now)(), ..Outcome::default() };
    match effect {
        Effect::Frees => outcome.bytes = free(1),
        Effect::Unmaps => outcome.bytes = free(word(1)),
        Effect::WaitsForEvent => outcome.waited_for = launches::lock().syncs.event(word(0)),
        _ => {}
    }
    outcome
}

/// `details` must be those of a successful return from `api`.
pub unsafe fn after(api: &Api, details: &CUpti_CallbackData, was_captured: bool, outcome: &mut Outcome) {
    // SAFETY: only the words that `EFFECTS` and `SIZE_PARAMETERS` name are read.
    let word = |index| unsafe { details.functionParams.add(index).read() };
    // SAFETY: the call has just written its answer there.
    let answer = |index| unsafe { (word(index) as *const u64).read() };
    if let Some((index, unit)) = api.size {
        outcome.bytes = Some(word(index).wrapping_mul(unit));
    }
    let (Some(effect), Some(cupti)) = (api.effect, session::cupti()) else { return };

    let context = details.context;
    let id = |ask: &dyn Fn(&mut u32) -> u32| {
        let mut id = 0;
        (ask(&mut id) == CUPTI_SUCCESS).then_some(id)
    };
    // SAFETY: the call has succeeded with these handles.
    let (device, context_id, stream_id) = unsafe {
        (
            || id(&|id| (cupti.get_device_id)(context, id)),
            |context| id(&|id| (cupti.get_context_id)(context, id)),
            |stream| id(&|id| (cupti.get_stream_id)(context, stream as usize, api.is_per_thread.into(), id)),
        )
    };
    let launched_by = outcome.began;
    let of_context =
        |context| Some(Backlog { queue: Queue::Context(context_id(context)?.into()), launched_by });
    let of_stream =
        |stream: u64| Some(Backlog { queue: Queue::Stream(stream_id(stream)?.into()), launched_by });
    let allocated = |address, bytes: Option<u64>| {
        if let Some((device, bytes)) = device().zip(bytes) {
            let block = Block { device: host_number(device), context: context as u64, bytes };
            memory::lock().allocated(address, block);
        }
    };
    match effect {
        Effect::Allocates => allocated(answer(0), outcome.bytes),
        Effect::AllocatesRows => {
            outcome.bytes = Some(answer(1).wrapping_mul(word(3)));
            allocated(answer(0), outcome.bytes);
        }
        Effect::Maps => allocated(word(0), outcome.bytes),
        Effect::WaitsForNamedContext if word(0) != 0 => outcome.waited_for = of_context(word(0) as usize),
        Effect::WaitsForContext | Effect::WaitsForNamedContext => outcome.waited_for = of_context(context),
        Effect::WaitsForStream => outcome.waited_for = of_stream(word(0)),
        // An empty copy waits for nothing.
        Effect::WaitsForNullStream if outcome.bytes == Some(0) => {}
        Effect::WaitsForNullStream => (outcome.waited_for, outcome.is_blocking) = (of_stream(0), true),
        Effect::RecordsEvent => {
            let backlog = if was_captured { None } else { of_stream(word(1)) };
            launches::lock().syncs.set_event(word(0), backlog);
        }
        Effect::Frees | Effect::Unmaps | Effect::WaitsForEvent => {}
    }
}

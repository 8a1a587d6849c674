//! What happens around each call to HSA.

use super::table::{self, Arguments, is_success};
use super::{copies, flight, inventory, queues};
use crate::hooks::{attach_to_hip, next_correlation};
use crate::hsa::catalogue;
use crate::hsa::origin::{self, Origin};
use wakeline_gpu::launches::{self, Launch};
use wakeline_gpu::{callers, errno, memory, spool};
use wakeline_spool::plugin::{Function, OpenCall, Recorder};
use wakeline_spool::record::UNKNOWN;
use wakeline_spool::{Family, Op};

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Starts,
    CreatesQueue,
    DestroysQueue,
    StoresSignal,
    LoadsKernels,
    /// From the pool that is its first argument, with its answer at this one.
    Allocates(usize),
    Frees,
    Pins,
    CopiesAndWaits,
    Fills,
    Copies,
    CopiesBox,
    SwitchesQueueTiming,
    SwitchesCopyTiming,
    /// Of the signal at this argument, into the next.
    TellsTime(usize),
}

pub struct Api {
    /// For a call of the program's that makes a row by default.
    main: Option<Function>,
    other: Function,
    effect: Option<Effect>,
}

impl Api {
    pub fn named(name: &'static str) -> Self {
        let effect = match name {
            "hsa_init" => Some(Effect::Starts),
            "hsa_queue_create" => Some(Effect::CreatesQueue),
            "hsa_queue_destroy" => Some(Effect::DestroysQueue),
            "hsa_signal_store_relaxed" | "hsa_signal_store_screlease" => Some(Effect::StoresSignal),
            "hsa_executable_freeze" => Some(Effect::LoadsKernels),
            "hsa_memory_allocate" => Some(Effect::Allocates(2)),
            "hsa_amd_memory_pool_allocate" => Some(Effect::Allocates(3)),
            "hsa_amd_vmem_handle_create" => Some(Effect::Allocates(4)),
            "hsa_memory_free" | "hsa_amd_memory_pool_free" | "hsa_amd_vmem_handle_release" => {
                Some(Effect::Frees)
            }
            "hsa_amd_memory_lock" | "hsa_amd_memory_lock_to_pool" => Some(Effect::Pins),
            "hsa_memory_copy" => Some(Effect::CopiesAndWaits),
            "hsa_amd_memory_fill" => Some(Effect::Fills),
            "hsa_amd_memory_async_copy" | "hsa_amd_memory_async_copy_on_engine" => Some(Effect::Copies),
            "hsa_amd_memory_async_copy_rect" => Some(Effect::CopiesBox),
            "hsa_amd_profiling_set_profiler_enabled" => Some(Effect::SwitchesQueueTiming),
            "hsa_amd_profiling_async_copy_enable" => Some(Effect::SwitchesCopyTiming),
            "hsa_amd_profiling_get_dispatch_time" => Some(Effect::TellsTime(1)),
            "hsa_amd_profiling_get_async_copy_time" => Some(Effect::TellsTime(0)),
            _ => None,
        };
        // A store is a launch if it rings a doorbell.
        let op = catalogue::default_op(name).or((effect == Some(Effect::StoresSignal)).then_some(Op::Launch));
        let with_op = |op| Function { name, family: Family::Hsa, op };
        Self { main: op.map(with_op), other: with_op(Op::Other), effect }
    }

    pub fn name(&self) -> &'static str {
        self.other.name
    }

    pub fn is_followed(&self) -> bool {
        self.main.is_some() || self.effect.is_some() || spool::request().records_every_call
    }
}

/// A call that gives the device work.
pub struct Launching {
    call: OpenCall,
    pub correlation: i64,
}

impl Launching {
    /// `None` while the gate is shut.
    pub fn begin(recorder: &Recorder, function: &'static Function) -> Option<Self> {
        let correlation = next_correlation();
        let call = callers::enter(recorder, function, correlation);
        let launch = Launch::of(recorder, &call, correlation);
        launch.is_wanted.then(|| {
            launches::lock().remember(launch);
            Self { call, correlation }
        })
    }

    pub fn end(mut self, recorder: &Recorder, has_work: bool, bytes: i64) {
        if !has_work {
            // It tells the collector to expect none.
            self.call.call.errno = libc::ECANCELED as u16;
        }
        (recorder.leave)(&self.call, bytes);
    }
}

/// Makes the call, whose `arguments` must suit `api`.
pub unsafe fn follow(api: &'static Api, slot: usize, arguments: Arguments, return_address: usize) -> u64 {
    // SAFETY: the caller's promise, which holds too if a signal is swapped for one of ours.
    let pass_on = |arguments: &Arguments| unsafe { table::call(slot, arguments) };
    let Some(recorder) = crate::recorder() else { return pass_on(&arguments) };
    if api.effect == Some(Effect::Starts) {
        let _errno = errno::Preserved::new();
        origin::find_runtimes();
        if origin::of(return_address) == Origin::Hip {
            attach_to_hip();
        }
    }
    let origin = origin::of(return_address);
    let is_own = origin == Origin::Program;
    let wants_every_call = spool::request().records_every_call && origin != Origin::Hsa;
    if !is_own && !wants_every_call && api.effect != Some(Effect::SwitchesCopyTiming) {
        return pass_on(&arguments);
    }
    let _errno = errno::Preserved::new();
    let mut main = api.main.as_ref().filter(|_| is_own);
    let effect = api.effect.filter(|effect| is_own || *effect == Effect::SwitchesCopyTiming);
    match (effect, main) {
        (Some(Effect::StoresSignal), Some(function)) => {
            match queues::announce(recorder, function, arguments[0]) {
                Some(launching) => {
                    let result = pass_on(&arguments);
                    launching.end(recorder, true, UNKNOWN);
                    return result;
                }
                None => main = None,
            }
        }
        (Some(Effect::Copies), Some(function)) => {
            return copies::Transfer::of_line(&arguments).submit(recorder, function, arguments, pass_on);
        }
        (Some(Effect::CopiesBox), Some(function)) => {
            // SAFETY: the caller's promise.
            return unsafe { copies::Transfer::of_box(&arguments) }
                .submit(recorder, function, arguments, pass_on);
        }
        _ => {}
    }

    let correlation = main.filter(|main| main.op == Op::Wait).map_or(UNKNOWN, |_| next_correlation());
    let function = main.or(wants_every_call.then_some(&api.other));
    let call = function.map(|function| callers::enter(recorder, function, correlation));
    // SAFETY: the caller's promise.
    let (result, bytes) = unsafe { perform(effect, &arguments, || pass_on(&arguments)) };
    if main.is_some_and(|main| main.op == Op::Wait) {
        // Before the row ends, so that its end bounds the work.
        flight::lock().collect_oldest();
    }
    if let Some(call) = call {
        (recorder.leave)(&call, bytes.filter(|_| is_success(result)).map_or(UNKNOWN, |bytes| bytes as i64));
    }
    result
}

/// Gives the call's result and its bytes.
unsafe fn perform(
    effect: Option<Effect>,
    arguments: &Arguments,
    pass_on: impl Fn() -> u64,
) -> (u64, Option<u64>) {
    let &[first, second, third, ..] = arguments;
    let mut bytes = match effect {
        Some(Effect::Allocates(_) | Effect::Pins) => Some(second),
        Some(Effect::CopiesAndWaits) => Some(third),
        Some(Effect::Fills) => third.checked_mul(4),
        _ => None,
    };
    let result = match effect {
        // SAFETY: the caller's promise.
        Some(Effect::CreatesQueue) => unsafe { queues::create(arguments, pass_on) },
        Some(Effect::DestroysQueue) => queues::destroy(first, pass_on),
        // We still need the times.
        Some(Effect::SwitchesQueueTiming) if flight::lock().doorbell_of(first).is_some() => 0,
        Some(Effect::SwitchesCopyTiming) if copies::are_timed() => 0,
        Some(Effect::Frees) => {
            // First, because another thread can be given the address before this call has returned.
            bytes = memory::lock().freed(first..first.saturating_add(1));
            pass_on()
        }
        Some(Effect::TellsTime(place)) => {
            let times = flight::lock().times_of(arguments[place]);
            // SAFETY: it is null, or the place for a start and an end.
            let answer = unsafe { (arguments[place + 1] as *mut [u64; 2]).as_mut() };
            times.zip(answer).map(|(times, answer)| *answer = times).map_or_else(pass_on, |()| 0)
        }
        _ => pass_on(),
    };
    match effect.filter(|_| is_success(result)) {
        Some(Effect::Allocates(place)) => {
            // SAFETY: the call has just written its answer there.
            inventory::allocated(first, unsafe { *(arguments[place] as *const u64) }, second)
        }
        Some(Effect::LoadsKernels) => inventory::learn_kernels(first),
        _ => {}
    }
    (result, bytes)
}

//! Kernel mode of `--gpu-counters`: the range profiler is started and stopped around each chosen launch.
//!
//! It follows the driver's calls, through which the runtime's go too. By then the context exists.

mod abi;
mod pause;
mod turns;

use super::abi::*;
use super::catalogue::Role;
use super::{buffers, calls, session};
use abi::*;
use pause::TracingPaused;
use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, OnceLock};
use turns::{Profiler, Share, Turn};
use wakeline_gpu::counters::{Choice, CountedLaunch, Refusal, complain};
use wakeline_gpu::{launches, lock, os, spool};
use wakeline_nvidia::counters::{Api, RangeProfiler};
use wakeline_spool::Channel;

struct Counting {
    choice: Mutex<Choice>,
    /// Streams that are being captured. The profiler's wait for the device would break a capture.
    captures: AtomicU32,
    has_let_go: AtomicBool,
}

struct OpenCall {
    id: u32,
    claim: Claim,
}

enum Claim {
    /// Tracing resumes before the next launch gets its turn.
    Counted(CountedLaunch, TracingPaused, Turn),
    Uncounted(#[expect(dead_code, reason = "held for its drop")] Share),
}

static COUNTING: OnceLock<Counting> = OnceLock::new();

thread_local! {
    /// With no destructor, it still works in the program's own `atexit` handlers.
    static OPEN: Cell<Option<ManuallyDrop<OpenCall>>> = const { Cell::new(None) };
    /// CUPTI may use the driver on our behalf.
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

pub fn enable() {
    if !spool::request().kernel_counters.is_empty() {
        let choice = Choice::new(spool::request()).into();
        COUNTING.get_or_init(|| Counting { choice, captures: 0.into(), has_let_go: false.into() });
    }
}

pub fn finish() {
    if let Some(refusal) = COUNTING.get().and_then(|counting| counting.choice().why_none_was_taken()) {
        complain("any launch", refusal);
    }
}

/// Leaves the counters to another client of CUPTI.
pub fn let_go() {
    let Some(counting) = COUNTING.get() else { return };
    counting.has_let_go.store(true, Relaxed);
    for context in turns::contexts() {
        turns::replace_profiler(context, Profiler::GivenUp);
    }
}

/// # Safety
/// The arguments are those of a callback from CUPTI.
pub unsafe fn on_callback(domain: u32, id: u32, details: *const c_void) {
    let Some(counting) = COUNTING.get().filter(|_| !IS_IN_CALLBACK.replace(true)) else { return };
    if (domain, id) == (CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
        // SAFETY: this is what CUPTI passes in that domain.
        let context = unsafe { (*details.cast::<CUpti_ResourceData>()).context };
        // The next context may get the same address.
        turns::replace_profiler(context, Profiler::Untried);
    } else if domain == CUPTI_CB_DOMAIN_DRIVER_API
        && let Some(role) = calls::driver_api(id).and_then(|api| api.role)
    {
        // SAFETY: as above. A name is terminated, and each of these functions returns a status.
        unsafe {
            let call = &*details.cast::<CUpti_CallbackData>();
            if call.callbackSite == CUPTI_API_ENTER {
                let has_name = role == Role::Launch && !call.symbolName.is_null();
                let symbol = if has_name { CStr::from_ptr(call.symbolName) } else { c"" };
                counting.enter(id, role, call.context, &symbol.to_string_lossy());
            } else {
                counting.leave(id, role, call.correlationId, call.functionReturnValue.as_ref().copied());
            }
        }
    }
    IS_IN_CALLBACK.set(false);
}

impl Counting {
    fn choice(&self) -> MutexGuard<'_, Choice> {
        lock(&self.choice)
    }

    fn is_capturing(&self) -> bool {
        self.captures.load(Relaxed) > 0
    }

    fn enter(&self, id: u32, role: Role, context: usize, symbol: &str) {
        if let Some(outer) = OPEN.take() {
            return OPEN.set(Some(outer));
        }
        match role {
            Role::Transfer => return,
            Role::BeginCapture => _ = self.captures.fetch_add(1, Relaxed),
            _ => {}
        }
        let claim =
            self.count(role, context, symbol).unwrap_or_else(|| Claim::Uncounted(Share::wait_for(context)));
        OPEN.set(Some(ManuallyDrop::new(OpenCall { id, claim })));
    }

    fn count(&self, role: Role, context: usize, symbol: &str) -> Option<Claim> {
        let recorder =
            spool::recording(Channel::Gpu).filter(|_| context != 0 && !self.has_let_go.load(Relaxed))?;
        self.chooses(role, symbol).then_some(())?;
        let Some(mut turn) = Turn::wait_for(context) else {
            let cause = "another thread's launch did not return";
            complain("some launches", Refusal::new(cause, "`--gpu-counter-mode device` includes them"));
            return None;
        };
        // One may have begun during the wait.
        (!self.is_capturing()).then_some(())?;
        let pause = start(&mut turn)?;
        Some(Claim::Counted(CountedLaunch::begin(recorder, symbol), pause, turn))
    }

    fn chooses(&self, role: Role, symbol: &str) -> bool {
        let (mut choice, is_capturing) = (self.choice(), self.is_capturing());
        if choice.is_spent() {
            return false;
        }
        let (what, cause) = match role {
            Role::GraphLaunch => ("the kernels of a graph", "they are launched together"),
            Role::Launch if !choice.matches(symbol) => return false,
            Role::Launch if is_capturing => {
                ("launches while a stream is being captured", "that would end the capture")
            }
            Role::Launch if !choice.takes_next() => return false,
            Role::Launch if Choice::is_collective(symbol) => {
                ("kernels that communicate, such as NCCL's", "run alone, they would hang")
            }
            Role::Launch => return true,
            _ => return false,
        };
        complain(what, Refusal::new(cause, "`--gpu-counter-mode device` includes them"));
        false
    }

    fn leave(&self, id: u32, role: Role, correlation_id: u32, result: Option<u32>) {
        let claim = match OPEN.take() {
            Some(open) if open.id == id => Some(ManuallyDrop::into_inner(open).claim),
            None => None,
            outer => return OPEN.set(outer),
        };
        let has_capture_ended = match (role, result) {
            (Role::BeginCapture, _) => result != Some(CUDA_SUCCESS),
            (Role::EndCapture, Some(result)) => {
                [CUDA_SUCCESS, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, CUDA_ERROR_STREAM_CAPTURE_UNJOINED]
                    .contains(&result)
            }
            _ => false,
        };
        if has_capture_ended {
            let _ = self.captures.fetch_update(Relaxed, Relaxed, |captures| captures.checked_sub(1));
        }
        match claim {
            Some(Claim::Counted(launch, pause, mut turn)) => {
                self.record(launch, &mut turn, correlation_id, result);
                drop(pause);
            }
            _ if matches!(role, Role::BeginCapture | Role::EndCapture) || result != Some(CUDA_SUCCESS) => {}
            _ => pause::note_launch(),
        }
    }

    fn record(&self, launch: CountedLaunch, turn: &mut Turn, correlation_id: u32, result: Option<u32>) {
        let Profiler::Ready(profiler) = &mut turn.profiler else { return };
        match profiler.finish() {
            _ if result != Some(CUDA_SUCCESS) => {}
            Ok(Some(counts)) => {
                let correlation = launches::lock().correlation(correlation_id);
                launch.record(profiler.device, correlation, counts);
                buffers::expect_one_kernel_less();
            }
            Ok(None) => {
                complain("some launches", Refusal::new("CUPTI gave no values for them", "try device mode"))
            }
            Err(refusal) => give_up(turn, refusal),
        }
        if self.choice().is_spent() {
            // A launch that was chosen before, and is still waiting, takes the counters anew.
            turn.profiler = Profiler::Untried;
        }
    }
}

/// `None` unless the profiler is now on.
fn start(turn: &mut Turn) -> Option<TracingPaused> {
    static API: OnceLock<Result<&Api, Refusal>> = OnceLock::new();
    let (cupti, names) = (session::cupti()?, &spool::request().kernel_counters);
    let mut attempt = || {
        let _signals = os::block_signals();
        if matches!(turn.profiler, Profiler::GivenUp) {
            return Ok(None);
        }
        let pause = TracingPaused::new(cupti);
        if matches!(turn.profiler, Profiler::Untried) {
            let api = API.get_or_init(|| Api::new(&cupti.base)).clone()?;
            turn.profiler = Profiler::Ready(RangeProfiler::new(api, turn.context, names, &mut complain)?);
        }
        let Profiler::Ready(profiler) = &mut turn.profiler else { return Ok(None) };
        profiler.start().map(|()| Some(pause))
    };
    attempt().map_err(|refusal| give_up(turn, refusal)).ok().flatten()
}

fn give_up(turn: &mut Turn, refusal: Refusal) {
    turn.profiler = Profiler::GivenUp;
    complain(&spool::request().kernel_counters.join(", "), refusal);
}

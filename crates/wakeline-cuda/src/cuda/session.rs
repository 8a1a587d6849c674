//! Our time as CUPTI's client: the start, the thread that flushes, and the end.

use super::abi::*;
use super::cupti::{Cupti, Subscriber};
use super::overdue::RecordSizes;
use super::{activity, buffers, calls, counting, pc_sampling, report_loss};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{process, thread};
use wakeline_gpu::{errno, lock, memory, os};
use wakeline_spool::record::UNKNOWN;

const FLUSH_PERIOD: Duration = Duration::from_millis(100);
/// How long the end waits for work that is still on the device. Some kernels never finish.
const PATIENCE_WITH_DEVICE: Duration = Duration::from_secs(1);
/// The last flush is on our thread, and waited for this long, because `exit` may come from a signal handler
/// that interrupted CUPTI with a lock held.
const PATIENCE_WITH_CUPTI: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Exit,
    /// Another client wants CUPTI.
    Handover,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Recording,
    Ending(Ending),
    Over,
}

static CUPTI: OnceLock<Cupti> = OnceLock::new();
static PHASE: Mutex<Phase> = Mutex::new(Phase::Recording);
static PHASE_CHANGED: Condvar = Condvar::new();
static OWNER_PID: AtomicU32 = AtomicU32::new(0);
static IS_INHERITED: AtomicBool = AtomicBool::new(false);

pub fn cupti() -> Option<&'static Cupti> {
    CUPTI.get()
}

/// True in a forked child. It cannot use CUDA, lacks our thread, and has copies of the parent's records and
/// perhaps of held locks.
pub fn is_inherited() -> bool {
    IS_INHERITED.load(Ordering::Relaxed)
}

pub fn start(cupti: Cupti) -> Result<(), String> {
    let cupti = CUPTI.get_or_init(|| cupti);
    let _signals = os::block_signals();

    let mut subscriber = 0;
    match (cupti.subscribe)(&mut subscriber, calls::on_callback, 0) {
        CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => {
            return Err("another profiler is using CUPTI".into());
        }
        result => cupti.base.check("start", result)?,
    }
    enable(cupti, subscriber).inspect_err(|_| detach(cupti, subscriber))?;

    OWNER_PID.store(process::id(), Ordering::Relaxed);
    // SAFETY: the driver never unloads this library.
    unsafe {
        libc::pthread_atfork(None, None, Some(on_fork_in_child));
        libc::atexit(on_exit);
    }
    Ok(())
}

fn enable(cupti: &'static Cupti, subscriber: Subscriber) -> Result<(), String> {
    // A flush then closes the current buffer even while the device is busy. A shared buffer comes back only
    // once it is full or the device is idle. Early versions of CUPTI 12 refuse this.
    // SAFETY: the attribute is one byte.
    unsafe { (cupti.set_attribute)(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, &mut 1, &mut 1) };
    cupti.base.check("take our clock", (cupti.register_clock)(now_ns::<{ libc::CLOCK_MONOTONIC }>))?;
    cupti.base.check("take our buffers", (cupti.register_buffers)(buffers::lend, buffers::take_back))?;
    for kind in activity::KINDS {
        cupti.base.check("trace the device", (cupti.enable_activity)(kind))?;
    }
    calls::enable(cupti, subscriber)?;
    counting::enable();
    pc_sampling::enable(cupti, subscriber);
    thread::Builder::new()
        .spawn(move || flush_until_the_end(cupti, subscriber))
        .map_err(|error| format!("cannot start a thread: {error}"))?;
    Ok(())
}

/// Brings in the outstanding records and stops. Only the first call does anything.
pub fn end(ending: Ending) {
    // By pid, since not every way to fork runs the handlers.
    if OWNER_PID.load(Ordering::Relaxed) != process::id() {
        return;
    }
    if ending == Ending::Handover {
        counting::let_go();
    }
    let mut phase = lock_phase();
    if *phase != Phase::Recording {
        return;
    }
    *phase = Phase::Ending(ending);
    PHASE_CHANGED.notify_all();
    if wait_while(phase, Phase::Ending(ending), PATIENCE_WITH_CUPTI) != Phase::Over {
        report_loss(UNKNOWN, "CUPTI did not give up its last records in time");
    }
}

fn flush_until_the_end(cupti: &Cupti, subscriber: Subscriber) {
    let sizes = RecordSizes::learn(cupti);
    // CUPTI's own periodic flush returns only buffers that are full.
    while wait_while(lock_phase(), Phase::Recording, FLUSH_PERIOD) == Phase::Recording {
        wakeline_nvidia::devices::learn_numbers();
        (cupti.flush)(0);
        buffers::read_overdue(&sizes);
        memory::lock().record_changes();
        pc_sampling::collect();
    }

    let deadline = Instant::now() + PATIENCE_WITH_DEVICE;
    while (cupti.flush)(0) == CUPTI_SUCCESS && !buffers::are_all_back() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(2));
    }
    if *lock_phase() == Phase::Ending(Ending::Handover) {
        pc_sampling::finish();
        detach(cupti, subscriber);
        report_loss(UNKNOWN, "the program started its own profiler, which has had CUPTI since then");
    } else {
        (cupti.flush)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        buffers::report_missing(cupti);
        counting::finish();
        pc_sampling::finish();
    }
    *lock_phase() = Phase::Over;
    PHASE_CHANGED.notify_all();
}

/// Leaves CUPTI as another client expects to find it, with none of our buffers and its default clock.
fn detach(cupti: &Cupti, subscriber: Subscriber) {
    for kind in activity::KINDS {
        (cupti.disable_activity)(kind);
    }
    (cupti.flush)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    (cupti.register_clock)(now_ns::<{ libc::CLOCK_REALTIME }>);
    // SAFETY: the subscriber is current, and not used again.
    unsafe { (cupti.unsubscribe)(subscriber) };
}

fn lock_phase() -> MutexGuard<'static, Phase> {
    lock(&PHASE)
}

fn wait_while(phase: MutexGuard<Phase>, current: Phase, limit: Duration) -> Phase {
    let waited = PHASE_CHANGED.wait_timeout_while(phase, limit, |phase| *phase == current);
    *waited.unwrap_or_else(PoisonError::into_inner).0
}

extern "C" fn on_exit() {
    let _errno = errno::Preserved::new();
    end(Ending::Exit);
}

extern "C" fn on_fork_in_child() {
    IS_INHERITED.store(true, Ordering::Relaxed);
}

extern "C" fn now_ns<const CLOCK: libc::clockid_t>() -> u64 {
    os::clock_ns(CLOCK)
}

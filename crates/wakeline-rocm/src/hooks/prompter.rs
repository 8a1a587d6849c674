//! HIP tells of finished work only once somebody asks after its stream. A thread of ours asks, so that a
//! program which never does keeps its kernels when it is killed.

use crate::hip::{self, streams};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{process, thread};
use wakeline_gpu::loader::Library;
use wakeline_gpu::{errno, memory, os, spool};
use wakeline_spool::Trouble;
use wakeline_spool::record::UNKNOWN;

const PERIOD: Duration = Duration::from_millis(100);
/// How long the end waits for work that is still on the device. Some kernels never finish.
const PATIENCE_WITH_DEVICE: Duration = Duration::from_secs(1);
/// From a stream's last work to its record, which comes on a thread of HSA's. Some launches have none.
const PATIENCE_WITH_RECORDS: Duration = Duration::from_millis(100);
/// `exit` may come from a signal handler that interrupted HIP with a lock held.
const PATIENCE_WITH_HIP: Duration = Duration::from_secs(5);
const HIP_ERROR_NOT_READY: u32 = 600;

wakeline_gpu::functions! {
    struct Hip {
        safe set_device = hipSetDevice(u32);
        safe query_stream = hipStreamQuery(u64);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// In the process of this pid.
    Running(u32),
    Ending,
    Over,
}

static PHASE: Mutex<Phase> = Mutex::new(Phase::Over);
static PHASE_CHANGED: Condvar = Condvar::new();

pub fn start(library: Library) -> Result<(), String> {
    let hip = Hip::resolve(library).map_err(|missing| format!("HIP lacks {missing}"))?;
    let (_signals, running) = (os::block_signals(), Phase::Running(process::id()));
    set_phase(running);
    let work = move || {
        hip::disown_thread();
        while wait_while(running, PERIOD) == running {
            hip.prompt(false);
            memory::lock().record_changes();
        }
        hip.finish();
        set_phase(Phase::Over);
    };
    thread::Builder::new().spawn(work).map_err(|error| format!("Cannot start a thread: {error}"))?;
    // SAFETY: this library is never unloaded.
    unsafe { libc::atexit(on_exit) };
    Ok(())
}

impl Hip {
    /// Says whether any stream is still at work.
    fn prompt(&self, is_last: bool) -> bool {
        let _stillness = streams::hold_still();
        // A question about a stream would end its capture.
        let awaited = Some(streams::lock()).filter(|all| !all.is_capturing()).map(|all| all.awaited());
        let (awaited, mut is_busy) = (awaited.unwrap_or_default(), false);
        for (stream, _) in &awaited {
            // One about the null stream makes that wait for the others, and so them for each other.
            let has_company =
                || awaited.iter().any(|(other, _)| other.ordinal == stream.ordinal && other != stream);
            if (stream.handle > 1 || is_last || !has_company()) && (self.set_device)(stream.ordinal) == 0 {
                is_busy |= (self.query_stream)(stream.handle) == HIP_ERROR_NOT_READY;
            }
        }
        is_busy
    }

    fn finish(&self) {
        let began = Instant::now();
        while self.prompt(true) {
            if began.elapsed() > PATIENCE_WITH_DEVICE {
                return report_loss("Work was still running a second after the process began to exit");
            }
            thread::sleep(Duration::from_millis(2));
        }
        let idle = Instant::now();
        while !streams::lock().awaited().is_empty() && idle.elapsed() < PATIENCE_WITH_RECORDS {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

extern "C" fn on_exit() {
    let _errno = errno::Preserved::new();
    // By pid too, since not every way to fork runs the handlers.
    if crate::recorder().is_some() && *crate::lock(&PHASE) == Phase::Running(process::id()) {
        set_phase(Phase::Ending);
        if wait_while(Phase::Ending, PATIENCE_WITH_HIP) != Phase::Over {
            report_loss("HIP did not give up its last records in time");
        }
    }
}

fn set_phase(phase: Phase) {
    *crate::lock(&PHASE) = phase;
    PHASE_CHANGED.notify_all();
}

fn wait_while(current: Phase, limit: Duration) -> Phase {
    let waited = PHASE_CHANGED.wait_timeout_while(crate::lock(&PHASE), limit, |phase| *phase == current);
    *waited.unwrap_or_else(PoisonError::into_inner).0
}

fn report_loss(cause: &str) {
    spool::notice(Trouble::GpuRecordsLost, UNKNOWN, cause);
}

//! HIP tells of finished work only once somebody asks after its stream. A thread of ours asks, so that a
//! program which never does keeps its kernels when it is killed.

use crate::hip;
use crate::hip::streams::{self, Stream};
use std::collections::BTreeMap;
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
        safe call_back = hipLaunchHostFunc(u64, extern "C" fn(usize), usize);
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
        let mut prompter = Prompter { hip, prompts: BTreeMap::new() };
        while wait_while(running, PERIOD) == running {
            prompter.prompt(false);
            memory::lock().record_changes();
        }
        prompter.finish();
        set_phase(Phase::Over);
    };
    thread::Builder::new().spawn(work).map_err(|error| format!("Cannot start a thread: {error}"))?;
    // SAFETY: this library is never unloaded.
    unsafe { libc::atexit(on_exit) };
    Ok(())
}

struct Prompter {
    hip: Hip,
    /// How often a stream has been asked after since its last launch.
    prompts: BTreeMap<(Stream, i64), u32>,
}

impl Prompter {
    /// Says whether any stream is still at work.
    fn prompt(&mut self, is_last: bool) -> bool {
        extern "C" fn do_nothing(_: usize) {}
        let _stillness = streams::hold_still();
        // A question about a stream would end its capture.
        let awaited = Some(streams::lock()).filter(|all| !all.is_capturing()).map(|all| all.awaited());
        let (awaited, mut is_busy) = (awaited.unwrap_or_default(), false);
        self.prompts.retain(|known, _| awaited.contains(known));
        for &(stream, launch) in &awaited {
            // One about the null stream makes that wait for the others, and so them for each other.
            let has_company =
                || awaited.iter().any(|(other, _)| other.ordinal == stream.ordinal && *other != stream);
            if stream.is_null() && !is_last && has_company() || (self.hip.set_device)(stream.ordinal) != 0 {
                continue;
            }
            let is_at_work = (self.hip.query_stream)(stream.handle) == HIP_ERROR_NOT_READY;
            let prompts = self.prompts.entry((stream, launch)).or_default();
            *prompts += 1;
            match *prompts {
                // A question is not enough if the last thing on the stream is an event.
                2 => _ = (self.hip.call_back)(stream.handle, do_nothing, 0),
                3.. if !is_at_work && !is_last => streams::lock().expect_no_work(stream, launch),
                _ => {}
            }
            is_busy |= is_at_work;
        }
        is_busy
    }

    fn finish(&mut self) {
        let (began, mut last_busy) = (Instant::now(), Instant::now());
        while !streams::lock().awaited().is_empty() && last_busy.elapsed() < PATIENCE_WITH_RECORDS {
            if self.prompt(true) {
                last_busy = Instant::now();
            }
            if last_busy - began > PATIENCE_WITH_DEVICE {
                return report_loss("Work was still running a second after the process began to exit");
            }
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

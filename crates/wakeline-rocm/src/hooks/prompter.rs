//! HIP tells of finished work only once somebody asks after its stream. A thread of ours asks, so that a
//! program which never does keeps its kernels when it is killed.

use crate::hip::streams::{self, Stream};
use crate::{hip, report_loss};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{process, thread};
use wakeline_gpu::loader::Library;
use wakeline_gpu::{errno, memory};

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
        safe is_capturing = hipStreamIsCapturing(u64, &mut u32);
        safe call_back = hipLaunchHostFunc(u64, extern "C" fn(usize), usize);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    Ending,
    /// HIP may be taking itself apart, so it is left alone unless the program launches again.
    Over,
}

static PHASE: Mutex<Phase> = Mutex::new(Phase::Running);
static PHASE_CHANGED: Condvar = Condvar::new();
static OWNER_PID: AtomicU32 = AtomicU32::new(0);
static NEEDS_EXIT_HANDLER: AtomicBool = AtomicBool::new(false);

pub fn start(library: Library) -> Result<(), String> {
    let hip = Hip::resolve(library).map_err(|missing| format!("HIP lacks {missing}"))?;
    let work = move || {
        hip::disown_thread();
        let mut prompter = Prompter { hip, prompts: BTreeMap::new() };
        while wait_while(Phase::Running, PERIOD) == Phase::Running {
            prompter.prompt(false);
            memory::lock().record_changes();
        }
        loop {
            prompter.finish();
            set_phase(Phase::Over);
            wait_while(Phase::Over, Duration::MAX);
        }
    };
    crate::spawn(work)?;
    OWNER_PID.store(process::id(), Relaxed);
    NEEDS_EXIT_HANDLER.store(true, Relaxed);
    Ok(())
}

/// One of the program's own exit handlers may launch after ours has run. Ours then runs again after that one.
pub fn note_launch() {
    if NEEDS_EXIT_HANDLER.load(Relaxed) && NEEDS_EXIT_HANDLER.swap(false, Relaxed) {
        // SAFETY: this library is never unloaded.
        unsafe { libc::atexit(on_exit) };
    }
}

struct Prompter {
    hip: Hip,
    /// How often a stream has been asked after since its last launch.
    prompts: BTreeMap<(Stream, i64), u32>,
}

impl Prompter {
    /// Says whether any stream is still at work.
    fn prompt(&mut self, is_ending: bool) -> bool {
        let awaited = streams::lock().awaited();
        self.prompts.retain(|known, _| awaited.contains(known));
        awaited.into_iter().fold(false, |is_busy, last| self.ask_after(last, is_ending) | is_busy)
    }

    fn ask_after(&mut self, last @ (stream, launch): (Stream, i64), is_ending: bool) -> bool {
        extern "C" fn do_nothing(_: usize) {}
        let (hip, _stillness) = (&self.hip, streams::hold_still());
        let handles = Some(streams::lock()).filter(|all| all.awaited().contains(&last));
        let mut handles = handles.map(|all| all.to_ask(stream, is_ending)).unwrap_or_default();
        if handles.is_empty() || (hip.set_device)(stream.ordinal) != 0 {
            return false;
        }
        // A capture may have begun unseen.
        handles.retain(|handle| {
            let mut status = 0;
            (hip.is_capturing)(*handle, &mut status) == 0 && status == 0
        });
        let busy =
            handles.iter().filter(|handle| (hip.query_stream)(**handle) == HIP_ERROR_NOT_READY).count();
        let prompts = self.prompts.entry(last).or_default();
        *prompts += u32::from(!handles.is_empty());
        match *prompts {
            // A question is not enough if the last thing on the stream is an event.
            2 => handles.iter().for_each(|handle| _ = (hip.call_back)(*handle, do_nothing, 0)),
            3.. if busy == 0 && !is_ending => streams::lock().expect_no_work(stream, launch),
            _ => {}
        }
        busy > 0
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
        let mut streams = streams::lock();
        for (stream, launch) in streams.awaited() {
            if stream.is_per_thread() {
                report_loss(
                    "A per-thread stream still owed work at the exit, and only its thread can ask for that",
                );
            }
            streams.expect_no_work(stream, launch);
        }
    }
}

extern "C" fn on_exit() {
    let _errno = errno::Preserved::new();
    // By pid too, since not every way to fork runs the handlers.
    if crate::recorder().is_some() && OWNER_PID.load(Relaxed) == process::id() {
        NEEDS_EXIT_HANDLER.store(true, Relaxed);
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

//! Work that is on a device. It is collected when a wait returns, by a thread of ours, and at the end.

use super::table::{hsa, is_success};
use super::{copies, queues};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{mem, process, thread};
use wakeline_gpu::{errno, memory, spool};
use wakeline_spool::Trouble;
use wakeline_spool::record::UNKNOWN;

const PERIOD: Duration = Duration::from_millis(50);
/// How long the end waits for the device. Some kernels never finish.
const PATIENCE: Duration = Duration::from_secs(1);
const MAX_TIMES: usize = 1 << 16;

pub struct Flight {
    /// By their doorbells.
    pub queues: BTreeMap<u64, queues::Queue>,
    /// By our signals.
    pub copies: BTreeMap<u64, copies::Running>,
    /// What the device would have written into the program's signals.
    times: BTreeMap<u64, [u64; 2]>,
}

static FLIGHT: Mutex<Flight> = Mutex::new(Flight::new());
/// The process in which our thread runs.
static WATCHER: AtomicU32 = AtomicU32::new(0);
/// HSA's own destructors may follow.
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// HSA calls us with a queue's lock held, so no doorbell may be rung under this one.
pub fn lock() -> MutexGuard<'static, Flight> {
    crate::lock(&FLIGHT)
}

impl Flight {
    const fn new() -> Self {
        Self { queues: BTreeMap::new(), copies: BTreeMap::new(), times: BTreeMap::new() }
    }

    pub fn doorbell_of(&self, queue: u64) -> Option<u64> {
        self.queues.iter().find(|(_, known)| known.address == queue).map(|(doorbell, _)| *doorbell)
    }

    /// Stops at each queue's first unfinished kernel. That reaches all whose end the program can know of.
    pub fn collect_oldest(&mut self) {
        self.collect(false);
    }

    pub fn collect_all(&mut self) {
        self.collect(true);
    }

    fn collect(&mut self, looks_past_unfinished: bool) {
        let mut finished = Vec::new();
        for queue in self.queues.values_mut() {
            let mut running = mem::take(&mut queue.running);
            let mut finish = |kernel: &queues::Kernel| {
                queue.finish(kernel).map(|times| finished.push((kernel.theirs, times))).is_some()
            };
            while running.front().is_some_and(&mut finish) {
                running.pop_front();
            }
            if looks_past_unfinished {
                running.retain(|kernel| !finish(kernel));
            }
            queue.running = running;
        }
        finished.into_iter().for_each(|(signal, times)| self.keep_times(signal, times));
    }

    pub fn keep_times(&mut self, signal: u64, times: [u64; 2]) {
        if self.times.len() == MAX_TIMES {
            self.times.pop_first();
        }
        self.times.extend((signal != 0).then_some((signal, times)));
    }

    /// For a signal that is given to new work.
    pub fn forget_times(&mut self, signal: u64) {
        if signal != 0 {
            self.collect_oldest();
            self.times.remove(&signal);
        }
    }

    pub fn times_of(&mut self, signal: u64) -> Option<[u64; 2]> {
        self.collect_oldest();
        self.times.get(&signal).copied()
    }

    fn unfinished(&self) -> usize {
        self.copies.len() + self.queues.values().map(queues::Queue::unfinished).sum::<usize>()
    }
}

/// It fires by falling to zero.
pub fn new_signal(attributes: u64) -> Option<u64> {
    let mut signal = 0_u64;
    // SAFETY: there is no list of consumers, and a place for the answer.
    if !is_success(unsafe { hsa!(hsa_amd_signal_create(1, 0, 0, attributes, &raw mut signal)) }) {
        spool::notice(Trouble::GpuRecordsLost, 1, "HSA had no signal left to time some work with");
        return None;
    }
    Some(signal)
}

/// Starts our thread, so that a program which never waits keeps its kernels when it is killed.
pub fn watch() {
    if WATCHER.load(Ordering::Relaxed) != 0 || WATCHER.swap(process::id(), Ordering::Relaxed) != 0 {
        return;
    }
    let work = || {
        loop {
            thread::sleep(PERIOD);
            let mut flight = lock();
            if IS_EXITING.load(Ordering::Relaxed) {
                return;
            }
            flight.collect_all();
            drop(flight);
            memory::lock().record_changes();
        }
    };
    crate::spawn(work).unwrap_or_else(|cause| crate::report_unavailable(&cause));
    // SAFETY: this library is never unloaded.
    unsafe { libc::atexit(on_exit) };
}

extern "C" fn on_exit() {
    let _errno = errno::Preserved::new();
    // By pid too, since not every way to fork runs the handlers.
    if crate::recorder().is_some() && WATCHER.load(Ordering::Relaxed) == process::id() {
        IS_EXITING.store(true, Ordering::Relaxed);
        drain("Work was still running a second after the process began to exit");
    }
}

/// HSA is stopping, and all its handles with it.
pub fn abandon() {
    if !IS_EXITING.load(Ordering::Relaxed) {
        drain("Work was still running a second after hsa_shut_down");
    }
    let mut flight = lock();
    flight.collect_all();
    *flight = Flight::new();
    copies::forget_timing();
}

fn drain(cause_of_loss: &str) {
    let (began, mut unfinished) = (Instant::now(), UNKNOWN);
    while began.elapsed() < PATIENCE {
        // `exit` may come from a signal handler that interrupted us with the lock held.
        if let Ok(mut flight) = FLIGHT.try_lock() {
            flight.collect_all();
            unfinished = flight.unfinished() as i64;
        }
        if unfinished == 0 {
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
    spool::notice(Trouble::GpuRecordsLost, unfinished, cause_of_loss);
}

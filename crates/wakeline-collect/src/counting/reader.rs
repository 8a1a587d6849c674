//! The thread that runs the meter. It has one because counters must be taken in, and read at the
//! gate's moves, while the collector is busy.

use super::inbox::Inbox;
use super::meter::{Interval, Meter};
use crate::clock::{Grid, monotonic_ns};
use crate::samples::GateReader;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;
use wakeline_sample::Gate;

/// How late a move of the gate may be noticed.
const LONGEST_SLEEP_NS: u64 = 2_000_000;

/// However long the interval: the census forgets a process soon after its end.
const ENDS_NOTICED_NS: u64 = 150_000_000;

struct Shared {
    meter: Mutex<Meter>,
    wants_stop: AtomicBool,
}

impl Shared {
    fn meter(&self) -> MutexGuard<'_, Meter> {
        self.meter.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Worker {
    pub inbox: Inbox,
    pub gate: GateReader,
    pub grid: Grid,
}

impl Worker {
    fn run(&mut self, shared: &Shared) {
        let (mut due, mut read_at) = (self.grid.end_after(monotonic_ns()), monotonic_ns());
        loop {
            let (wants_stop, mut meter) = (shared.wants_stop.load(Relaxed), shared.meter());
            self.inbox.take().into_iter().for_each(|letter| meter.receive(letter, monotonic_ns()));
            let (now, mut is_open) = (monotonic_ns(), meter.is_recording);
            self.gate.read(&mut |_, state| is_open = state);
            if is_open != meter.is_recording || now >= due || wants_stop {
                meter.read(now, true);
                (meter.is_recording, due, read_at) = (is_open, self.grid.end_after(now), now);
            } else if now >= read_at + ENDS_NOTICED_NS {
                meter.read(now, false);
                read_at = now;
            }
            drop(meter);
            if wants_stop {
                return;
            }
            self.inbox.wait(Duration::from_nanos(due.saturating_sub(monotonic_ns()).min(LONGEST_SLEEP_NS)));
        }
    }
}

pub struct Reader {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<Worker>>,
    paused: Option<Worker>,
}

impl Reader {
    /// It is paused.
    pub fn new(meter: Meter, worker: Worker) -> Self {
        let shared = Arc::new(Shared { meter: meter.into(), wants_stop: false.into() });
        Self { shared, thread: None, paused: Some(worker) }
    }

    pub fn resume(&mut self) -> io::Result<()> {
        let (Some(mut worker), shared) = (self.paused.take(), self.shared.clone()) else { return Ok(()) };
        shared.wants_stop.store(false, Relaxed);
        let work = move || {
            worker.run(&shared);
            worker
        };
        self.thread = Some(std::thread::Builder::new().name("counters".into()).spawn(work)?);
        Ok(())
    }

    /// Reads every counter and ends the thread, after which this process may fork.
    pub fn pause(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.shared.wants_stop.store(true, Relaxed);
            self.paused = thread.join().ok();
        }
    }

    pub fn flush(&self) {
        self.shared.meter().read(monotonic_ns(), true);
    }

    /// And the number of threads that were counted late or not at all.
    pub fn take(&self) -> (Vec<Interval>, u64) {
        let mut meter = self.shared.meter();
        (std::mem::take(&mut meter.intervals), std::mem::take(&mut meter.uncounted))
    }
}

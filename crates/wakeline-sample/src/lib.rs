//! Samples where each thread of a job runs and waits, from outside it.
//!
//! A source (`perf`, or `polling` where that is refused) tells the `job` of threads, switches,
//! mappings and registers. Each thread's `ledger` shares its life out among the stacks that were
//! seen. Addresses are left for the collector to name.

mod address_space;
mod binary;
mod job;
mod ledger;
mod perf;
mod polling;
mod process;
mod report;
mod stack;
mod trial;
mod unwind;
mod windows;
mod worker;

pub use binary::{Binary, Stamp};
pub use ledger::{Share, State};
pub use perf::{Room, Trigger};
pub use report::{Report, ThreadId, Trouble};
pub use stack::{NativeFrame, PythonFrame, Stack};
pub use trial::{Trial, trial};
pub use windows::Gate;

use binary::Binaries;
use job::Job;
use ledger::Method;
use perf::Perf;
use polling::Polling;
use rustix::event::{EventfdFlags, eventfd};
use rustix::process::{Resource, getrlimit};
use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;
use worker::{Shared, Source, Worker};

const ANSWER_WITHIN: Duration = Duration::from_millis(500);

/// A sampler for the next command that this thread starts.
pub struct Prepared {
    perf: io::Result<Perf>,
    period_ns: u64,
    has_trigger: bool,
    gate: Box<dyn Gate>,
    at: u64,
}

pub struct Sampler {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<Worker>>,
    paused: Option<Worker>,
    /// It has no `perf_event`, and stops threads with ptrace.
    pub is_polling: bool,
}

impl Prepared {
    /// A `trigger` takes the clock's place for running threads.
    pub fn new(rate_hz: u32, trigger: Option<Trigger>, room: Room, gate: Box<dyn Gate>) -> Self {
        let period_ns = 1_000_000_000 / u64::from(rate_hz.max(1));
        Self {
            perf: Perf::open(period_ns, trigger, room),
            period_ns,
            has_trigger: trigger.is_some(),
            gate,
            at: now(),
        }
    }

    /// Once the command has started, and this process has made its last fork.
    pub fn start(self, command: u32) -> io::Result<Sampler> {
        let limit = getrlimit(Resource::Nofile).current;
        let binaries = Binaries::new(limit.map_or(usize::MAX, |limit| limit.saturating_sub(64) as usize / 4));
        let samples_kernel = self.perf.as_ref().is_ok_and(|perf| perf.samples_kernel);
        let method = Method {
            period_ns: self.period_ns,
            samples_kernel,
            sees_switches: self.perf.is_ok(),
            has_trigger: self.has_trigger && self.perf.is_ok(),
        };
        let mut job = Job::new(method, binaries);
        let source = match self.perf {
            Ok(perf) => Source::Perf(perf),
            Err(error) => {
                job.complain(Trouble::PerfRefused, format!("perf_event cannot be used: {error}"));
                Source::Polling(Polling::new(command, self.at))
            }
        };
        if !wakeline_proc::is_usable() {
            job.complain(
                Trouble::StacksRefused,
                "/proc does not show the job, so some stacks are missing".into(),
            );
        }
        let shared = Arc::new(Shared::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?));
        shared.mail().roots.push(command);
        let mut sampler = Sampler { shared, thread: None, paused: None, is_polling: !method.sees_switches };
        sampler.spawn(Worker { source, job, gate: self.gate })?;
        Ok(sampler)
    }
}

impl Sampler {
    fn spawn(&mut self, mut worker: Worker) -> io::Result<()> {
        let shared = self.shared.clone();
        shared.mail().wants_stop = false;
        let work = move || {
            worker.run(&shared);
            worker
        };
        self.thread = Some(std::thread::Builder::new().name("sampler".into()).spawn(work)?);
        Ok(())
    }

    fn ring(&self) {
        let _ = rustix::io::write(&self.shared.bell, &1u64.to_ne_bytes());
    }

    pub fn take_reports(&self) -> Vec<Report> {
        let mut mail = self.shared.mail();
        let mut reports = std::mem::take(&mut mail.reports);
        if let dropped @ 1.. = std::mem::take(&mut mail.dropped) {
            let cause = "Samples came faster than they could be named";
            reports.push(Report::Trouble(Trouble::RecordsLost, Some(dropped), cause.into()));
        }
        reports
    }

    /// Tells of processes that a search from the command may not find.
    pub fn expect(&self, pids: Vec<u32>) {
        self.shared.mail().roots = pids;
    }

    /// Has every thread's time up to now reported.
    pub fn flush(&self) {
        if self.thread.is_some() {
            let mut mail = self.shared.mail();
            mail.wants_all = true;
            self.ring();
            drop(self.shared.answered.wait_timeout_while(mail, ANSWER_WITHIN, |mail| mail.wants_all));
        }
    }

    /// Ends its thread, after which this process may fork.
    pub fn pause(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        self.shared.mail().wants_stop = true;
        self.ring();
        self.paused = thread.join().ok();
        match &mut self.paused {
            Some(Worker { source: Source::Perf(perf), .. }) => perf.unmap_rings(),
            Some(_) => {}
            None => self.shared.mail().reports.push(Report::Trouble(
                Trouble::Unavailable,
                None,
                "The sampler failed".into(),
            )),
        }
    }

    pub fn resume(&mut self) -> io::Result<()> {
        let Some(mut worker) = self.paused.take() else { return Ok(()) };
        if let Source::Perf(perf) = &mut worker.source {
            perf.map_rings()?;
            worker.job.miss_records();
        }
        self.spawn(worker)
    }

    /// Reports what is left of every thread's time.
    pub fn finish(&mut self) {
        self.pause();
        if let Some(Worker { mut job, .. }) = self.paused.take() {
            job.end_where(now(), |_, _| true);
            self.shared.mail().reports.append(&mut job.reports);
        }
    }
}

/// Nanoseconds of the monotonic clock.
fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// A seccomp filter may give ENOSYS.
fn is_refusal(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EPERM | libc::EACCES | libc::ENOSYS))
}

//! The sampler's own thread. It has one because its looks must come on time while the collector
//! encodes a part or reads debug information.

use crate::job::Job;
use crate::perf::Perf;
use crate::polling::Polling;
use crate::report::{Report, Trouble};
use crate::{Gate, now};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// The rings and the gate are read at least this often, however low the rate.
const LONGEST_SLEEP_NS: u64 = 20_000_000;
/// Polling takes at most one part in this many of a core.
const POLLING_DUTY: u64 = 4;
/// While the collector takes none.
const MAX_WAITING_REPORTS: usize = 1 << 18;

pub enum Source {
    Perf(Perf),
    Polling(Polling),
}

#[derive(Default)]
pub struct Mail {
    pub reports: Vec<Report>,
    pub dropped: u64,
    /// Processes that the collector knows of.
    pub roots: Vec<u32>,
    pub wants_all: bool,
    pub wants_stop: bool,
}

pub struct Shared {
    mail: Mutex<Mail>,
    pub answered: Condvar,
    /// An eventfd that ends the worker's sleep.
    pub bell: OwnedFd,
}

impl Shared {
    pub fn new(bell: OwnedFd) -> Self {
        Self { mail: Mutex::default(), answered: Condvar::new(), bell }
    }

    pub fn mail(&self) -> MutexGuard<'_, Mail> {
        self.mail.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Worker {
    pub source: Source,
    pub job: Job,
    pub gate: Box<dyn Gate>,
}

impl Worker {
    pub fn run(&mut self, shared: &Shared) {
        ask_for_short_slices();
        let (dice, mut next_look) = (RandomState::new(), 0);
        loop {
            let Mail { wants_all, wants_stop, .. } = *shared.mail();
            let time = now();
            let is_due = time >= next_look;
            self.read_gate();
            match &mut self.source {
                Source::Perf(perf) => {
                    perf.drain(time, &mut self.job);
                    if self.job.is_behind {
                        self.job.catch_up(time);
                    }
                    self.job.pair_with_python();
                }
                Source::Polling(polling) if wants_stop => polling.release(&mut self.job),
                Source::Polling(polling) if is_due => {
                    let roots = std::mem::take(&mut shared.mail().roots);
                    polling.poll(&mut self.job, roots);
                }
                Source::Polling(_) => {}
            }
            if is_due || wants_all || wants_stop {
                self.job.settle(
                    if self.job.method.sees_switches { time } else { now() },
                    wants_all || wants_stop,
                );
            }
            if is_due {
                // Uneven, so as not to keep step with the program.
                let period = self.job.method.period_ns;
                next_look = time + period * 3 / 4 + dice.hash_one(time) % (period / 2);
                match self.source {
                    Source::Perf(_) => self.job.look_at_the_rest(time),
                    Source::Polling(_) => {
                        next_look = next_look.max(time + (now() - time).min(period) * POLLING_DUTY)
                    }
                }
            }
            self.deliver(shared, wants_all);
            if wants_stop {
                return;
            }
            self.sleep(shared, next_look.saturating_sub(now()).min(LONGEST_SLEEP_NS));
        }
    }

    fn read_gate(&mut self) {
        if self.gate.read(&mut |at, is_open| self.job.windows.note(at, is_open)) > 0 {
            self.job
                .complain(Trouble::RecordsLost, "The gate moved faster than the sampler could follow".into());
        }
    }

    fn deliver(&mut self, shared: &Shared, is_answer: bool) {
        let mut mail = shared.mail();
        if mail.reports.len() > MAX_WAITING_REPORTS {
            let shares = self.job.reports.extract_if(.., |report| !matches!(report, Report::Trouble(..)));
            mail.dropped += shares.filter(|report| matches!(report, Report::Share(..))).count() as u64;
        }
        mail.reports.append(&mut self.job.reports);
        if is_answer {
            mail.wants_all = false;
            shared.answered.notify_all();
        }
    }

    fn sleep(&self, shared: &Shared, nanoseconds: u64) {
        let events = match &self.source {
            Source::Perf(perf) if self.job.is_eager() => perf.events(),
            _ => &[],
        };
        let watched = [&shared.bell].into_iter().chain(events);
        let mut watched: Vec<_> =
            watched.map(|fd| PollFd::from_borrowed_fd(fd.as_fd(), PollFlags::IN)).collect();
        let _ = poll(&mut watched, Some(&Timespec { tv_sec: 0, tv_nsec: nanoseconds as _ }));
        if !watched[0].revents().is_empty() {
            let _ = rustix::io::read(&shared.bell, &mut [0; 8]);
        }
    }
}

/// From Linux 6.12, such a thread takes a busy CPU as soon as it wakes, and gets no more of it.
fn ask_for_short_slices() {
    const SLICE_NS: u64 = 100_000;
    // SAFETY: it holds only integers, and both calls are given its size.
    unsafe {
        let (mut attributes, size) = (std::mem::zeroed::<libc::sched_attr>(), size_of::<libc::sched_attr>());
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = SLICE_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

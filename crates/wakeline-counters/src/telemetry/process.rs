//! A running process, seen from outside.

use super::Metric;
use super::source::number_after;
use std::collections::HashMap;
use std::sync::LazyLock;
use wakeline_proc::{Field, Task};

/// The counts of a process. The last four are those that `/proc` has only for each thread.
pub const TOTALS: [Metric; 8] = [
    Metric::CpuUser,
    Metric::CpuSystem,
    Metric::MinorFaults,
    Metric::MajorFaults,
    Metric::VoluntarySwitches,
    Metric::InvoluntarySwitches,
    Metric::StorageRead,
    Metric::StorageWritten,
];

/// Since the process was forked, in the order of [`TOTALS`].
pub type Totals = [Option<u64>; TOTALS.len()];
type ThreadTotals = [Option<u64>; 4];

/// Only its resident memory can change while a process does not run, and that seldom does.
const MOST_SKIPPED: u32 = 10;

/// Whether [`Process::read`] misses what an ended thread added to this total since it was last read.
pub fn is_summed_from_threads(index: usize) -> bool {
    index >= TOTALS.len() - ThreadTotals::default().len()
}

/// If not, `getrusage` gives zeros for it.
pub fn counts_storage() -> bool {
    static COUNTS: LazyLock<bool> = LazyLock::new(|| std::fs::exists("/proc/self/io").unwrap_or(false));
    *COUNTS
}

pub struct Process {
    pid: u32,
    /// Tells it from a later process of the same pid.
    start: Option<u64>,
    threads: HashMap<u32, ThreadTotals>,
    /// Of all the threads that have ever been read.
    sums: ThreadTotals,
    /// The last reading, and its CPU clock before that.
    last: Option<(Totals, Option<u64>)>,
    cpu_clock: Option<(i64, i64)>,
    skipped: u32,
}

impl Process {
    pub fn new(pid: u32) -> Self {
        let (threads, sums) = Default::default();
        Self { pid, start: None, threads, sums, last: None, cpu_clock: None, skipped: 0 }
    }

    /// Its totals, which are never above those of `getrusage`, and its resident bytes.
    pub fn read(&mut self) -> Option<(Totals, Option<u64>)> {
        let cpu_clock = cpu_clock(self.pid);
        let has_run = std::mem::replace(&mut self.cpu_clock, cpu_clock) != cpu_clock || cpu_clock.is_none();
        self.skipped += 1;
        if has_run || self.skipped > MOST_SKIPPED {
            (self.last, self.skipped) = (self.read_files(has_run), 0);
        }
        self.last
    }

    fn read_files(&mut self, has_run: bool) -> Option<(Totals, Option<u64>)> {
        let (task, pid) = (Task::process(self.pid), self.pid);
        let stat = task.stat()?;
        stat.get(Field::StartTicks).filter(|start| *self.start.get_or_insert(*start) == *start)?;
        if has_run {
            self.add_threads(if stat.get(Field::Threads) == Some(1) { vec![pid] } else { task.threads() });
        }
        let [voluntary, involuntary, read, written] = self.sums;
        let [user, system] = [Field::UserTicks, Field::KernelTicks].map(|field| stat.nanoseconds(field));
        let [minor, major] = [Field::MinorFaults, Field::MajorFaults].map(|field| stat.get(field));
        // It shows as zero once the first thread has exited.
        let pages = stat.get(Field::ResidentPages).filter(|pages| *pages > 0);
        let rss = pages.map(|pages| pages * rustix::param::page_size() as u64);
        Some(([user, system, minor, major, voluntary, involuntary, read, written], rss))
    }

    /// The process's own `status` has only its first thread's switches, and its own `io` includes
    /// the children that it has reaped.
    fn add_threads(&mut self, tids: Vec<u32>) {
        let before = std::mem::take(&mut self.threads);
        for tid in tids {
            let thread = Task::thread(self.pid, tid);
            let status = thread.read("status").unwrap_or_default();
            let io = thread.read_line("io").unwrap_or_default();
            let now = [
                number_after(&status, "voluntary_ctxt_switches:"),
                number_after(&status, "nonvoluntary_ctxt_switches:"),
                number_after(&io, "read_bytes:"),
                number_after(&io, "write_bytes:"),
            ];
            let mut known = before.get(&tid).copied().unwrap_or_default();
            for ((sum, known), now) in self.sums.iter_mut().zip(&mut known).zip(now) {
                let Some(now) = now else { continue };
                *sum.get_or_insert(0) += now.saturating_sub(known.replace(now).unwrap_or(0));
            }
            self.threads.insert(tid, known);
        }
    }
}

fn cpu_clock(pid: u32) -> Option<(i64, i64)> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call only fills the variable that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    is_read.then_some((time.tv_sec, time.tv_nsec))
}

//! Sampling where `perf_event` is refused: threads and their states come from /proc, and ptrace
//! stops a running thread for a moment to read its registers.

mod interrupt;
mod system_calls;

use crate::job::{Access, Job, is_dead};
use crate::ledger::{Phase, State};
use crate::unwind::Registers;
use crate::{is_refusal, now};
use foldhash::HashMap;
use interrupt::Interrupts;
use system_calls::repair;
use wakeline_proc::{Task, numbers};

const SEARCH_NS: u64 = 20_000_000;
const RELEASE_NS: u64 = 1_000_000_000;

/// The child stays attached until it is killed.
pub fn try_stopping(child: u32) -> std::io::Result<()> {
    Interrupts::new(child).begin(child, child)
}

pub struct Polling {
    interrupts: Interrupts,
    /// Each blocked thread's `schedstat`, which changes if it runs.
    sleepers: HashMap<u32, Vec<u8>>,
    searched: u64,
}

impl Polling {
    pub fn new(command: u32, started: u64) -> Self {
        Self { interrupts: Interrupts::new(command), sleepers: HashMap::default(), searched: started }
    }

    /// `roots` are processes that may be nobody's child by now.
    pub fn poll(&mut self, job: &mut Job, roots: Vec<u32>) {
        if job.threads.is_empty()
            || now() >= self.searched + SEARCH_NS.max(job.method.period_ns)
            || !roots.is_empty()
        {
            self.search(job, roots);
        }
        let mut running = Vec::new();
        for tid in job.threads.keys().copied().collect::<Vec<_>>() {
            running.extend(self.update(job, tid).filter(|_| job.windows.contains(now())));
        }
        job.look_at_the_rest(now());
        for (pid, tid) in running {
            match self.interrupts.begin(pid, tid) {
                Err(error) if is_refusal(&error) => {
                    job.refused(tid, Access::Stopping);
                    job.sample_python_alone(tid, now(), State::Running);
                }
                _ => {}
            }
        }
        self.attend(job, job.method.period_ns);
    }

    fn attend(&mut self, job: &mut Job, patience_ns: u64) {
        self.interrupts.attend(now() + patience_ns, |tid, registers| {
            let state = if registers.system_call().is_some() { State::Kernel } else { State::Running };
            job.sampled(tid, now(), state, Some((Registers::all(registers.by_dwarf_number()), &[])));
            job.pair_with_python();
            repair(tid, registers, || {
                let process = job.processes.get_mut(&job.threads.get(&tid)?.pid)?;
                process.read_maps(tid, &mut job.binaries, now());
                process.transfer_finisher()
            })
        });
    }

    /// Gives the thread back if it is running or runnable.
    fn update(&mut self, job: &mut Job, tid: u32) -> Option<(u32, u32)> {
        let thread = job.threads.get_mut(&tid)?;
        let schedule = thread.task.read_line("schedstat").unwrap_or_default();
        let has_run =
            schedule.is_empty() || self.sleepers.remove(&tid).is_none_or(|before| before != schedule);
        let Some(stat) = thread.task.stat().filter(|stat| !is_dead(stat.state())) else {
            job.ended(tid, now());
            return None;
        };
        // One that we have stopped was running.
        let phase = if stat.state() == b'R' || self.interrupts.is_stopping(tid) {
            Phase::OnCpu
        } else {
            Phase::Blocked
        };
        if phase != thread.ledger.phase() || phase == Phase::Blocked && has_run {
            thread.ledger.enter(phase, now(), &job.windows);
        }
        let pid = thread.pid;
        job.named(tid, stat.name());
        self.sleepers.extend((phase == Phase::Blocked).then_some((tid, schedule)));
        (phase == Phase::OnCpu).then_some((pid, tid))
    }

    fn search(&mut self, job: &mut Job, mut queue: Vec<u32>) {
        let born = std::mem::replace(&mut self.searched, now()).midpoint(self.searched);
        queue.retain(|pid| !job.processes.contains_key(pid));
        queue.extend(job.processes.keys());
        while let Some(pid) = queue.pop() {
            for tid in Task::process(pid).threads() {
                if !job.threads.contains_key(&tid) {
                    // It is at least as old as its time on a CPU and waiting for one.
                    let (run_ns, delay_ns) = Task::thread(pid, tid).run_and_delay_ns().unwrap_or_default();
                    job.found(pid, tid, born.min(now().saturating_sub(run_ns + delay_ns)));
                }
                let children = Task::thread(pid, tid).read("children").unwrap_or_default();
                queue.extend(numbers::<u32>(&children).filter(|child| !job.processes.contains_key(child)));
            }
        }
    }

    /// Lets go of every thread.
    pub fn release(&mut self, job: &mut Job) {
        self.attend(job, RELEASE_NS);
    }
}

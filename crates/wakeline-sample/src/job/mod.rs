//! The job's processes and threads, as far as a source has told of them.

mod stacks;

pub use stacks::Access;
use stacks::Paired;

use crate::binary::{Binaries, Mapped};
use crate::ledger::{Ledger, Method, Phase, State, Usage};
use crate::process::Process;
use crate::report::{Report, ThreadId, Trouble};
use crate::stack::Stack;
use crate::windows::Windows;
use foldhash::{HashMap, HashSet};
use std::sync::Arc;
use wakeline_proc::{Field, Task, own_namespace};

const SETTLE_NS: u64 = 100_000_000;
/// The longer a thread has been blocked, the more rarely it is settled.
const IDLE_SETTLE_NS: [u64; 2] = [1_000_000_000, 10_000_000_000];
const SWEEP_NS: u64 = 1_000_000_000;

pub struct Thread {
    pub pid: u32,
    pub task: Task,
    pub ledger: Ledger,
    id: Arc<ThreadId>,
    /// Samples that wait for their Python frames.
    unpaired: Vec<(u64, State, Stack)>,
    /// Those that have them, until the next switches show whether the thread ran on meanwhile.
    paired: Vec<Paired>,
    last_sample: u64,
    born: u64,
    /// By [`Access`].
    refusals: [u32; 3],
}

pub struct Job {
    pub method: Method,
    pub windows: Windows,
    pub reports: Vec<Report>,
    /// By the numbers of our own namespace.
    pub processes: HashMap<u32, Process>,
    pub threads: HashMap<u32, Thread>,
    pub binaries: Binaries,
    /// Records that are lost and not yet made up for.
    pub is_behind: bool,
    has_lost: bool,
    complaints: HashSet<String>,
    swept: u64,
}

impl Job {
    pub fn new(method: Method, binaries: Binaries) -> Self {
        Self {
            method,
            windows: Windows::default(),
            reports: Vec::new(),
            processes: HashMap::default(),
            threads: HashMap::default(),
            binaries,
            is_behind: false,
            has_lost: false,
            complaints: HashSet::default(),
            swept: 0,
        }
    }

    /// Says each thing once.
    pub fn complain(&mut self, trouble: Trouble, cause: String) {
        if self.complaints.insert(cause.clone()) {
            self.reports.push(Report::Trouble(trouble, None, cause));
        }
    }

    fn add_thread(
        &mut self,
        (pid, tid): (u32, u32),
        parent_pid: u32,
        name: Arc<[u8]>,
        phase: Phase,
        at: u64,
    ) {
        self.ended(tid, at);
        if !self.processes.contains_key(&pid) {
            self.processes.insert(pid, Process::new(pid, parent_pid, self.processes.get(&parent_pid)));
        }
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.threads += 1;
        let task = Task::thread(pid, tid);
        let (namespace, own_pid) = process.nested.unwrap_or((own_namespace(), pid));
        let own_tid = if process.nested.is_some() { task.own_number().unwrap_or(0) } else { tid };
        let id = Arc::new(ThreadId {
            namespace,
            pid: own_pid,
            tid: own_tid,
            parent_pid: process.parent_pid,
            name,
        });
        let ledger = Ledger::new(self.method, phase, at);
        self.threads.insert(
            tid,
            Thread {
                pid,
                task,
                ledger,
                id,
                unpaired: Vec::new(),
                paired: Vec::new(),
                last_sample: at,
                born: at,
                refusals: [0; 3],
            },
        );
    }

    /// Takes on a thread whose birth was not seen, if it is alive.
    pub fn found(&mut self, pid: u32, tid: u32, at: u64) {
        let Some(stat) = Task::thread(pid, tid).stat().filter(|stat| !is_dead(stat.state())) else { return };
        let (parent_pid, is_new) =
            (stat.get(Field::Parent).unwrap_or(0) as u32, !self.processes.contains_key(&pid));
        let phase = if stat.state() == b'R' { Phase::OnCpu } else { Phase::Blocked };
        self.add_thread((pid, tid), parent_pid, stat.name().into(), phase, at);
        if let Some(process) = self.processes.get_mut(&pid).filter(|_| is_new) {
            process.read_maps(tid, &mut self.binaries, at);
        }
    }

    pub fn forked(&mut self, child: (u32, u32), (parent_pid, parent_tid): (u32, u32), at: u64) {
        let name = self.threads.get(&parent_tid).map(|parent| parent.id.name.clone());
        self.add_thread(child, parent_pid, name.unwrap_or_default(), Phase::Preempted, at);
    }

    pub fn executed(&mut self, pid: u32, at: u64) {
        if !self.threads.contains_key(&pid) {
            self.add_thread((pid, pid), 0, Arc::default(), Phase::OnCpu, at);
        }
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.forget_program();
        // A thread that calls exec takes the first one's number, and its own ends without a word.
        if process.threads > 1 {
            self.end_where(at, |tid, thread| thread.pid == pid && tid != pid);
        }
        if let Some(thread) = self.threads.get_mut(&pid) {
            thread.settle(at, None, true, &self.windows, &mut self.reports);
            thread.refusals = [0; 3];
            self.reports.push(Report::Life(thread.id.clone(), std::mem::replace(&mut thread.born, at)..at));
        }
    }

    pub fn named(&mut self, tid: u32, name: &[u8]) {
        if let Some(thread) = self.threads.get_mut(&tid).filter(|thread| *thread.id.name != *name) {
            Arc::make_mut(&mut thread.id).name = name.into();
        }
    }

    pub fn mapped(&mut self, pid: u32, mapped: &Mapped) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.space.map(mapped, self.binaries.get(pid, mapped));
        }
    }

    pub fn switched(&mut self, pid: u32, tid: u32, phase: Phase, at: u64) {
        match self.threads.get_mut(&tid) {
            Some(thread) if thread.ledger.phase() == Phase::OnCpu && phase == Phase::OnCpu => {}
            Some(thread) => {
                thread.confirm_samples(at);
                if phase == Phase::Blocked {
                    // Python frames that are read from here on are those of the wait.
                    thread.unpaired.clear();
                    thread.paired.clear();
                }
                thread.ledger.enter(phase, at, &self.windows);
            }
            None if self.has_lost => self.found(pid, tid, at),
            None => {}
        }
    }

    pub fn exited(&mut self, tid: u32, at: u64) {
        self.reports
            .extend(self.threads.get(&tid).map(|thread| Report::Life(thread.id.clone(), thread.born..at)));
        self.ended(tid, at);
    }

    /// It has gone by then.
    pub fn ended(&mut self, tid: u32, at: u64) {
        let Some(mut thread) = self.threads.remove(&tid) else { return };
        thread.settle(at, None, true, &self.windows, &mut self.reports);
        if let Some(process) = self.processes.get_mut(&thread.pid) {
            process.threads -= 1;
            if process.threads == 0 {
                self.processes.remove(&thread.pid);
            }
        }
    }

    pub fn end_where(&mut self, at: u64, is_over: impl Fn(u32, &Thread) -> bool) {
        let over: Vec<u32> =
            self.threads.iter().filter(|(tid, thread)| is_over(**tid, thread)).map(|(tid, _)| *tid).collect();
        over.into_iter().for_each(|tid| self.ended(tid, at));
    }

    pub fn lost(&mut self, count: u64) {
        let cause = "Samples and context switches found no room in the kernel's ring";
        self.reports.push(Report::Trouble(Trouble::RecordsLost, Some(count), cause.into()));
        self.miss_records();
    }

    pub fn miss_records(&mut self) {
        (self.is_behind, self.has_lost) = (true, true);
    }

    /// Learns from /proc what the lost records would have told.
    pub fn catch_up(&mut self, now: u64) {
        self.is_behind = false;
        self.end_where(now, |_, thread| thread.task.stat().is_none_or(|stat| is_dead(stat.state())));
        for (tid, thread) in &mut self.threads {
            let is_blocked = thread.task.stat().is_some_and(|stat| stat.state() != b'R');
            thread.ledger.enter(if is_blocked { Phase::Blocked } else { Phase::OnCpu }, now, &self.windows);
            if let Some(process) =
                self.processes.get_mut(&thread.pid).filter(|process| process.maps_read_at != now)
            {
                process.read_maps(*tid, &mut self.binaries, now);
            }
        }
    }

    /// Reports the shares of the threads that are due, or of `all`.
    pub fn settle(&mut self, now: u64, all: bool) {
        let ([least, most], mut is_astray) = (IDLE_SETTLE_NS, false);
        for thread in self.threads.values_mut() {
            let (ledger, is_idle) = (&thread.ledger, thread.ledger.is_idle());
            let interval = match is_idle {
                true => (now.saturating_sub(ledger.since()) / 8).clamp(least, most),
                false => SETTLE_NS.max(2 * self.method.period_ns),
            };
            if all || now >= ledger.settled() + interval {
                thread.settle(
                    now,
                    usage_of(thread.task, self.method),
                    false,
                    &self.windows,
                    &mut self.reports,
                );
                is_astray |= thread.ledger.is_astray;
            }
        }
        if is_astray && !self.has_lost {
            self.complain(
                Trouble::Astray,
                "A thread ran on a CPU that is not sampled, and has no stacks there".into(),
            );
        }
        if now >= self.swept + SWEEP_NS {
            self.swept = now;
            self.binaries.sweep();
            self.windows.forget_before(
                self.threads.values().map(|thread| thread.ledger.settled()).fold(now, u64::min),
            );
        }
    }
}

impl Thread {
    fn settle(
        &mut self,
        now: u64,
        usage: Option<Usage>,
        is_last: bool,
        windows: &Windows,
        reports: &mut Vec<Report>,
    ) {
        // Their Python frames can no longer be read.
        self.unpaired.clear();
        self.confirm_samples(now);
        let shares = self.ledger.settle(now, usage, is_last, windows);
        reports.extend(shares.into_iter().map(|share| Report::Share(self.id.clone(), share)));
    }
}

pub fn is_dead(state: u8) -> bool {
    matches!(state, b'Z' | b'X')
}

fn usage_of(task: Task, method: Method) -> Option<Usage> {
    let kernel_ns = if method.samples_kernel { 0 } else { task.stat()?.nanoseconds(Field::KernelTicks)? };
    let (run_ns, delay_ns) = task.run_and_delay_ns().unwrap_or_default();
    Some(Usage { run_ns, kernel_ns, delay_ns, read_at: crate::now() })
}

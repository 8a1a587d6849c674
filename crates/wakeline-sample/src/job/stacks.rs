//! Getting the stacks of the job's threads: running or blocked, native and Python.

use super::{Job, Thread};
use crate::ledger::{Phase, State};
use crate::report::{Report, Trouble};
use crate::stack::Stack;
use crate::unwind::{Memory, Registers, unwind};
use crate::{is_refusal, now};
use std::io;
use std::sync::Arc;
use wakeline_arch::unwind::STACK_POINTER;
use wakeline_proc::Task;

/// Python frames that are read later than this say little of where a sample was.
const FRESH_NS: u64 = 1_000_000;
/// A thread that is exiting or in an exec refuses for a moment.
const REFUSALS_TO_REPORT: u32 = 8;
/// Without the kernel's records of mappings, they are read again after this long; the first if a
/// stack did not unwind.
const MAPS_LAST_NS: [u64; 2] = [10_000_000, 200_000_000];

/// A way into the program that may be refused.
#[derive(Clone, Copy)]
pub enum Access {
    Stopping,
    Registers,
    Memory,
}

pub struct Paired {
    time: u64,
    state: State,
    stack: Arc<Stack>,
    read_by: u64,
}

impl Thread {
    /// The switches up to `horizon` are known.
    pub(super) fn confirm_samples(&mut self, horizon: u64) {
        for sample in self.paired.extract_if(.., |sample| sample.read_by <= horizon) {
            self.ledger.saw_on_cpu(sample.time, sample.state, Some(sample.stack));
        }
    }
}

impl Job {
    /// The thread was on a CPU, with these registers and this much of its stack.
    pub fn sampled(&mut self, tid: u32, time: u64, state: State, user: Option<(Registers, &[u8])>) {
        let Some(thread) = self.threads.get_mut(&tid).filter(|_| self.windows.contains(time)) else { return };
        thread.last_sample = time;
        let stack = user.and_then(|(registers, copy)| self.native_stack(tid, registers, copy));
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let Some(process) = self.processes.get_mut(&thread.pid) else { return };
        match stack {
            Some(stack) if process.is_in_python(&stack) => thread.unpaired.push((time, state, stack)),
            stack => thread.ledger.saw_on_cpu(time, state, stack.map(Arc::new)),
        }
    }

    fn native_stack(&mut self, tid: u32, registers: Registers, copy: &[u8]) -> Option<Stack> {
        let process = self.processes.get_mut(&self.threads.get(&tid)?.pid)?;
        let mut memory = Memory::new(tid, registers.get(STACK_POINTER)?, copy);
        let mut stack = unwind(&process.space, registers, &mut memory);
        if !self.method.sees_switches
            && now() > process.maps_read_at + MAPS_LAST_NS[usize::from(!stack.is_truncated)]
        {
            process.read_maps(tid, &mut self.binaries, now());
            stack = unwind(&process.space, registers, &mut memory);
        }
        process.has_deep_stacks |= memory.went_past_copy && !copy.is_empty();
        if let Some(binary) = stack.interpreter()
            && let Some(Err(cause)) = binary.python()
        {
            self.complain(Trouble::PythonUnsupported, format!("{}: {cause}", binary.path.display()));
        }
        if memory.is_refused {
            self.refused(tid, Access::Memory);
        }
        Some(stack).filter(|stack| !stack.native.is_empty())
    }

    pub fn refused(&mut self, tid: u32, access: Access) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.refusals[access as usize] += 1;
        if thread.refusals[access as usize] == REFUSALS_TO_REPORT {
            let what = ["ptrace", "Reading /proc/PID/syscall", "process_vm_readv"][access as usize];
            let name =
                String::from_utf8_lossy(&Task::process(thread.pid).read_line("comm").unwrap_or_default())
                    .into_owned();
            self.complain(
                Trouble::StacksRefused,
                format!("{what} is refused for {name}, so some of its stacks are missing"),
            );
        }
    }

    /// `None` if the Python frames were changing as they were read.
    fn add_python(&mut self, tid: u32, mut stack: Stack) -> Option<Arc<Stack>> {
        let thread = self.threads.get(&tid)?;
        let (id, began) = (thread.id.clone(), now());
        match self.processes.get_mut(&thread.pid)?.read_python(id.tid, &mut stack) {
            Err(wakeline_cpython::Error::Refused) => self.refused(tid, Access::Memory),
            result => result.ok()?,
        }
        let stack = Arc::new(stack);
        if !stack.python.is_empty() {
            self.reports.push(Report::Sighting(id, began..now(), stack.clone()));
        }
        Some(stack)
    }

    /// Whether samples need more from the program's memory or may come in floods, and so cannot wait.
    pub fn is_eager(&self) -> bool {
        self.method.has_trigger
            || self.processes.values().any(|process| process.has_python() || process.has_deep_stacks)
    }

    /// The kernel's copy of a stack does not hold Python's frames, so they are read as soon after
    /// the sample as we wake.
    pub fn pair_with_python(&mut self) {
        let waiting = self.threads.iter_mut().filter(|(_, thread)| !thread.unpaired.is_empty());
        let waiting: Vec<_> =
            waiting.map(|(tid, thread)| (*tid, std::mem::take(&mut thread.unpaired))).collect();
        for (tid, samples) in waiting {
            for (time, state, mut stack) in samples {
                stack.is_leaf_stale = now() > time + FRESH_NS;
                self.pair(tid, time, state, stack);
            }
        }
    }

    fn pair(&mut self, tid: u32, time: u64, state: State, stack: Stack) -> Option<()> {
        let stack =
            self.add_python(tid, stack).filter(|stack| stack.native.len() + stack.python.len() > 0)?;
        self.threads.get_mut(&tid)?.paired.push(Paired { time, state, stack, read_by: now() });
        Some(())
    }

    /// For a running thread whose registers are out of reach.
    pub fn sample_python_alone(&mut self, tid: u32, time: u64, state: State) {
        self.pair(tid, time, state, Stack::default());
    }

    /// Looks at the threads that no sample will show: those that are blocked, and those in the kernel.
    pub fn look_at_the_rest(&mut self, time: u64) {
        let (mut blocked, mut in_kernel) = (Vec::new(), Vec::new());
        let misses_kernel =
            self.method.sees_switches && !self.method.samples_kernel && !self.method.has_trigger;
        for (tid, thread) in self.threads.iter().filter(|_| self.windows.contains(time)) {
            let ledger = &thread.ledger;
            if ledger.wants_blocked_stack()
                && thread.refusals[Access::Registers as usize] < REFUSALS_TO_REPORT
            {
                blocked.push(*tid);
            } else if misses_kernel
                && ledger.phase() == Phase::OnCpu
                && time > thread.last_sample.max(ledger.since()) + self.method.period_ns
            {
                in_kernel.push(*tid);
            }
        }
        blocked.into_iter().for_each(|tid| _ = self.look_at_blocked(tid));
        in_kernel.into_iter().for_each(|tid| self.sample_python_alone(tid, time, State::Kernel));
    }

    fn look_at_blocked(&mut self, tid: u32) -> Option<()> {
        let began = now();
        let registers = match blocked_registers(self.threads.get(&tid)?.task) {
            Err(error) if is_refusal(&error) => {
                self.refused(tid, Access::Registers);
                return None;
            }
            result => result.ok()??,
        };
        let stack = self.native_stack(tid, registers, &[])?;
        let is_in_python = self.processes.get_mut(&self.threads.get(&tid)?.pid)?.is_in_python(&stack);
        let stack = if is_in_python { self.add_python(tid, stack)? } else { Arc::new(stack) };
        let thread = self.threads.get_mut(&tid)?;
        if !is_in_python {
            self.reports.push(Report::Sighting(thread.id.clone(), began..now(), stack.clone()));
        }
        thread.ledger.saw_blocked(stack, now());
        Some(())
    }
}

/// `None` if it is running. The line ends with the stack and instruction pointers.
fn blocked_registers(thread: Task) -> io::Result<Option<Registers>> {
    let line = thread.read_line("syscall")?;
    let hex =
        |word: &[u8]| u64::from_str_radix(std::str::from_utf8(word.strip_prefix(b"0x")?).ok()?, 16).ok();
    let mut words = line.rsplit(|byte| *byte == b' ').map_while(hex);
    Ok(words.next().zip(words.next()).map(|(instruction, stack)| Registers::only(stack, instruction)))
}

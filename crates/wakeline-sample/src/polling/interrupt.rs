//! Stopping running threads with ptrace, each only until its stack is read.
//!
//! Stops are found by asking, and not through `wait`: the launcher waits for the command too, and
//! either of us could take the other's news.

use super::system_calls::{Repair, repair};
use crate::ledger::State;
use crate::now;
use crate::unwind::Registers;
use crate::x86_64::Stopped;
use foldhash::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::time::Duration;
use wakeline_proc::{Task, numbers, value_of};

/// A thread on another CPU stops sooner than a sleep would end.
const SPIN_NS: u64 = 100_000;
const NAP: Duration = Duration::from_micros(50);
const RELEASE_NS: u64 = 1_000_000_000;
const SYSTEM_CALL_STOP: i32 = libc::SIGTRAP | 0x80;

enum Stage {
    /// With its process.
    Stopping(u32),
    /// It is to make the rest of a call that we cut short, and then to go on from these registers.
    Entering(Stopped),
    Finishing(Stopped),
}

pub struct Interrupts {
    command: u32,
    attached: HashMap<u32, Stage>,
}

fn ptrace(request: libc::c_uint, tid: u32, data: usize) -> io::Result<()> {
    // SAFETY: callers pass a number, or the address of what the request reads or writes.
    match unsafe { libc::ptrace(request, tid, 0usize, data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

fn set_registers(tid: u32, registers: Stopped) {
    let _ = ptrace(libc::PTRACE_SETREGS, tid, &raw const registers as usize);
}

/// Why it is stopped, and its registers.
fn stop_of(tid: u32) -> io::Result<(libc::siginfo_t, Stopped)> {
    // SAFETY: it holds only integers and raw pointers.
    let (mut cause, mut registers) = (unsafe { std::mem::zeroed::<libc::siginfo_t>() }, Stopped::zeroed());
    ptrace(libc::PTRACE_GETSIGINFO, tid, &raw mut cause as usize)?;
    ptrace(libc::PTRACE_GETREGS, tid, &raw mut registers as usize)?;
    Ok((cause, registers))
}

impl Interrupts {
    pub fn new(command: u32) -> Self {
        Self { command, attached: HashMap::default() }
    }

    pub fn is_stopping(&self, tid: u32) -> bool {
        matches!(self.attached.get(&tid), Some(Stage::Stopping(_)))
    }

    pub fn begin(&mut self, tid: u32) -> io::Result<()> {
        if let Entry::Vacant(entry) = self.attached.entry(tid) {
            let pid =
                numbers(value_of(&Task::process(tid).read("status")?, "Tgid:").unwrap_or_default()).next();
            ptrace(libc::PTRACE_SEIZE, tid, libc::PTRACE_O_TRACESYSGOOD as usize)?;
            entry.insert(Stage::Stopping(pid.unwrap_or(tid)));
            let _ = ptrace(libc::PTRACE_INTERRUPT, tid, 0);
        }
        Ok(())
    }

    /// Shows each thread to `look` as it stops, until all have or `deadline` has passed.
    pub fn attend(&mut self, deadline: u64, mut look: impl FnMut(u32, State, Registers)) {
        let began = now();
        loop {
            for (tid, stage) in std::mem::take(&mut self.attached) {
                let next = match stop_of(tid) {
                    Ok((cause, registers)) => {
                        go_on(tid, stage, &cause, registers, &mut look).map(|stage| (tid, stage))
                    }
                    Err(_) => self.outlive(tid, stage),
                };
                self.attached.extend(next);
            }
            if now() >= deadline || self.attached.values().all(|stage| matches!(stage, Stage::Finishing(_))) {
                return;
            }
            if now() < began + SPIN_NS { std::thread::yield_now() } else { std::thread::sleep(NAP) }
        }
    }

    /// For a thread that has not stopped. One that has died is hidden from its parent until we reap it.
    fn outlive(&self, tid: u32, stage: Stage) -> Option<(u32, Stage)> {
        let ask = |more: i32| {
            // SAFETY: the kernel fills `news`, which holds only integers and raw pointers.
            unsafe {
                let (mut news, flags) = (std::mem::zeroed(), libc::WEXITED | libc::WNOHANG | libc::__WALL);
                (libc::waitid(libc::P_PID, tid, &mut news, flags | more) == 0).then_some(news.si_code)
            }
        };
        match (ask(libc::WNOWAIT), stage) {
            (Some(libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED), _) => {
                (tid != self.command).then(|| ask(0));
                None
            }
            (Some(_), stage) => Some((tid, stage)),
            // Through exec it has become its process's first thread.
            (None, Stage::Stopping(pid)) if pid != tid => Some((pid, Stage::Stopping(pid))),
            (None, _) => None,
        }
    }

    /// A call that is still being finished is cut short after all.
    pub fn release(&mut self) {
        let deadline = now() + RELEASE_NS;
        while !self.attached.is_empty() && now() < deadline {
            self.attached.keys().for_each(|tid| _ = ptrace(libc::PTRACE_INTERRUPT, *tid, 0));
            self.attend(deadline, |_, _, _| ());
        }
        self.attached.clear();
    }
}

/// Sets a stopped thread going, and says what is still to be done for it.
fn go_on(
    tid: u32,
    stage: Stage,
    cause: &libc::siginfo_t,
    registers: Stopped,
    look: &mut impl FnMut(u32, State, Registers),
) -> Option<Stage> {
    let is_event = cause.si_code >> 8 == libc::PTRACE_EVENT_STOP;
    let is_call = cause.si_signo == libc::SIGTRAP && cause.si_code == SYSTEM_CALL_STOP;
    let follow = |stage| ptrace(libc::PTRACE_SYSCALL, tid, 0).ok().map(|()| stage);
    match stage {
        Stage::Stopping(_) if is_event && cause.si_signo == libc::SIGTRAP => {
            let call = registers.system_call();
            let state = if call.is_some() { State::Kernel } else { State::Running };
            look(tid, state, Registers::all(registers.by_dwarf_number()));
            match call.and_then(|call| repair(tid, &call)) {
                Some(Repair::Return(result)) => set_registers(tid, registers.returning(result)),
                Some(Repair::Continue(arguments)) => {
                    set_registers(tid, registers.repeating(arguments));
                    return follow(Stage::Entering(registers));
                }
                None => {}
            }
        }
        Stage::Stopping(_) => {}
        Stage::Entering(cut) if is_call => return follow(Stage::Finishing(cut)),
        Stage::Entering(cut) => set_registers(tid, cut),
        Stage::Finishing(cut) => {
            let moved = |registers: Stopped| registers.system_call().map_or(0, |call| call.result.max(0));
            set_registers(tid, cut.returning(moved(cut) + moved(registers)));
        }
    }
    // Any other stop is for a signal, which the thread must still get.
    let _ = ptrace(libc::PTRACE_DETACH, tid, if is_event || is_call { 0 } else { cause.si_signo as usize });
    None
}

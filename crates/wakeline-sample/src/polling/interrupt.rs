//! Stopping running threads with ptrace, each only until its stack is read.
//!
//! Stops are found by asking, and not through `wait`: the launcher waits for the command too, and
//! either of us could take the other's news.

use crate::now;
use foldhash::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::time::Duration;
use wakeline_arch::ptrace::{CAN_HIDE_STOPS, Stopped};

/// A thread on another CPU stops sooner than a sleep would end.
const SPIN_NS: u64 = 100_000;
const NAP: Duration = Duration::from_micros(50);

pub struct Interrupts {
    command: u32,
    /// The threads that are yet to stop, each with its process.
    attached: HashMap<u32, u32>,
}

fn ptrace(request: libc::c_uint, tid: u32, data: usize) -> io::Result<()> {
    // SAFETY: callers pass a number, or the address of what the request reads or writes.
    match unsafe { libc::ptrace(request, tid, 0usize, data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Why it is stopped, and its registers.
fn stop_of(tid: u32) -> io::Result<(libc::siginfo_t, Stopped)> {
    // SAFETY: it holds only integers and raw pointers.
    let mut cause = unsafe { std::mem::zeroed::<libc::siginfo_t>() };
    ptrace(libc::PTRACE_GETSIGINFO, tid, &raw mut cause as usize)?;
    Ok((cause, Stopped::read(tid).ok_or_else(io::Error::last_os_error)?))
}

impl Interrupts {
    pub fn new(command: u32) -> Self {
        Self { command, attached: HashMap::default() }
    }

    pub fn is_stopping(&self, tid: u32) -> bool {
        self.attached.contains_key(&tid)
    }

    pub fn begin(&mut self, pid: u32, tid: u32) -> io::Result<()> {
        if !CAN_HIDE_STOPS {
            return Err(io::Error::from_raw_os_error(libc::EPERM));
        }
        if let Entry::Vacant(entry) = self.attached.entry(tid) {
            ptrace(libc::PTRACE_SEIZE, tid, 0)?;
            entry.insert(pid);
            let _ = ptrace(libc::PTRACE_INTERRUPT, tid, 0);
        }
        Ok(())
    }

    /// Shows each thread to `look` as it stops, which may give it other registers, until all have
    /// stopped or `deadline` has passed.
    pub fn attend(&mut self, deadline: u64, mut look: impl FnMut(u32, Stopped) -> Option<Stopped>) {
        let began = now();
        loop {
            for (tid, pid) in std::mem::take(&mut self.attached) {
                let Ok((cause, registers)) = stop_of(tid) else {
                    self.attached.extend(self.outlive(pid, tid).map(|tid| (tid, pid)));
                    continue;
                };
                let is_event = cause.si_code >> 8 == libc::PTRACE_EVENT_STOP;
                if let Some(changed) =
                    (is_event && cause.si_signo == libc::SIGTRAP).then(|| look(tid, registers)).flatten()
                {
                    changed.write(tid);
                }
                // Any other stop is for a signal, which the thread must still get.
                if ptrace(libc::PTRACE_DETACH, tid, if is_event { 0 } else { cause.si_signo as usize })
                    .is_err()
                {
                    self.attached.insert(tid, pid);
                }
            }
            if self.attached.is_empty() || now() >= deadline {
                return;
            }
            if now() < began + SPIN_NS { std::thread::yield_now() } else { std::thread::sleep(NAP) }
        }
    }

    /// The number under which a thread that has not stopped is still to be expected. One that has
    /// died is hidden from its parent until we reap it.
    fn outlive(&self, pid: u32, tid: u32) -> Option<u32> {
        let ask = |more: i32| {
            // SAFETY: the kernel fills `news`, which holds only integers and raw pointers.
            unsafe {
                let (mut news, flags) = (std::mem::zeroed(), libc::WEXITED | libc::WNOHANG | libc::__WALL);
                (libc::waitid(libc::P_PID, tid, &mut news, flags | more) == 0).then_some(news.si_code)
            }
        };
        match ask(libc::WNOWAIT) {
            Some(libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED) => {
                (tid != self.command).then(|| ask(0));
                None
            }
            Some(_) => Some(tid),
            // Through exec it has become its process's first thread.
            None => (pid != tid).then_some(pid),
        }
    }
}

//! The launcher blocks every signal and takes them one by one in its loop.

use rustix::process::{Resource, Rlimit, setrlimit};
use std::mem::zeroed;
use std::ptr::null_mut;
use std::time::Duration;

/// What the launcher was started with, which the command must start with too.
#[derive(Clone, Copy)]
pub struct Signals {
    mask: libc::sigset_t,
    on_child: libc::sighandler_t,
    on_pipe: libc::sighandler_t,
}

pub struct Received {
    pub number: i32,
    /// Zero for the kernel.
    pub sender: libc::pid_t,
    /// If it was sent by `sigqueue`.
    pub value: Option<libc::sigval>,
}

impl Received {
    /// Whether our own doings have caused it.
    pub fn is_our_own(&self, witness: libc::pid_t) -> bool {
        let is_ours =
            self.sender == std::process::id() as libc::pid_t || (self.sender != 0 && self.sender == witness);
        let is_our_limit = self.sender == 0 && matches!(self.number, libc::SIGXCPU | libc::SIGXFSZ);
        is_ours || is_our_limit
    }
}

pub(super) fn set_of(signal: Option<i32>) -> libc::sigset_t {
    // SAFETY: the set is initialised before it is used.
    unsafe {
        let mut set = zeroed();
        match signal {
            Some(signal) => libc::sigaddset(&mut set, signal),
            None => libc::sigfillset(&mut set),
        };
        set
    }
}

pub(super) fn wait_for(set: &libc::sigset_t, patience: Duration) -> Option<Received> {
    let timeout = libc::timespec { tv_sec: patience.as_secs() as _, tv_nsec: patience.subsec_nanos().into() };
    // SAFETY: the kernel fills `info`, and its code says which fields mean anything.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        let number = libc::sigtimedwait(set, &mut info, &timeout);
        (number > 0).then(|| Received {
            number,
            sender: if info.si_code <= 0 { info.si_pid() } else { 0 },
            value: (info.si_code == libc::SI_QUEUE).then(|| info.si_value()),
        })
    }
}

impl Signals {
    pub fn block() -> Self {
        // SAFETY: installs no handler. An ignored SIGCHLD would discard the command's status.
        unsafe {
            let mut mask = zeroed();
            libc::sigprocmask(libc::SIG_BLOCK, &set_of(None), &mut mask);
            Self {
                mask,
                on_child: libc::signal(libc::SIGCHLD, libc::SIG_DFL),
                on_pipe: libc::signal(libc::SIGPIPE, libc::SIG_DFL),
            }
        }
    }

    pub fn restore(&self) {
        // SAFETY: after an exec, a disposition can only be the default or to ignore.
        unsafe {
            libc::signal(libc::SIGCHLD, self.on_child);
            libc::signal(libc::SIGPIPE, self.on_pipe);
            libc::sigprocmask(libc::SIG_SETMASK, &self.mask, null_mut());
        }
    }

    pub fn next(&self, patience: Duration) -> Option<Received> {
        wait_for(&set_of(None), patience)
    }
}

pub fn pending(signal: i32) -> Option<Received> {
    wait_for(&set_of(Some(signal)), Duration::ZERO)
}

/// A negative `target` is a process group.
pub fn send(target: libc::pid_t, signal: i32, value: Option<libc::sigval>) {
    // SAFETY: both take only numbers.
    unsafe {
        match value.filter(|_| target > 0) {
            Some(value) => libc::sigqueue(target, signal, value),
            None => libc::kill(target, signal),
        };
    }
}

/// Returns, if at all, when the process has been continued.
pub fn take_default_action(signal: i32) {
    // SAFETY: installs no handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::kill(libc::getpid(), signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set_of(Some(signal)), null_mut());
        libc::sigprocmask(libc::SIG_BLOCK, &set_of(Some(signal)), null_mut());
    }
}

pub fn die_of(signal: i32) -> ! {
    // Our core file would replace the command's.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    take_default_action(signal);
    std::process::exit(128 + signal)
}

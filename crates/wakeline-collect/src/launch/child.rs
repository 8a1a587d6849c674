//! The command's process, and what our own forks let go of.

use super::signals::Signals;
use rustix::thread::{CpuSet, sched_setaffinity};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

pub struct Child(libc::pid_t);

impl Child {
    /// Hands it our descriptors for good: a pipe must close when the command closes it.
    pub fn spawn(
        command: &[OsString],
        variables: &[(OsString, OsString)],
        signals: &Signals,
        before_exec: Option<impl Fn() + Send + Sync + 'static>,
    ) -> io::Result<Self> {
        let mut builder = Command::new(&command[0]);
        builder.args(&command[1..]);
        let inherited = *signals;
        // SAFETY: we have one thread. Setting the variables here keeps the environment in its order.
        unsafe {
            variables.iter().for_each(|(name, value)| std::env::set_var(name, value));
            builder.pre_exec(move || {
                before_exec.iter().for_each(|work| work());
                inherited.restore();
                Ok(())
            });
        }
        let child = Self(builder.spawn()?.id() as libc::pid_t);
        let_go_of_descriptors(&[libc::STDIN_FILENO, libc::STDOUT_FILENO]);
        Ok(child)
    }

    /// `None` in the fork. Our descriptors stay open in both.
    pub fn fork() -> io::Result<Option<Self>> {
        // SAFETY: we have one thread.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            pid => Ok((pid != 0).then_some(Self(pid))),
        }
    }

    pub fn pid(&self) -> u32 {
        self.0 as u32
    }

    /// Its wait status, if it has ended or stopped.
    pub fn poll(&self) -> Option<i32> {
        // SAFETY: the kernel fills `news`, whose code says that the status means something.
        let (code, status) = unsafe {
            let mut news: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_PID, self.pid(), &mut news, libc::WEXITED | libc::WSTOPPED | libc::WNOHANG);
            (news.si_code, news.si_status())
        };
        match code {
            libc::CLD_EXITED => Some(libc::W_EXITCODE(status, 0)),
            libc::CLD_KILLED | libc::CLD_DUMPED => Some(status),
            libc::CLD_STOPPED => Some(libc::W_STOPCODE(status)),
            // Nothing, or a stop that the sampler has asked for.
            _ => None,
        }
    }

    pub fn group(&self) -> libc::pid_t {
        // SAFETY: only reads a number.
        unsafe { libc::getpgid(self.0) }
    }
}

/// Points `standard` at /dev/null, and closes what else was inherited.
pub fn let_go_of_descriptors(standard: &[i32]) {
    let null = File::options().read(true).write(true).open("/dev/null");
    // SAFETY: every descriptor that this process has opened for itself is close-on-exec.
    unsafe {
        close_all_but(|fd| fd <= libc::STDERR_FILENO || libc::fcntl(fd, libc::F_GETFD) != 0);
        for (fd, null) in standard.iter().flat_map(|fd| Some(fd).zip(null.as_ref().ok())) {
            libc::dup2(null.as_raw_fd(), *fd);
        }
    }
}

/// # Safety
/// Nothing may use or close a descriptor afterwards, unless it `is_kept`.
pub unsafe fn close_all_but(is_kept: impl Fn(i32) -> bool) {
    for fd in wakeline_proc::own_descriptors().into_iter().filter(|fd| !is_kept(*fd)) {
        // SAFETY: the caller's promise.
        unsafe { libc::close(fd) };
    }
}

/// For a process that has inherited one rank's CPUs, and works for all.
pub fn use_every_cpu() {
    let mut all = CpuSet::new();
    (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
    let _ = sched_setaffinity(None, &all);
}

/// True in the fork, which has no terminal and keeps no caller waiting on a pipe.
pub fn fork_into_background() -> bool {
    // SAFETY: we have one thread.
    let is_fork = unsafe { libc::fork() } == 0;
    if is_fork {
        let _ = rustix::process::setsid();
        let _ = std::env::set_current_dir("/");
        let_go_of_descriptors(&[libc::STDERR_FILENO]);
    }
    is_fork
}

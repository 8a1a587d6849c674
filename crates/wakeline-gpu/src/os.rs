//! The little that a vendor's library asks of the kernel.

use std::{mem, ptr};

pub fn clock_ns(clock: libc::clockid_t) -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a place for the answer.
    unsafe { libc::clock_gettime(clock, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

pub fn monotonic_ns() -> u64 {
    clock_ns(libc::CLOCK_MONOTONIC)
}

/// It is remembered, and so wrong in a forked child.
pub fn tid() -> u32 {
    thread_local! {
        // SAFETY: the system call has no arguments.
        static TID: u32 = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
    }
    TID.with(|&tid| tid)
}

/// Blocks every signal on this thread until it is dropped. Threads that start meanwhile inherit that, so none
/// of them takes a signal meant for the program.
pub struct BlockedSignals {
    before: libc::sigset_t,
}

pub fn block_signals() -> BlockedSignals {
    // SAFETY: a signal set is plain bits.
    unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        BlockedSignals { before }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the set came from the same call.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, ptr::null_mut()) };
    }
}

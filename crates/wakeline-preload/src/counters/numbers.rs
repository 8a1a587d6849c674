//! The descriptors that are kept for region counters. They lie far above the program's own, and are
//! given up as soon as the program closes or replaces them.

use crate::sys::{self, syscall};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};

/// The kernel's table of descriptors grows to hold it, and each fork copies that.
const HIGHEST_START: u64 = 2048;
/// A program that has fewer needs them all.
const LOWEST_LIMIT: u64 = 512;

/// The thread that has each number from `FIRST` on, or zero.
static OWNERS: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; 4096];
static FIRST: AtomicUsize = AtomicUsize::new(usize::MAX);

#[inline(always)]
fn owner(fd: i32) -> Option<&'static AtomicU32> {
    OWNERS.get((fd as usize).checked_sub(FIRST.load(Relaxed))?)
}

/// A copy of `fd` for thread `tid`.
pub fn claim(fd: i32, tid: u32) -> Option<i32> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the first only fills `limit`, and the second makes a descriptor that is ours.
    let copy = unsafe {
        syscall!(SYS_prlimit64, 0, libc::RLIMIT_NOFILE, 0, &raw mut limit).ok()?;
        (limit.rlim_cur >= LOWEST_LIMIT).then_some(())?;
        let _ = FIRST.compare_exchange(
            usize::MAX,
            (limit.rlim_cur / 4 * 3).min(HIGHEST_START) as usize,
            Relaxed,
            Relaxed,
        );
        syscall!(SYS_fcntl, fd, libc::F_DUPFD_CLOEXEC, FIRST.load(Relaxed)).ok()? as i32
    };
    match owner(copy) {
        Some(owner) => owner.store(tid, Relaxed),
        None => sys::close(copy),
    }
    owner(copy).map(|_| copy)
}

#[inline(always)]
pub fn is_still_of(tid: u32, fd: i32) -> bool {
    owner(fd).is_some_and(|owner| owner.load(Relaxed) == tid)
}

pub fn release(fd: i32, tid: u32) {
    if owner(fd).is_some_and(|owner| owner.compare_exchange(tid, 0, Relaxed, Relaxed).is_ok()) {
        sys::close(fd);
    }
}

/// The program is about to close or replace these.
#[inline(always)]
pub fn closing(first: usize, last: usize) {
    let start = FIRST.load(Relaxed);
    if last >= start {
        let owners = OWNERS.iter().take((last - start).saturating_add(1)).skip(first.saturating_sub(start));
        owners.filter(|owner| owner.load(Relaxed) != 0).for_each(|owner| owner.store(0, Relaxed));
    }
}

/// In a forked child, they all count its parent's threads.
pub fn close_inherited() {
    if let first @ ..usize::MAX = FIRST.load(Relaxed) {
        (first..).zip(&OWNERS).for_each(|(fd, owner)| match owner.load(Relaxed) {
            0 => {}
            tid => release(fd as i32, tid),
        });
    }
}

//! The layouts that glibc had from 2.17 until it rewrote each kind of object.

use super::glibc::{Condition, LockKind, rwlock::WRITER, word};
use core::ffi::CStr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

/// The number after "2." in the version of the glibc that is running.
#[inline(always)]
fn release() -> u32 {
    static RELEASE: AtomicU32 = AtomicU32::new(0);
    #[cold]
    fn read() -> u32 {
        // SAFETY: it only returns a constant string.
        let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_bytes();
        let release = version.strip_prefix(b"2.").map_or(u32::MAX, |rest| {
            let digits = rest.iter().take_while(|byte| byte.is_ascii_digit());
            digits.fold(0, |number, digit| number * 10 + u32::from(digit - b'0'))
        });
        RELEASE.store(release, Relaxed);
        release
    }
    match RELEASE.load(Relaxed) {
        0 => read(),
        known => known,
    }
}

pub mod rwlock {
    use super::*;

    const READERS: usize = 1;
    const QUEUED_READERS: usize = 4;
    const QUEUED_WRITERS: usize = 5;

    #[inline(always)]
    pub fn applies(kind: LockKind) -> bool {
        matches!(kind, LockKind::Read | LockKind::Write) && release() < 25
    }

    pub fn looks_free(address: usize, kind: LockKind) -> bool {
        word(address, WRITER) == 0 && (kind == LockKind::Read || word(address, READERS) == 0)
    }

    pub fn is_wanted(address: usize) -> bool {
        word(address, QUEUED_READERS) | word(address, QUEUED_WRITERS) != 0
    }
}

pub mod barrier {
    use super::*;

    pub fn applies() -> bool {
        release() < 23
    }

    pub fn round(address: usize) -> u32 {
        word(address, 0)
    }

    /// A private one holds the futex flag that says so.
    pub fn is_shared(address: usize) -> bool {
        word(address, 4) == 0
    }
}

pub mod condition {
    use super::*;

    const MUTEX: usize = 8;
    /// Above one bit for the clock.
    const WAITERS: usize = 10;

    pub fn applies() -> bool {
        release() < 25
    }

    /// As later releases pack them. A shared one has all ones for the address of its mutex.
    pub fn waiters_and_flags(address: usize) -> u32 {
        let is_shared = word(address, MUTEX) & word(address, MUTEX + 1) == u32::MAX;
        (word(address, WAITERS) >> 1).saturating_mul(Condition::ONE_WAITER)
            | if is_shared { Condition::SHARED } else { 0 }
    }
}

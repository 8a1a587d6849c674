//! What can be read from glibc's locks, as they are since 2.25. Each is an array of 32-bit words,
//! at an address that the program is passing to glibc. Nothing here writes to one.

use super::old_glibc as old;
use crate::arch::SPIN_LOCK_FREE;
use crate::elf::glibc_function;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};

const TID_BITS: u32 = (1 << 22) - 1;

#[inline(always)]
pub fn word(address: usize, index: usize) -> u32 {
    // SAFETY: glibc is about to use the object, or the thread holds it.
    unsafe { (address as *const AtomicU32).add(index).as_ref().unwrap_unchecked() }.load(Relaxed)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LockKind {
    Mutex,
    Read,
    /// Also a read-write lock that is being unlocked, however it is held.
    Write,
    Spin,
}

#[derive(Clone, Copy)]
pub struct Lock {
    pub kind: LockKind,
    pub address: usize,
}

pub mod mutex {
    pub const STATE: usize = 0;
    pub const COUNT: usize = 1;
    pub const OWNER: usize = 2;
    pub const FLAGS: usize = 4;

    pub const TYPE: u32 = 3;
    pub const RECURSIVE: u32 = 1;
    pub const ADAPTIVE: u32 = 3;
    /// Robust or priority-inheriting: the state is the owner's tid, under the kernel's flags.
    pub const KERNEL_OWNED: u32 = 16 | 32;
    /// Priority-protected: the ceiling lies above the state.
    pub const CEILING: u32 = 64;
    pub const SHARED: u32 = 128;
    pub const UNSAFE_TO_TRY: u32 = KERNEL_OWNED | CEILING;

    /// In the state of one that is not kernel-owned.
    pub const WANTED: u32 = 2;
}

pub mod rwlock {
    pub const STATE: usize = 0;
    pub const PHASE_FUTEX: usize = 2;
    pub const WRITERS_FUTEX: usize = 3;
    pub const WRITER: usize = 6;
    pub const SHARED: usize = 7;

    pub const WRITE_PHASE: u32 = 1;
    pub const WRITE_LOCKED: u32 = 2;
    pub const FUTEX_USED: u32 = 2;
}

impl Lock {
    #[inline(always)]
    fn word(self, index: usize) -> u32 {
        word(self.address, index)
    }

    /// Whether trying it first changes nothing. A failed try can leave a robust mutex locked.
    #[inline(always)]
    pub fn is_safe_to_try(self) -> bool {
        self.kind != LockKind::Mutex || self.word(mutex::FLAGS) & mutex::UNSAFE_TO_TRY == 0
    }

    /// Whether thread `tid` would get it at once.
    pub fn looks_free(self, tid: u32) -> bool {
        match self.kind {
            kind if old::rwlock::applies(kind) => old::rwlock::looks_free(self.address, kind),
            LockKind::Mutex => {
                let flags = self.word(mutex::FLAGS);
                let taken = if flags & mutex::KERNEL_OWNED != 0 { TID_BITS } else { 3 };
                self.word(mutex::STATE) & taken == 0
                    || (flags & mutex::TYPE == mutex::RECURSIVE && self.owner() == Some(tid))
            }
            LockKind::Read => self.word(rwlock::STATE) & rwlock::WRITE_LOCKED == 0,
            LockKind::Write => self.word(rwlock::STATE) & !rwlock::WRITE_PHASE == 0,
            LockKind::Spin => self.word(0) == SPIN_LOCK_FREE,
        }
    }

    /// A spin lock does not say.
    #[inline(always)]
    pub fn may_be_shared(self) -> bool {
        match self.kind {
            LockKind::Mutex => self.word(mutex::FLAGS) & mutex::SHARED != 0,
            LockKind::Read | LockKind::Write => self.word(rwlock::SHARED) != 0,
            LockKind::Spin => true,
        }
    }

    /// Whether glibc has marked it as wanted. The mark can outlast the last waiter by one hold.
    #[inline(always)]
    pub fn is_wanted(self) -> bool {
        match self.kind {
            kind if old::rwlock::applies(kind) => old::rwlock::is_wanted(self.address),
            LockKind::Mutex if self.word(mutex::FLAGS) & mutex::KERNEL_OWNED != 0 => {
                self.word(mutex::STATE) & libc::FUTEX_WAITERS != 0
            }
            LockKind::Mutex => self.word(mutex::STATE) & mutex::WANTED != 0,
            LockKind::Read | LockKind::Write => {
                (self.word(rwlock::PHASE_FUTEX) | self.word(rwlock::WRITERS_FUTEX)) & rwlock::FUTEX_USED != 0
            }
            LockKind::Spin => (self.word(0) as i32) < 0,
        }
    }

    /// Readers and the holders of spin locks leave no tid.
    pub fn owner(self) -> Option<u32> {
        let tid = match self.kind {
            LockKind::Mutex if self.word(mutex::FLAGS) & mutex::KERNEL_OWNED != 0 => {
                self.word(mutex::STATE) & TID_BITS
            }
            LockKind::Mutex => self.word(mutex::OWNER),
            LockKind::Read | LockKind::Write => self.word(rwlock::WRITER),
            LockKind::Spin => 0,
        };
        (1..=TID_BITS).contains(&tid).then_some(tid)
    }

    /// Whether an unlock by thread `tid` would leave it held, or be refused.
    pub fn outlasts_unlock(self, tid: u32) -> bool {
        if self.kind != LockKind::Mutex {
            return false;
        }
        let flags = self.word(mutex::FLAGS);
        let checks_owner =
            flags & mutex::KERNEL_OWNED != 0 || !matches!(flags & mutex::TYPE, 0 | mutex::ADAPTIVE);
        (checks_owner && self.owner() != Some(tid))
            || (flags & mutex::TYPE == mutex::RECURSIVE && self.word(mutex::COUNT) > 1)
    }
}

pub struct Semaphore(pub usize);

impl Semaphore {
    pub fn is_positive(&self) -> bool {
        word(self.0, 0) != 0
    }

    pub fn has_waiters(&self) -> bool {
        word(self.0, 1) != 0
    }

    pub fn is_shared(&self) -> bool {
        word(self.0, 2) != 0
    }
}

pub struct Barrier(pub usize);

impl Barrier {
    /// The number of times that it has opened: the threads let through, over those that it needs.
    pub fn round(&self) -> Option<u32> {
        if old::barrier::applies() {
            return Some(old::barrier::round(self.0));
        }
        word(self.0, 1).checked_div(word(self.0, 2))
    }

    pub fn is_shared(&self) -> bool {
        if old::barrier::applies() { old::barrier::is_shared(self.0) } else { word(self.0, 3) != 0 }
    }
}

/// One of the current ABI.
pub struct Condition(pub usize);

impl Condition {
    pub const SHARED: u32 = 1;
    pub const ONE_WAITER: u32 = 8;

    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.waiters_and_flags() & Self::SHARED != 0
    }

    pub fn has_waiters(&self) -> bool {
        self.waiters_and_flags() >= Self::ONE_WAITER
    }

    #[inline(always)]
    fn waiters_and_flags(&self) -> u32 {
        static INDEX_PLUS_ONE: AtomicUsize = AtomicUsize::new(0);
        const NOWHERE: usize = usize::MAX;
        if INDEX_PLUS_ONE.load(Relaxed) == 0 {
            INDEX_PLUS_ONE.store(Self::find_flags().map_or(NOWHERE, |index| index + 1), Relaxed);
        }
        match INDEX_PLUS_ONE.load(Relaxed) {
            NOWHERE if old::condition::applies() => old::condition::waiters_and_flags(self.0),
            NOWHERE => 0,
            found => word(self.0, found - 1),
        }
    }

    /// The word has moved between releases, so glibc is asked to make a shared condition.
    #[cold]
    fn find_flags() -> Option<usize> {
        type Words = [u32; size_of::<libc::pthread_cond_t>() / 4];
        type Init = unsafe extern "C" fn(*mut libc::pthread_cond_t, *const libc::pthread_condattr_t) -> i32;
        // Not through the dynamic linker, which would give a sanitizer's wrapper.
        let init = glibc_function(b"pthread_cond_init")?;
        let mut condition = libc::PTHREAD_COND_INITIALIZER;
        // SAFETY: that is its type, zeros are the default attributes, and a condition is plain words.
        let words: Words = unsafe {
            let mut attributes = core::mem::zeroed();
            libc::pthread_condattr_setpshared(&mut attributes, libc::PTHREAD_PROCESS_SHARED);
            core::mem::transmute::<usize, Init>(init)(&mut condition, &attributes);
            core::mem::transmute(condition)
        };
        words.iter().position(|word| *word == Self::SHARED)
    }
}

//! The locks that each thread holds, and where it took them.
//!
//! Only its own thread writes a ledger. A waiter reads the holder's, which is why ledgers lie here
//! and not in thread-local storage: that may be unmapped at any moment.

use super::glibc::{Lock, LockKind};
use crate::hooks::waits::Call;
use crate::hooks::{Hook, Shape};
use crate::{arch, image};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, compiler_fence};
use wakeline_spool::Ticks;

const LEDGERS: usize = 1024;
pub const ENTRIES: usize = 8;
/// Reading the clock costs more than a lock does. So a thread reads it only for its first locks, and
/// for a few more after each wait or contended hold, which has cost more than that.
const FIRST_STAMPS: u32 = 256;
const STAMPS_AFTER_WAIT: u32 = 16;

// SAFETY: it is all atomic integers and pointers.
static POOL: [Ledger; LEDGERS] = unsafe { core::mem::zeroed() };
/// The thread of each ledger, or zero.
static TIDS: [AtomicU32; LEDGERS] = [const { AtomicU32::new(0) }; LEDGERS];
/// No ledger past these has been used. So it is one until the process has a second thread.
pub static USED: AtomicUsize = AtomicUsize::new(0);

/// A stack, with the latest on top.
#[repr(C, align(64))]
pub struct Ledger {
    pub(super) entries: [Entry; ENTRIES],
    pub(super) depth: AtomicUsize,
    pub(super) stamps_left: AtomicU32,
}

pub struct Entry {
    pub(super) address: AtomicUsize,
    pub(super) hook: AtomicPtr<Hook>,
    pub(super) caller: AtomicUsize,
    /// Zero if the clock was not read.
    pub(super) since: AtomicU64,
}

/// The calling thread's, unless it is not recorded or they have run out.
#[inline(always)]
pub fn own() -> Option<&'static Ledger> {
    // SAFETY: zeros are a valid `Thread`.
    unsafe { &*arch::thread_storage() }.waits.ledger.get()
}

/// The threads that have a ledger.
pub fn all() -> impl Iterator<Item = (u32, &'static Ledger)> {
    let tids = TIDS.iter().take(USED.load(Relaxed)).map(|tid| tid.load(Relaxed));
    tids.zip(&POOL).filter(|(tid, _)| *tid != 0)
}

pub fn forget_all() {
    TIDS.iter().take(USED.swap(0, Relaxed)).for_each(|tid| tid.store(0, Relaxed));
}

impl Ledger {
    pub fn claim(tid: u32) -> Option<&'static Self> {
        let take = |slot: &AtomicU32| {
            slot.load(Relaxed) == 0 && slot.compare_exchange(0, tid, Relaxed, Relaxed).is_ok()
        };
        let index = TIDS.iter().position(take)?;
        USED.fetch_max(index + 1, Relaxed);
        let ledger = POOL.get(index)?;
        ledger.depth.store(0, Relaxed);
        ledger.stamps_left.store(FIRST_STAMPS, Relaxed);
        Some(ledger)
    }

    pub fn give_back(&self) {
        self.depth.store(0, Relaxed);
        let index = (self as *const Self as usize - POOL.as_ptr() as usize) / size_of::<Self>();
        TIDS.get(index).inspect(|tid| tid.store(0, Relaxed));
    }

    #[inline(always)]
    pub fn entries(&self) -> &[Entry] {
        &self.entries[..self.depth.load(Relaxed).min(ENTRIES)]
    }

    pub fn find(&self, address: usize) -> Option<&Entry> {
        self.entries().iter().rfind(|entry| entry.address.load(Relaxed) == address)
    }

    /// A full ledger drops its oldest entry.
    pub fn push(&self, address: usize, hook: &'static Hook, caller: usize) {
        if self.depth.load(Relaxed) >= ENTRIES {
            self.remove(0);
        }
        let depth = self.depth.load(Relaxed) % ENTRIES;
        // First, so that a signal handler which takes a lock uses the next entry.
        self.depth.store(depth + 1, Relaxed);
        compiler_fence(SeqCst);
        let entry = &self.entries[depth];
        entry.set(address, (hook as *const Hook).cast_mut(), caller, 0);
        if let Some(left) = self.stamps_left.load(Relaxed).checked_sub(1) {
            self.stamps_left.store(left, Relaxed);
            // SAFETY: only an attached image hands out ledgers.
            entry.set_since(Some(unsafe { image::spool() }.now()));
        }
    }

    pub fn earn_stamps(&self) {
        self.stamps_left.store(self.stamps_left.load(Relaxed).max(STAMPS_AFTER_WAIT), Relaxed);
    }

    pub fn pop(&self, address: usize) {
        if let Some(index) = self.entries().iter().rposition(|entry| entry.address.load(Relaxed) == address) {
            self.remove(index);
        }
    }

    #[inline(never)]
    fn remove(&self, index: usize) {
        let entries = self.entries();
        for (entry, Entry { address, hook, caller, since }) in
            entries.iter().zip(entries.iter().skip(1)).skip(index)
        {
            entry.set(address.load(Relaxed), hook.load(Relaxed), caller.load(Relaxed), since.load(Relaxed));
        }
        self.depth.store(entries.len().saturating_sub(1), Relaxed);
    }
}

impl Entry {
    #[inline(always)]
    fn set(&self, address: usize, hook: *mut Hook, caller: usize, since: u64) {
        self.address.store(address, Relaxed);
        self.hook.store(hook, Relaxed);
        self.caller.store(caller, Relaxed);
        self.since.store(since, Relaxed);
    }

    pub fn lock(&self) -> Lock {
        let kind = match self.site().map(|(hook, _)| hook.shape) {
            Some(Shape::Wait(Call::Lock(kind, _) | Call::TryLock(kind))) => kind,
            _ => LockKind::Spin,
        };
        Lock { kind, address: self.address.load(Relaxed) }
    }

    /// The function that took the lock, and its caller.
    pub fn site(&self) -> Option<(&'static Hook, usize)> {
        // SAFETY: it is null or one of the table's.
        unsafe { self.hook.load(Relaxed).as_ref() }.map(|hook| (hook, self.caller.load(Relaxed)))
    }

    pub fn since(&self) -> Option<Ticks> {
        Some(self.since.load(Relaxed)).filter(|since| *since != 0).map(Ticks)
    }

    pub fn set_since(&self, since: Option<Ticks>) {
        self.since.store(since.map_or(0, |since| since.0), Relaxed);
    }
}

//! The locks that each thread holds, and where it took them.
//!
//! Only its own thread writes a ledger. A waiter reads the holder's, which is why ledgers lie here
//! and not in thread-local storage: that may be unmapped at any moment.

use super::glibc::{Lock, LockKind};
use crate::hooks::waits::Call;
use crate::hooks::{Hook, Shape};
use crate::thread::Thread;
use crate::{arch, image};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, compiler_fence};
use wakeline_spool::Ticks;

const LEDGERS: usize = 1024;
const ENTRIES: usize = 8;
/// Reading the clock costs more than a lock does. So a thread reads it only for its first locks, and
/// for a few more after each wait or contended hold, which has cost more than that.
const FIRST_STAMPS: u32 = 256;
const STAMPS_AFTER_WAIT: u32 = 16;

// SAFETY: it is all atomic integers and pointers.
static POOL: [Ledger; LEDGERS] = unsafe { core::mem::zeroed() };
/// The thread of each ledger, or zero.
static TIDS: [AtomicU32; LEDGERS] = [const { AtomicU32::new(0) }; LEDGERS];
/// No ledger past these has been used.
static USED: AtomicUsize = AtomicUsize::new(0);

/// A stack, with the latest on top.
#[repr(align(64))]
pub struct Ledger {
    depth: AtomicUsize,
    stamps_left: AtomicU32,
    entries: [Entry; ENTRIES],
}

pub struct Entry {
    address: AtomicUsize,
    hook: AtomicPtr<Hook>,
    caller: AtomicUsize,
    /// Zero if the clock was not read.
    since: AtomicU64,
}

/// The calling thread's, unless it is not recorded or they have run out.
#[inline(always)]
pub fn own() -> Option<&'static Ledger> {
    let address = arch::thread_word::<{ core::mem::offset_of!(Thread, waits.ledger) }>();
    // SAFETY: that word is an optional reference to a ledger.
    unsafe { (address as *const Ledger).as_ref() }
}

/// Whether the process has never had a second thread.
#[inline(always)]
pub fn is_alone() -> bool {
    USED.load(Relaxed) <= 1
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
        let entry = self.push_at(self.depth.load(Relaxed) % ENTRIES, address, hook, caller);
        if let Some(left) = self.stamps_left.load(Relaxed).checked_sub(1) {
            self.stamps_left.store(left, Relaxed);
            // SAFETY: only an attached image hands out ledgers.
            entry.set_since(Some(unsafe { image::spool() }.now()));
        }
    }

    /// Declines if the ledger is full, or the time is to be noted.
    #[inline(always)]
    pub fn push_plainly(&self, address: usize, hook: &'static Hook, caller: usize) -> bool {
        let depth = self.depth.load(Relaxed);
        let is_plain = depth < ENTRIES && self.stamps_left.load(Relaxed) == 0;
        if is_plain {
            self.push_at(depth, address, hook, caller);
        }
        is_plain
    }

    #[inline(always)]
    fn push_at(&self, depth: usize, address: usize, hook: &'static Hook, caller: usize) -> &Entry {
        // First, so that a signal handler which takes a lock uses the next entry.
        self.depth.store(depth + 1, Relaxed);
        compiler_fence(SeqCst);
        let entry = &self.entries[depth];
        entry.set(address, (hook as *const Hook).cast_mut(), caller, 0);
        entry
    }

    pub fn earn_stamps(&self) {
        self.stamps_left.store(self.stamps_left.load(Relaxed).max(STAMPS_AFTER_WAIT), Relaxed);
    }

    /// Declines unless it is the latest.
    #[inline(always)]
    pub fn pop_latest(&self, address: usize) -> bool {
        let top = self.depth.load(Relaxed).wrapping_sub(1);
        let is_latest = self.entries.get(top).is_some_and(|entry| entry.address.load(Relaxed) == address);
        if is_latest {
            self.depth.store(top, Relaxed);
        }
        is_latest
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

//! What is known of each of the process's communicators. NCCL is never asked.

use crate::memory::Reader;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

/// One past this many at once has no identity.
const CAPACITY: usize = 4096;

const FREE: usize = 0;
const TAKEN: usize = 1;
/// Set in the address at which NCCL is yet to store a handle. Both kinds of address are even.
const AWAITED: usize = 1;

pub struct Communicator {
    /// NCCL's handle, or one of the above.
    key: AtomicUsize,
    identity: AtomicU64,
    pub collectives: Count,
    pub splits: Count,
    /// Apart from splits, since not every member takes part.
    pub shrinks: Count,
}

/// Counts calls that every member makes in the same order.
pub struct Count(AtomicU64);

impl Count {
    pub fn next(&self) -> u64 {
        self.0.fetch_add(1, Relaxed)
    }
}

// SAFETY: zeros are valid atomics, and a free entry.
static TABLE: [Communicator; CAPACITY] = unsafe { core::mem::zeroed() };
static EVER_USED: AtomicUsize = AtomicUsize::new(0);

fn used() -> impl Iterator<Item = &'static Communicator> {
    TABLE.iter().take(EVER_USED.load(Acquire))
}

fn with_handle(handle: usize) -> Option<&'static Communicator> {
    is_handle(handle).then(|| used().find(|entry| entry.key.load(Acquire) == handle))?
}

fn is_handle(key: usize) -> bool {
    key != FREE && key & AWAITED == 0
}

impl Communicator {
    pub fn find(handle: usize) -> Option<&'static Self> {
        with_handle(handle).or_else(|| {
            collect_awaited();
            with_handle(handle)
        })
    }

    /// Notes one whose handle NCCL has stored at `place`, or will store there in place of a null.
    pub fn add(place: usize, identity: u64) {
        let Some(handle) = Reader::default().value::<usize>(place) else { return };
        // Its destruction went unseen.
        with_handle(handle).inspect(|stale| stale.remove());
        let take = |entry: &Self| entry.key.compare_exchange(FREE, TAKEN, Acquire, Relaxed).is_ok();
        let Some(index) = TABLE.iter().position(take) else { return };
        let entry = &TABLE[index];
        entry.identity.store(identity, Relaxed);
        for count in [&entry.collectives, &entry.splits, &entry.shrinks] {
            count.0.store(0, Relaxed);
        }
        entry.key.store(if handle == 0 { place | AWAITED } else { handle }, Release);
        EVER_USED.fetch_max(index + 1, Release);
    }

    pub fn remove(&self) {
        self.key.store(FREE, Release);
    }

    /// The same in all of its members.
    pub fn identity(&self) -> u64 {
        self.identity.load(Relaxed)
    }
}

/// Reads the handles that NCCL has stored since their calls returned, as it does for a split that is in
/// a group or does not block.
pub fn collect_awaited() {
    for entry in used() {
        let key = entry.key.load(Acquire);
        if key != TAKEN
            && key & AWAITED != 0
            && let Some(handle) = Reader::default().value::<usize>(key & !AWAITED)
            && is_handle(handle)
            && with_handle(handle).is_none()
        {
            let _ = entry.key.compare_exchange(key, handle, Release, Relaxed);
        }
    }
}

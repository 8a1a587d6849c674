//! Which locks and conditions this process's threads are waiting for.
//!
//! A waiter that has been woken counts until it runs again, and a busy thread may unlock or signal
//! many thousand times meanwhile. So each waiter brings one ticket, which buys one row.

use crate::hash::mix;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};
use wakeline_spool::Ticks;

/// From 0.05 to 0.3 ms, by the clock. What lasts this long is worth a row without a ticket.
pub const LONG: u64 = 1 << 18;

const BUCKETS: usize = 1024;
/// The last of a bucket's queues takes all that find the others in use, whatever their address.
const QUEUES: usize = 4;
const ANY_TAG: u32 = u32::MAX;

pub const BUCKET_SHIFT: u32 = u64::BITS - BUCKETS.ilog2();

const _: () = assert!(QUEUES == 4 && size_of::<Queue>() == 16, "`uncontended` reads the table too");

#[repr(C, align(64))]
pub struct Bucket([Queue; QUEUES]);

// SAFETY: it is all atomic integers.
pub static TABLE: [Bucket; BUCKETS] = unsafe { core::mem::zeroed() };
static IS_USED: AtomicBool = AtomicBool::new(false);

/// The waiters for one address.
#[repr(C)]
pub struct Queue {
    /// A packed `State`. Zero if there are none.
    state: AtomicU64,
    /// When the first of them came, or when it was last signalled or let go.
    since: AtomicU64,
}

#[derive(Clone, Copy)]
struct State {
    tag: u32,
    waiters: u16,
    tickets: u16,
}

impl State {
    fn unpack(word: u64) -> Self {
        Self { tag: (word >> 32) as u32, waiters: (word >> 16) as u16, tickets: word as u16 }
    }

    fn pack(self) -> u64 {
        let Self { tag, waiters, tickets } = self;
        if waiters == 0 {
            0
        } else {
            u64::from(tag) << 32 | u64::from(waiters) << 16 | u64::from(tickets.min(waiters))
        }
    }
}

/// The bucket of an address, and its tag there, which is never zero.
#[inline(always)]
fn place_of(address: usize) -> (&'static [Queue; QUEUES], u32) {
    let hash = mix(address as u64);
    (&TABLE[(hash >> BUCKET_SHIFT) as usize].0, (hash >> 22) as u32 | 1)
}

/// Whether there may be waiters, and tickets. Both are false for almost every address that has none.
#[inline(always)]
pub fn glance_at(address: usize) -> (bool, bool) {
    let any = place_of(address).0.iter().fold(0, |any, queue| any | queue.state.load(Relaxed));
    (any != 0, State::unpack(any).tickets != 0)
}

pub fn of(address: usize) -> Option<&'static Queue> {
    let (queues, tag) = place_of(address);
    queues.iter().find(|queue| [tag, ANY_TAG].contains(&State::unpack(queue.state.load(Relaxed)).tag))
}

pub fn join(address: usize, now: Ticks) -> &'static Queue {
    if !IS_USED.load(Relaxed) {
        IS_USED.store(true, Relaxed);
    }
    let ([own @ .., last], tag) = place_of(address);
    let joined = [false, true]
        .into_iter()
        .find_map(|may_start| own.iter().find(|queue| queue.admit(tag, may_start, now)));
    joined.unwrap_or_else(|| {
        last.admit(ANY_TAG, true, now);
        last
    })
}

pub fn forget_all() {
    if IS_USED.swap(false, Relaxed) {
        let queues = TABLE.iter().flat_map(|bucket| &bucket.0);
        // Looking first keeps the pages shared with the parent.
        queues.filter(|queue| queue.state.load(Relaxed) != 0).for_each(|queue| queue.state.store(0, Relaxed));
    }
}

impl Queue {
    /// Gives the state before, unless `change` has declined.
    fn update(&self, change: impl Fn(State) -> Option<State>) -> Option<State> {
        let change = |word| change(State::unpack(word)).map(State::pack);
        self.state.fetch_update(Relaxed, Relaxed, change).ok().map(State::unpack)
    }

    fn admit(&self, tag: u32, may_start: bool, now: Ticks) -> bool {
        let before = self.update(|state| {
            let is_first = may_start && state.waiters == 0;
            if is_first {
                self.restart(now);
            }
            let (waiters, tickets) = (state.waiters.saturating_add(1), state.tickets.saturating_add(1));
            (is_first || state.tag == tag).then_some(State { tag, waiters, tickets })
        });
        before.is_some()
    }

    /// False for a queue that takes the waiters for any address.
    pub fn is_exactly_for(&self, address: usize) -> bool {
        State::unpack(self.state.load(Relaxed)).tag == place_of(address).1
    }

    pub fn leave(&self) {
        self.update(|state| Some(State { waiters: state.waiters.checked_sub(1)?, ..state }));
    }

    /// Takes one or `all`, if there are any.
    pub fn take_tickets(&self, all: bool) -> bool {
        let left = |state: State| state.tickets.checked_sub(1).map(|left| if all { 0 } else { left });
        self.update(|state| Some(State { tickets: left(state)?, ..state })).is_some()
    }

    pub fn since(&self) -> Ticks {
        Ticks(self.since.load(Relaxed))
    }

    pub fn restart(&self, now: Ticks) {
        self.since.store(now.0, Relaxed);
    }
}

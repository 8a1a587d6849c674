//! Which descriptor an epoll event is about. The kernel hands back only the program's own word of
//! data, so we keep what was registered with each word.

use crate::hash::{mix, slot_of};
use crate::hooks::{Frame, Then};
use crate::memory::Reader;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

const BUCKETS: usize = 1024;
const FD_BITS: u32 = 20;
const FD_MASK: u64 = (1 << FD_BITS) - 1;

/// From the top of each entry: a tag for the data, the epoll descriptor, and the one that it watches.
static TABLE: [[AtomicU64; 8]; BUCKETS] = [const { [const { AtomicU64::new(0) }; 8] }; BUCKETS];

/// The bucket of `data`, and an entry for it that lacks only the watched descriptor.
fn place_of(epoll: i32, data: u64) -> (&'static [AtomicU64; 8], u64) {
    let hash = mix(data);
    let tag = (hash << BUCKETS.ilog2() | 1 << 63) >> (2 * FD_BITS);
    (&TABLE[slot_of(hash, BUCKETS)], (tag << FD_BITS | epoll as u64 & FD_MASK) << FD_BITS)
}

/// Before the call: once it is made, another thread's wait may end.
pub fn note_control(frame: &Frame) -> Then {
    let fd = frame.int(2) as u64;
    if frame.int(1) != libc::EPOLL_CTL_DEL
        && fd <= FD_MASK
        && let Some(event) = Reader::default().value::<libc::epoll_event>(frame.argument(3))
    {
        let (bucket, head) = place_of(frame.int(0), event.u64);
        // High numbers are the likeliest to have been closed since.
        let unwanted = |slot: &&AtomicU64| {
            let entry = slot.load(Relaxed);
            (entry & !FD_MASK == head, entry == 0, entry & FD_MASK)
        };
        bucket.iter().max_by_key(unwanted).inspect(|slot| slot.store(head | fd, Relaxed));
    }
    Then::Jump
}

pub fn descriptor_of(epoll: i32, data: u64) -> Option<i32> {
    let (bucket, head) = place_of(epoll, data);
    let entries = bucket.each_ref().map(|slot| slot.load(Relaxed));
    // It may have been registered through a duplicate of the epoll descriptor, as tokio does.
    let mut alike = entries.iter().filter(|entry| (*entry ^ head) >> (2 * FD_BITS) == 0);
    let exact = alike.clone().find(|entry| *entry & !FD_MASK == head);
    exact.or_else(|| alike.next().filter(|_| alike.next().is_none())).map(|entry| (entry & FD_MASK) as i32)
}

//! What has been found out about ranges of addresses, for any thread to read without a lock.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicUsize, fence};

const ENTRIES: usize = 128;

/// Keeps `WORDS` for each of the latest ranges.
pub struct RangeCache<const WORDS: usize> {
    entries: [Entry<WORDS>; ENTRIES],
    made: AtomicUsize,
}

struct Entry<const WORDS: usize> {
    /// The generation, above a number that no other entry has had. Zero while it is written.
    stamp: AtomicUsize,
    start: AtomicUsize,
    end: AtomicUsize,
    words: [AtomicUsize; WORDS],
}

impl<const WORDS: usize> RangeCache<WORDS> {
    pub const fn new() -> Self {
        // SAFETY: it is all atomic integers.
        unsafe { core::mem::zeroed() }
    }

    fn used(&self) -> impl Iterator<Item = &Entry<WORDS>> {
        self.entries.iter().take(self.made.load(Relaxed))
    }

    /// Only entries of this `generation` count. It is never zero.
    pub fn find(&self, address: usize, generation: usize) -> Option<[usize; WORDS]> {
        self.used().find_map(|entry| {
            let stamp = entry.stamp.load(Acquire);
            let range = entry.start.load(Relaxed)..entry.end.load(Relaxed);
            let words = entry.words.each_ref().map(|word| word.load(Relaxed));
            fence(Acquire);
            (range.contains(&address) && stamp >> 32 == generation && entry.stamp.load(Relaxed) == stamp)
                .then_some(words)
        })
    }

    pub fn insert(&self, range: Range<usize>, generation: usize, words: [usize; WORDS]) {
        let number = self.made.fetch_add(1, Relaxed);
        let entry = &self.entries[number % ENTRIES];
        entry.stamp.store(0, Relaxed);
        fence(Release);
        entry.start.store(range.start, Relaxed);
        entry.end.store(range.end, Relaxed);
        entry.words.iter().zip(words).for_each(|(word, value)| word.store(value, Relaxed));
        entry.stamp.store(generation << 32 | number as u32 as usize, Release);
    }

    /// Drops the entries that overlap `range`.
    pub fn forget(&self, range: Range<usize>) {
        for entry in self.used() {
            if entry.start.load(Relaxed) < range.end && range.start < entry.end.load(Relaxed) {
                entry.stamp.store(0, Relaxed);
            }
        }
    }
}

//! The gate's last moves, for the sampler, which only looks at the gate some time after a sample.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

const ENTRIES: usize = 448;

#[repr(C)]
pub struct Journal {
    count: AtomicU64,
    /// The monotonic time, doubled, plus one if the gate was then open.
    entries: [AtomicU64; ENTRIES],
}

impl Default for Journal {
    fn default() -> Self {
        Self { count: AtomicU64::new(0), entries: [const { AtomicU64::new(0) }; ENTRIES] }
    }
}

impl Journal {
    pub fn note(&self, time: u64, is_open: bool) {
        self.entries[self.count.fetch_add(1, Relaxed) as usize % ENTRIES]
            .store(time << 1 | u64::from(is_open), Relaxed);
    }

    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// The moves after the first `skipped`, as far as they are still here. One that is being noted
    /// shows as an older one.
    pub fn moves(&self, skipped: u64) -> impl Iterator<Item = (u64, bool)> {
        let numbers = skipped.max(self.count().saturating_sub(ENTRIES as u64))..self.count();
        numbers
            .map(|number| self.entries[number as usize % ENTRIES].load(Relaxed))
            .map(|entry| (entry >> 1, entry & 1 == 1))
    }
}

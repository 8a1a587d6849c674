//! A list that one thread adds to, and that any may read without a lock.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub struct Shelf<T, const ROOM: usize> {
    items: UnsafeCell<MaybeUninit<[T; ROOM]>>,
    added: AtomicUsize,
    shown: AtomicUsize,
}

// SAFETY: an item is written before it is shown, and never after.
unsafe impl<T, const ROOM: usize> Sync for Shelf<T, ROOM> {}

impl<T, const ROOM: usize> Shelf<T, ROOM> {
    pub const fn new() -> Self {
        let items = UnsafeCell::new(MaybeUninit::uninit());
        Self { items, added: AtomicUsize::new(0), shown: AtomicUsize::new(0) }
    }

    /// False if it is full.
    ///
    /// # Safety
    /// No other thread adds or settles meanwhile.
    pub unsafe fn add(&self, item: T) -> bool {
        let place = self.added.load(Relaxed);
        if place < ROOM {
            // SAFETY: the place is within the array, and not shown yet.
            unsafe { self.items.get().cast::<T>().add(place).write(item) };
            self.added.store(place + 1, Relaxed);
        }
        place < ROOM
    }

    /// Shows the items that were added since the last time, or drops them.
    pub fn settle(&self, keeps: bool) {
        match keeps {
            true => self.shown.store(self.added.load(Relaxed), Release),
            false => self.added.store(self.shown.load(Relaxed), Relaxed),
        }
    }

    pub fn shown(&self) -> &[T] {
        // SAFETY: that many have been written.
        unsafe { core::slice::from_raw_parts(self.items.get().cast(), self.shown.load(Acquire)) }
    }
}

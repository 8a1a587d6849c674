//! A map without heap or locks. A key has one bucket at each level, and a level is mapped when a
//! bucket of the one before overflows. Values never move.

use crate::hash::{mix, slot_of};
use crate::sys;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use core::{marker::PhantomData, slice};

/// Keys of one cache line.
const BUCKET: usize = 8;
/// How many values each level has.
const LEVELS: [usize; 4] = [1 << 9, 1 << 13, 1 << 17, 1 << 20];

const FREE: u64 = 0;
/// In use, but not to be found.
const HIDDEN: u64 = 1;

/// Below `MPI_THREAD_MULTIPLE`, one thread at a time is in MPI, and plain stores are enough.
pub static IS_THREADED: AtomicBool = AtomicBool::new(true);

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub const fn new(value: u64) -> Self {
        Self(AtomicU64::new(value))
    }

    #[inline(always)]
    pub fn get(&self) -> i64 {
        self.0.load(Relaxed) as i64
    }

    /// Gives what it was before.
    #[inline(always)]
    pub fn add(&self, change: i64) -> i64 {
        if IS_THREADED.load(Relaxed) {
            return self.0.fetch_add(change as u64, AcqRel) as i64;
        }
        let before = self.get();
        self.0.store(before.wrapping_add(change) as u64, Relaxed);
        before
    }
}

/// Keys are above [`HIDDEN`], as handles are.
pub struct Map<T> {
    levels: [AtomicUsize; LEVELS.len()],
    values: PhantomData<fn() -> T>,
}

pub struct Entry<T> {
    key: &'static AtomicU64,
    value: *mut T,
}

impl<T> Clone for Entry<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Entry<T> {}

impl<T> core::ops::Deref for Entry<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: an entry is handed out with its value set, and levels are never unmapped.
        unsafe { &*self.value }
    }
}

impl<T> Entry<T> {
    /// Keeps the value for those who hold the entry, and lets its key be used again.
    pub fn hide(self, key: u64) {
        let _ = self.key.compare_exchange(key, HIDDEN, Relaxed, Relaxed);
    }

    #[inline(always)]
    pub fn remove(self) {
        self.key.store(FREE, Release);
    }
}

impl<T> Map<T> {
    pub const fn new() -> Self {
        Self { levels: [const { AtomicUsize::new(0) }; LEVELS.len()], values: PhantomData }
    }

    #[inline(always)]
    fn entries(start: usize, size: usize, first: usize, count: usize) -> impl Iterator<Item = Entry<T>> {
        // SAFETY: a level is `size` keys and then as many values, and callers stay within it.
        let keys = unsafe { slice::from_raw_parts((start as *const AtomicU64).add(first), count) };
        let values = ((start + 8 * size) as *mut T).wrapping_add(first);
        keys.iter().enumerate().map(move |(index, key)| Entry { key, value: values.wrapping_add(index) })
    }

    #[inline(always)]
    fn bucket(start: usize, size: usize, key: u64) -> impl Iterator<Item = Entry<T>> {
        Self::entries(start, size, slot_of(mix(key), size) & !(BUCKET - 1), BUCKET)
    }

    #[inline(always)]
    fn mapped(&self) -> impl Iterator<Item = (usize, usize)> {
        self.levels.iter().map(|level| level.load(Acquire)).take_while(|start| *start != 0).zip(LEVELS)
    }

    #[inline(always)]
    pub fn find(&self, key: u64) -> Option<Entry<T>> {
        (key > HIDDEN).then_some(())?;
        for (start, size) in self.mapped() {
            if let Some(entry) = Self::bucket(start, size, key).find(|entry| entry.key.load(Acquire) == key) {
                return Some(entry);
            }
        }
        None
    }

    /// Those that can be found.
    pub fn all(&self) -> impl Iterator<Item = Entry<T>> {
        let entries = self.mapped().flat_map(|(start, size)| Self::entries(start, size, 0, size));
        entries.filter(|entry| entry.key.load(Acquire) > HIDDEN)
    }

    /// The first of the key's places that `take` agrees to.
    #[inline(always)]
    fn claim(&self, key: u64, take: impl Fn(&AtomicU64) -> bool) -> Option<Entry<T>> {
        for (level, size) in self.levels.iter().zip(LEVELS) {
            let start = match level.load(Acquire) {
                0 => Self::map_level(level, size)?,
                start => start,
            };
            if let Some(entry) = Self::bucket(start, size, key).find(|entry| take(entry.key)) {
                return Some(entry);
            }
        }
        None
    }

    #[cold]
    fn map_level(level: &AtomicUsize, size: usize) -> Option<usize> {
        let bytes = size * (8 + size_of::<T>());
        let start = sys::allocate(bytes)?;
        let Err(earlier) = level.compare_exchange(0, start, AcqRel, Acquire) else { return Some(start) };
        // SAFETY: nobody else has seen it.
        unsafe { sys::release(start, bytes) };
        Some(earlier)
    }

    /// Hides an earlier value of this key: MPI may have given the handle out again before the thread
    /// that completed it has removed it. `None` if there is no room.
    #[inline(always)]
    pub fn insert(&self, key: u64, value: T) -> Option<Entry<T>> {
        self.find(key).inspect(|earlier| earlier.hide(key));
        let is_threaded = IS_THREADED.load(Relaxed);
        let entry = self.claim(key, |place| {
            place.load(Relaxed) == FREE
                && (!is_threaded || place.compare_exchange(FREE, HIDDEN, Acquire, Relaxed).is_ok())
        })?;
        // SAFETY: the place has just become ours.
        unsafe { entry.value.write(value) };
        entry.key.store(key, Release);
        Some(entry)
    }
}

impl Map<Count> {
    /// Starts at zero. Nothing may ever be removed from such a map.
    #[inline(always)]
    pub fn count(&self, key: u64) -> Option<Entry<Count>> {
        let key = key | 1 << 63;
        self.claim(key, |place| match place.load(Relaxed) {
            FREE => {
                place.compare_exchange(FREE, key, Relaxed, Relaxed).err().is_none_or(|other| other == key)
            }
            other => other == key,
        })
    }
}

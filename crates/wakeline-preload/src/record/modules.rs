//! Which loaded object a return address lies in.

use crate::arch::PAGE;
use crate::elf::Object;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicUsize, fence};

/// Counts calls of `dlclose`, after which an address may mean something else.
static GENERATION: AtomicUsize = AtomicUsize::new(1);

static CACHE: [Entry; 128] =
    [const { Entry { stamp: AtomicUsize::new(0), words: [const { AtomicUsize::new(0) }; 3] } }; 128];
static ENTRIES_MADE: AtomicUsize = AtomicUsize::new(0);

struct Entry {
    /// The generation, above a number that no other entry has had. Zero while it is written.
    stamp: AtomicUsize,
    /// The range of addresses, and their object or zero.
    words: [AtomicUsize; 3],
}

pub fn forget_modules() {
    GENERATION.fetch_add(1, Relaxed);
}

#[inline(always)]
pub fn generation() -> usize {
    GENERATION.load(Relaxed)
}

/// `address` is in a function that is running, so its object cannot be unloaded meanwhile.
pub fn object_at(address: usize) -> Option<Object> {
    let generation = generation();
    for entry in CACHE.iter().take(ENTRIES_MADE.load(Relaxed)) {
        let stamp = entry.stamp.load(Acquire);
        let [start, end, object] = entry.words.each_ref().map(|word| word.load(Relaxed));
        fence(Acquire);
        if (start..end).contains(&address) && stamp >> 32 == generation && entry.stamp.load(Relaxed) == stamp
        {
            return Object::from_handle(object);
        }
    }
    let found = Object::containing(address);
    // Generated code belongs to no object. Remember that too, for its page.
    let page = address & !(PAGE - 1);
    let words = found
        .as_ref()
        .map_or([page, page + PAGE, 0], |(object, range)| [range.start, range.end, object.handle()]);
    let number = ENTRIES_MADE.fetch_add(1, Relaxed);
    let entry = &CACHE[number % CACHE.len()];
    entry.stamp.store(0, Relaxed);
    fence(Release);
    entry.words.iter().zip(words).for_each(|(word, value)| word.store(value, Relaxed));
    entry.stamp.store(generation << 32 | number as u32 as usize, Release);
    found.map(|(object, _)| object)
}

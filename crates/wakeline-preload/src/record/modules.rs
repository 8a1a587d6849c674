//! Which loaded object an address lies in.

use super::ranges::RangeCache;
use crate::arch::PAGE;
use crate::elf::Object;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// Counts calls of `dlclose`, after which an address may mean something else.
static GENERATION: AtomicUsize = AtomicUsize::new(1);

/// The object of each range, or zero.
static CACHE: RangeCache<1> = RangeCache::new();

pub fn forget_modules() {
    GENERATION.fetch_add(1, Relaxed);
}

#[inline(always)]
pub fn generation() -> usize {
    GENERATION.load(Relaxed)
}

/// `address` is in a function that is running or in data that is in use, so its object cannot be
/// unloaded meanwhile.
pub fn object_at(address: usize) -> Option<Object> {
    object_among(address, &[])
}

/// The same, but spares a system call if the object is one of those just found.
pub fn object_among(address: usize, found: &[Option<Object>]) -> Option<Object> {
    let generation = generation();
    if let Some([handle]) = CACHE.find(address, generation) {
        let known = found.iter().flatten().find(|object| object.handle() == handle);
        return known.copied().or_else(|| Object::from_handle(handle));
    }
    let found = Object::containing(address);
    // Generated code belongs to no object. Remember that too, for its page.
    let page = address & !(PAGE - 1);
    let (range, handle) =
        found.as_ref().map_or((page..page + PAGE, 0), |(object, range)| (range.clone(), object.handle()));
    CACHE.insert(range, generation, [handle]);
    found.map(|(object, _)| object)
}

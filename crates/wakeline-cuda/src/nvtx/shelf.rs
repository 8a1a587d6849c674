//! A hash table without locks, whose items stay in place for the life of the process.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{iter, ptr};

struct Node<T> {
    item: T,
    older: *mut Node<T>,
}

pub struct Shelf<T, const BUCKETS: usize>([AtomicPtr<Node<T>>; BUCKETS]);

impl<T: Sync + 'static, const BUCKETS: usize> Shelf<T, BUCKETS> {
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(ptr::null_mut()) }; BUCKETS])
    }

    /// The items that were added under `key`, among others, newest first.
    pub fn candidates(&self, key: impl Hash) -> impl Iterator<Item = &'static T> {
        Self::chain(self.bucket(key).load(Ordering::Acquire))
    }

    /// Threads that race to add the same item all get one copy.
    pub fn find_or_add(
        &self,
        key: impl Hash,
        is_it: impl Fn(&T) -> bool,
        make: impl Fn() -> T,
    ) -> &'static T {
        let bucket = self.bucket(key);
        loop {
            let older = bucket.load(Ordering::Acquire);
            if let Some(found) = Self::chain(older).find(|item| is_it(item)) {
                return found;
            }
            let node = Box::into_raw(Box::new(Node { item: make(), older }));
            // SAFETY: a published node is never freed or changed, and no other thread has seen the rest.
            unsafe {
                match bucket.compare_exchange(older, node, Ordering::AcqRel, Ordering::Relaxed) {
                    Ok(_) => return &(*node).item,
                    Err(_) => drop(Box::from_raw(node)),
                }
            }
        }
    }

    fn bucket(&self, key: impl Hash) -> &AtomicPtr<Node<T>> {
        &self.0[BuildHasherDefault::<DefaultHasher>::new().hash_one(key) as usize % BUCKETS]
    }

    fn chain(mut next: *mut Node<T>) -> impl Iterator<Item = &'static T> {
        iter::from_fn(move || {
            // SAFETY: a published node is never freed or changed.
            let node = unsafe { next.as_ref() }?;
            next = node.older;
            Some(&node.item)
        })
    }
}

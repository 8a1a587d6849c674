//! A thread's stack of what it has open, in memory that only threads that use it pay for.

use crate::sys;
use crate::thread::Thread;
use core::cell::Cell;

/// Zeros are an empty stack, and must be a valid `T`.
pub struct Stack<T, const CAPACITY: usize> {
    entries: Cell<*const [T; CAPACITY]>,
    pub depth: Cell<usize>,
}

impl<T, const CAPACITY: usize> Stack<T, CAPACITY> {
    /// All of its room. It never moves, so a signal handler may use it too.
    #[inline(always)]
    pub fn entries(&self, thread: &Thread) -> Option<&[T; CAPACITY]> {
        if self.entries.get().is_null() {
            self.allocate(thread);
        }
        // SAFETY: it is mapped until the thread ends.
        unsafe { self.entries.get().as_ref() }
    }

    #[cold]
    fn allocate(&self, thread: &Thread) {
        self.entries.set(sys::allocate(size_of::<[T; CAPACITY]>()).unwrap_or(0) as _);
        thread.watch_exit();
    }

    pub fn release(&self) {
        self.depth.set(0);
        let entries = self.entries.replace(core::ptr::null());
        if !entries.is_null() {
            // SAFETY: the thread is ending, and will not return into a hook that uses it.
            unsafe { sys::release(entries as usize, size_of::<[T; CAPACITY]>()) };
        }
    }
}

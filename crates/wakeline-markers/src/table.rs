//! The functions of Wakeline's preloaded library, found as `<wakeline.h>` finds them.

use std::ptr::{dangling_mut, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};

/// A text is a name, and optionally a NUL and a JSON object.
#[repr(C)]
pub struct Table {
    size: usize,
    _c_begin: usize,
    pub end: extern "C" fn(),
    _c_mark_and_counter: [usize; 2],
    pub step: extern "C" fn(),
    pub start: extern "C" fn(),
    pub stop: extern "C" fn(),
    begin: unsafe extern "C" fn(*const u8, usize),
    mark: unsafe extern "C" fn(*const u8, usize),
    counter: unsafe extern "C" fn(*const u8, usize, f64),
}

impl Table {
    #[inline]
    pub fn begin(&self, text: &str) {
        // SAFETY: it reads that many bytes, before it returns.
        unsafe { (self.begin)(text.as_ptr(), text.len()) }
    }

    #[inline]
    pub fn mark(&self, text: &str) {
        // SAFETY: as in `begin`.
        unsafe { (self.mark)(text.as_ptr(), text.len()) }
    }

    #[inline]
    pub fn counter(&self, text: &str, value: f64) {
        // SAFETY: as in `begin`.
        unsafe { (self.counter)(text.as_ptr(), text.len(), value) }
    }
}

#[inline]
pub fn name(text: &str) -> &str {
    text.split('\0').next().unwrap_or(text)
}

const UNASKED: *mut Table = dangling_mut();
static TABLE: AtomicPtr<Table> = AtomicPtr::new(UNASKED);

#[inline]
pub fn find() -> Option<&'static Table> {
    let known = TABLE.load(Ordering::Relaxed);
    // SAFETY: it is null, or a constant of a library that is never unloaded.
    unsafe { if known == UNASKED { ask() } else { known }.as_ref() }
}

#[cold]
fn ask() -> *mut Table {
    #[allow(unused_mut)]
    let mut found: *mut Table = null_mut();
    #[cfg(all(target_os = "linux", not(miri)))]
    // SAFETY: the kernel refuses descriptor -1. Wakeline stores a pointer to a table that starts with its size.
    unsafe {
        use std::ffi::c_int;
        unsafe extern "C" {
            fn fcntl(descriptor: c_int, command: c_int, ...) -> c_int;
        }
        fcntl(-1, 0x5741_4b45, &raw mut found);
        if !found.is_null() && (*found).size < size_of::<Table>() {
            found = null_mut();
        }
    }
    TABLE.store(found, Ordering::Relaxed);
    found
}

//! The allocator, locks and the loader may all change `errno`, which belongs to the program.

use std::ffi::c_int;

/// Puts the calling thread's `errno` back when dropped.
pub struct Preserved {
    place: *mut c_int,
    value: c_int,
}

impl Preserved {
    #[expect(clippy::new_without_default, reason = "it reads the thread's state")]
    pub fn new() -> Self {
        // SAFETY: glibc gives every thread a valid errno.
        unsafe {
            let place = libc::__errno_location();
            Self { place, value: *place }
        }
    }
}

impl Drop for Preserved {
    fn drop(&mut self) {
        // SAFETY: the pointer keeps this value on the thread that owns `place`.
        unsafe { *self.place = self.value };
    }
}

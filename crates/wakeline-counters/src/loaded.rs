//! Libraries that are used where they are installed, and never unloaded.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

pub struct Library(NonNull<c_void>);

impl Library {
    pub fn open(name: &CStr) -> Option<Self> {
        // SAFETY: the name ends in a NUL.
        NonNull::new(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL) }).map(Self)
    }

    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub unsafe fn function<F>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the handle stays open, and the caller vouches for the type.
        unsafe {
            NonNull::new(libc::dlsym(self.0.as_ptr(), name.as_ptr()))
                .map(|found| std::mem::transmute_copy(&found))
        }
    }
}

//! `getenv`, which some libraries get another answer from than the environment holds.

use crate::annotations::dftracer;
use crate::arch::Caller;
use crate::elf::NextFunction;
use crate::environment;
use crate::runtimes::kokkos;
use core::ffi::{CStr, c_char};
use core::mem::transmute;

static GETENV: NextFunction = NextFunction::new("getenv");

export_watched!(getenv, variable_read);

unsafe extern "C" fn variable_read(name: usize, _: usize, caller: Caller) -> usize {
    extern "C" fn our_library() -> *const u8 {
        environment::library().as_ptr()
    }
    extern "C" fn unset() -> usize {
        0
    }
    // SAFETY: `getenv` takes a C string.
    let (initial, name) = unsafe { (*(name as *const u8), || CStr::from_ptr(name as _)) };
    match initial {
        b'K' if kokkos::asks_for_tool(name(), caller) => our_library as *const () as usize,
        b'D' if dftracer::must_not_see(name(), caller) => unset as *const () as usize,
        _ => GETENV.address(),
    }
}

/// What the environment really holds. It lasts until the program changes that variable.
pub fn value<'a>(name: &CStr) -> Option<&'a CStr> {
    // SAFETY: that is the type of `getenv`, which gives null or a C string.
    unsafe {
        let value = transmute::<usize, extern "C" fn(*const c_char) -> *const c_char>(GETENV.address())(
            name.as_ptr(),
        );
        (!value.is_null()).then(|| CStr::from_ptr(value))
    }
}

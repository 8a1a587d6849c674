//! Answering `dlsym` with stand-ins, for programs that load a library by hand.

use super::{Binding, Context, LIBRARIES, Library, StandIn};
use crate::elf::{NextFunction, Object};
use crate::runtimes::notice_unseen;
use crate::thread::{self, Thread};
use core::ffi::{CStr, c_char};
use core::mem::transmute;

/// The C library's own, which takes this library for its caller.
pub fn dlsym(handle: usize, name: &CStr) -> usize {
    static DLSYM: NextFunction = NextFunction::new("dlsym");
    // SAFETY: that is the type of `dlsym`.
    let real = unsafe { transmute::<usize, extern "C" fn(usize, *const c_char) -> usize>(DLSYM.address()) };
    real(handle, name.as_ptr())
}

/// The function that is to take this call of `dlsym`, if the name is hooked and our asking in the
/// caller's place cannot change the answer.
pub fn lookup_for(thread: &Thread, handle: usize, name: usize) -> Option<usize> {
    // SAFETY: `dlsym` takes a C string.
    let name = unsafe { CStr::from_ptr(name as _) };
    hook_for(name).filter(|(library, _)| library.is_wanted(thread))?;
    let is_same_for_us = match handle as _ {
        libc::RTLD_NEXT => false,
        // The caller's scope is ours and more, and maybe in another order.
        libc::RTLD_DEFAULT => {
            Object::all().filter(|object| object.function(name.to_bytes(), false).is_some()).count() == 1
                && dlsym(handle, name) != 0
        }
        _ => true,
    };
    is_same_for_us.then_some(look_up as *const () as usize)
}

fn hook_for(name: &CStr) -> Option<(&'static Library, &'static StandIn)> {
    let mut libraries = LIBRARIES.iter().copied().filter(|library| library.hooks_lookups);
    libraries.find_map(|library| Some((library, library.stand_in(name.to_bytes())?)))
}

unsafe extern "C" fn look_up(handle: usize, name: *const c_char) -> usize {
    // SAFETY: `dlsym` takes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    let real = dlsym(handle, name);
    let Some((_, stand_in)) = hook_for(name).filter(|_| real != 0) else { return real };
    Binding { stand_in, real, context: Context::default() }.stub().unwrap_or_else(|| {
        thread::current().inspect(|thread| notice_unseen(thread, name.to_bytes()));
        real
    })
}

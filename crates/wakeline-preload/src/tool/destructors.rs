//! A tool's exit handlers, held back until it has finished.
//!
//! C++ registers a function's `static` as it is first used. `exit` would destroy that before the last callback.

use super::callbacks::has_finished;
use crate::elf::Object;
use core::ffi::c_int;
use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

struct Held {
    handler: AtomicUsize,
    argument: AtomicUsize,
}

static HELD: [Held; 1024] =
    [const { Held { handler: AtomicUsize::new(0), argument: AtomicUsize::new(0) } }; 1024];
static COUNT: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    fn __cxa_atexit(handler: usize, argument: usize, library: usize) -> c_int;
}

pub fn hold_back(tool: &Object) {
    for import in tool.slots().filter(|import| import.name == c"__cxa_atexit") {
        tool.write_slot(import.slot, hold as *const () as usize);
    }
}

unsafe extern "C" fn hold(handler: usize, argument: usize, library: usize) -> c_int {
    let Some(held) = HELD.get(COUNT.fetch_add(1, Relaxed)).filter(|_| !has_finished()) else {
        // SAFETY: it is the call that the tool made.
        return unsafe { __cxa_atexit(handler, argument, library) };
    };
    held.argument.store(argument, Relaxed);
    held.handler.store(handler, Release);
    0
}

/// Newest first, as `exit` would.
pub fn run() {
    for held in HELD.iter().take(COUNT.load(Relaxed)).rev() {
        let handler = held.handler.swap(0, Acquire);
        // SAFETY: it is what the tool registered, or null.
        let handler = unsafe { transmute::<usize, Option<extern "C" fn(usize)>>(handler) };
        handler.inspect(|handler| handler(held.argument.load(Relaxed)));
    }
}

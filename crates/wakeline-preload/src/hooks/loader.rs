//! Calls of the dynamic linker.
//!
//! New objects need their import slots rewritten: for the libraries of [`crate::foreign`], and for
//! all our hooks if RTLD_DEEPBIND has bound them straight to the C library. We cannot wait for
//! `dlopen` to return, since it looks at its caller for RUNPATH. But the start-up code of each new
//! object calls `__gmon_start__` if anyone has one.

use super::{Frame, Then};
use crate::elf::{self, Object};
use crate::foreign::imports::{self, Load};
use crate::foreign::lookups;
use crate::record;
use crate::runtimes::kokkos;
use crate::thread::{self, Thread};
use wakeline_spool::Trouble;

#[derive(Clone, Copy)]
pub enum Change {
    Open,
    /// `dlmopen`, whose objects get a C library of their own.
    OpenInNamespace,
    Lookup,
    Close,
}

#[inline(never)]
pub fn enter(thread: &Thread, frame: &mut Frame, change: Change) -> Then {
    match change {
        Change::Open => {
            imports::hook_initial(thread);
            if frame.int(1) & libc::RTLD_GLOBAL != 0 {
                imports::expect_global_plugins();
            }
            let last = Object::all().last().map_or(0, |object| object.handle());
            thread.load_after.set((last, frame.int(1) & libc::RTLD_DEEPBIND != 0));
        }
        Change::OpenInNamespace if frame.argument(0) != 0 => thread.notice(Trouble::DeepBinding, b"dlmopen"),
        Change::OpenInNamespace => {}
        Change::Lookup => {
            // For a plug-in that has no start-up code. Those after it may be another thread's, half loaded.
            adopt(thread, |object| object.handle() == frame.argument(0));
            let (handle, name) = (frame.argument(0), frame.argument(1));
            frame.real = kokkos::lookup_for(thread, handle, name)
                .or_else(|| lookups::lookup_for(thread, handle, name))
                .unwrap_or(frame.real);
        }
        Change::Close => return Then::Return,
    }
    Then::Jump
}

pub fn leave() {
    record::forget_modules();
}

/// For a program that has a `__gmon_start__` of its own.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = objects_start;

/// Runs at the program's start and inside `dlopen`, when all the new objects are relocated and none
/// has run yet.
#[unsafe(export_name = "__gmon_start__")]
extern "C" fn objects_start() {
    if let Some(thread) = thread::current() {
        imports::hook_initial(thread);
        adopt(thread, |_| true);
    }
}

/// Hooks those objects of the thread's last `dlopen` that are ready, unless that has been done.
fn adopt(thread: &Thread, is_ready: impl Fn(&Object) -> bool) {
    let (last_before @ 1.., is_deep) = thread.load_after.get() else { return };
    let root = Object::all().skip_while(|object| object.handle() != last_before).nth(1);
    let root = root.filter(|root| root.and_later().any(|object| is_ready(&object)));
    // Otherwise each lookup in a library that was loaded already would walk the list again.
    if root.is_some() || !is_deep {
        thread.load_after.take();
    }
    let Some(root) = root else { return };
    root.and_later().for_each(|object| imports::look_for_libraries(thread, &object));
    for object in root.and_later().filter(is_ready) {
        if is_deep {
            redirect_imports(thread, &object);
        }
        imports::hook(thread, &object, Some(Load { root, is_deep }));
    }
}

fn redirect_imports(thread: &Thread, object: &Object) {
    let Some(ours) = Object::from_ours_on().next() else { return };
    for import in object.imports() {
        let (name, bound) = (import.name.to_bytes(), import.value());
        let Some(hook) = ours.function(name, false) else { continue };
        let is_lazy = object.segment_of(libc::PT_LOAD, bound).is_some();
        // Before glibc 2.34, libc and libpthread each have their own `write` and its like.
        let is_in_glibc = || {
            Object::from_ours_on().any(|part| part.is_glibc() && part.function(name, false) == Some(bound))
        };
        let is_replaceable = is_lazy
            || elf::next_function(name, false)
                .is_some_and(|(owner, next)| next == bound || (owner.is_glibc() && is_in_glibc()));
        if bound != hook && !(is_replaceable && object.write_slot(import.slot, hook)) {
            thread.notice(Trouble::DeepBinding, name);
        }
    }
}

//! Calls of the dynamic linker.
//!
//! An object loaded with RTLD_DEEPBIND binds straight to the C library, past our hooks, so we
//! rewrite its import slots. We cannot wait for `dlopen` to return, since it looks at its caller
//! for RUNPATH. But the start-up code of each new object calls `__gmon_start__` if anyone has one.

use super::{Frame, Then};
use crate::arch::PAGE;
use crate::elf::{self, Import, Object};
use crate::record;
use crate::sys::syscall;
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
pub fn enter(thread: &Thread, frame: &Frame, change: Change) -> Then {
    match change {
        Change::Open => {
            let is_deep = frame.int(1) & libc::RTLD_DEEPBIND != 0;
            let last = is_deep.then(|| Object::all().last()).flatten();
            thread.deep_load_after.set(last.map_or(0, |object| object.handle()));
        }
        Change::OpenInNamespace if frame.argument(0) != 0 => thread.notice(Trouble::DeepBinding, b"dlmopen"),
        // For a plug-in that has no start-up code.
        Change::Lookup if thread.deep_load_after.get() != 0 => {
            if let Some(object) = deeply_bound(thread).find(|object| object.handle() == frame.argument(0)) {
                thread.deep_load_after.set(0);
                redirect_imports(thread, &object);
            }
        }
        Change::OpenInNamespace | Change::Lookup => {}
        Change::Close => return Then::Return,
    }
    Then::Jump
}

pub fn leave() {
    record::forget_modules();
}

/// Runs inside `dlopen`, when all the new objects are relocated and none has run yet.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    if let Some(thread) = thread::current().filter(|thread| thread.deep_load_after.get() != 0) {
        deeply_bound(thread).for_each(|object| redirect_imports(thread, &object));
        thread.deep_load_after.set(0);
    }
}

fn deeply_bound(thread: &Thread) -> impl Iterator<Item = Object> {
    let last_before = thread.deep_load_after.get();
    Object::all().skip_while(move |object| object.handle() != last_before).skip(1)
}

fn redirect_imports(thread: &Thread, object: &Object) {
    let Some(ours) = Object::from_ours_on().next() else { return };
    for Import { name, slot } in object.imports() {
        let Some(hook) = ours.function(name.to_bytes(), false) else { continue };
        // SAFETY: a relocation's slot lies in the object's data.
        let bound = unsafe { slot.read_unaligned() };
        let is_lazy = object.segment_of(libc::PT_LOAD, bound).is_some();
        let is_replaceable =
            is_lazy || elf::next_function(name.to_bytes(), false).is_some_and(|(_, next)| next == bound);
        if bound != hook && !(is_replaceable && write_slot(object, slot, hook)) {
            thread.notice(Trouble::DeepBinding, name.to_bytes());
        }
    }
}

fn write_slot(object: &Object, slot: *mut usize, value: usize) -> bool {
    let page = slot as usize & !(PAGE - 1);
    // The dynamic linker protects only the whole pages of this segment.
    let is_protected =
        object.segment_of(libc::PT_GNU_RELRO, slot as usize).is_some_and(|range| page + PAGE <= range.end);
    // SAFETY: the slot gets a function that does what the old one did, and the page is left as found.
    unsafe {
        if is_protected && syscall!(SYS_mprotect, page, PAGE, libc::PROT_READ | libc::PROT_WRITE).is_err() {
            return false;
        }
        if !is_protected && !object.is_writable(slot as usize) {
            return false;
        }
        slot.write_unaligned(value);
        if is_protected {
            let _ = syscall!(SYS_mprotect, page, PAGE, libc::PROT_READ);
        }
    }
    true
}

//! Kokkos, through its tools interface.
//!
//! Kokkos is often linked statically, so all that shows of it is that it reads a variable, loads the
//! tool named there, and looks up the tool's functions. If the user names no tool, we answer the
//! variable with this library. Either way we answer the lookups, with stubs that call the tool's own.
//! Really setting the variable would abort a job whose script sets its older twin.

mod events;

use crate::arch::Caller;
use crate::elf::Object;
use crate::foreign::Binding;
use crate::foreign::lookups::dlsym;
use crate::thread::{self, Thread};
use crate::{environment, gate, getenv, record};
use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use wakeline_spool::Channel;

const VARIABLE: &CStr = c"KOKKOS_TOOLS_LIBS";
const OLDER_VARIABLE: &CStr = c"KOKKOS_PROFILE_LIBRARY";

static HAS_STARTED: AtomicBool = AtomicBool::new(false);
/// Kokkos up to 3.5, which reads `KOKKOS_NUMA` first. From 3.7 the older variable draws a warning.
static IS_OLD: AtomicBool = AtomicBool::new(false);

#[cold]
pub fn asks_for_tool(name: &CStr, caller: Caller) -> bool {
    if name == c"KOKKOS_NUMA" && !HAS_STARTED.load(Relaxed) {
        IS_OLD.store(true, Relaxed);
    }
    // Every version reads this one, so a program that only prints the newer is not misled.
    if name == OLDER_VARIABLE {
        HAS_STARTED.store(true, Relaxed);
    }
    // A Kokkos that cannot load tools would warn of the variable.
    let can_load = |object: Object| object.imports().any(|import| import.name == c"dlsym");
    HAS_STARTED.load(Relaxed)
        && (name == VARIABLE || name == OLDER_VARIABLE && IS_OLD.load(Relaxed))
        && [VARIABLE, OLDER_VARIABLE].iter().all(|name| getenv::value(name).is_none())
        && thread::current().is_some_and(is_wanted)
        && record::object_at(caller.return_address).is_some_and(can_load)
        && !environment::library().contains(&b';')
}

fn is_wanted(thread: &Thread) -> bool {
    thread.spool().is_enabled(Channel::Regions) || gate::watches_regions(thread)
}

fn is_ours(handle: usize) -> bool {
    Object::from_ours_on().next().is_some_and(|ours| ours.handle() == handle)
}

/// The function that is to take this call of `dlsym`, if it is Kokkos that makes it.
pub fn lookup_for(thread: &Thread, handle: usize, name: usize) -> Option<usize> {
    /// The user's tool may load others and pass events on, which must not be recorded again.
    static FIRST_TOOL: AtomicUsize = AtomicUsize::new(0);
    let is_first = || FIRST_TOOL.compare_exchange(0, handle, Relaxed, Relaxed).unwrap_or_else(|first| first);
    let is_answered = HAS_STARTED.load(Relaxed)
        && ![libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&(handle as _))
        // SAFETY: `dlsym` takes a C string.
        && unsafe { CStr::from_ptr(name as _) }.to_bytes().starts_with(b"kokkosp_")
        && is_wanted(thread)
        && (is_ours(handle) || [0, handle].contains(&is_first()));
    is_answered.then_some(look_up as *const () as usize)
}

unsafe extern "C" fn look_up(handle: usize, name: *const c_char) -> usize {
    // SAFETY: `dlsym` takes a C string.
    let event = unsafe { CStr::from_ptr(name) };
    let is_alone = is_ours(handle);
    if is_alone && event == c"kokkosp_request_tool_settings" {
        return ask_for_no_fences as *const () as usize;
    }
    let theirs = if is_alone { 0 } else { dlsym(handle, event) };
    let real = if theirs == 0 { events::ignore as *const () as usize } else { theirs };
    events::stand_in(event.to_bytes())
        .and_then(|stand_in| Binding { stand_in, real, context: Default::default() }.stub())
        .unwrap_or(theirs)
}

/// Kokkos would otherwise wait for its devices around each event.
extern "C" fn ask_for_no_fences(_: u32, requires_global_fencing: &mut bool) {
    *requires_global_fencing = false;
}

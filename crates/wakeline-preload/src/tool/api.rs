//! The table of functions that a tool gets in the program, and what it has asked for through them.

use super::callbacks::{Name, domain_of, has_finished};
use super::shelf::Shelf;
use crate::markers::bytes_of;
use crate::{hooks, mpi, sys};
use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};
use wakeline_spool::plugin::Function;
use wakeline_spool::tool::*;

pub struct Subscription {
    pub tool: usize,
    pub context: u32,
    pub domain: u32,
    pub name: Option<Name>,
    pub callback: CallCallback,
    pub data: *mut c_void,
}

struct Wrapper {
    of: &'static Function,
    function: usize,
    next: &'static AtomicUsize,
}

pub static CONTEXTS: Contexts = Contexts::none();
/// A call keeps a bit for each.
pub static SUBSCRIPTIONS: Shelf<Subscription, { u64::BITS as usize }> = Shelf::new();
static WRAPPERS: Shelf<Wrapper, 256> = Shelf::new();

/// The thread that is in a tool's start function, and that tool's number.
static STARTING_THREAD: AtomicU32 = AtomicU32::new(0);
static STARTING_TOOL: AtomicUsize = AtomicUsize::new(0);

static API: Api = Api {
    size: size_of::<Api>(),
    create_context,
    start_context,
    stop_context,
    on_calls,
    wrap,
    on_records,
    list,
};

/// Says whether it has started. If not, all that it asked for is dropped.
///
/// # Safety
/// `start` is a tool's, and no other is starting.
pub unsafe fn start(tool: usize, start: Start) -> bool {
    STARTING_TOOL.store(tool, Relaxed);
    STARTING_THREAD.store(sys::tid(), Relaxed);
    // SAFETY: the caller's promise.
    let has_started = unsafe { start(&API) } == 0;
    STARTING_THREAD.store(0, Relaxed);
    SUBSCRIPTIONS.settle(has_started);
    WRAPPERS.settle(has_started);
    has_started
}

fn is_late() -> bool {
    STARTING_THREAD.load(Relaxed) != sys::tid()
}

extern "C" fn create_context(context: Option<&mut u32>) -> c_int {
    if is_late() { ERROR_LATE } else { CONTEXTS.create(context) }
}

extern "C" fn start_context(context: u32) -> c_int {
    CONTEXTS.switch(context, true)
}

extern "C" fn stop_context(context: u32) -> c_int {
    CONTEXTS.switch(context, false)
}

/// The names of GPU calls and regions are not known in advance.
fn can_occur(domain: u32, name: &[u8]) -> bool {
    let function = || hooks::function_named(name).or_else(|| mpi::function_named(name));
    matches!(domain, DOMAIN_GPU | DOMAIN_REGION) || function().and_then(domain_of) == Some(domain)
}

unsafe extern "C" fn on_calls(
    context: u32,
    domain: u32,
    name: *const c_char,
    callback: Option<CallCallback>,
    data: *mut c_void,
) -> c_int {
    let is_sound = CONTEXTS.exists(context) && (DOMAIN_IO..=DOMAIN_REGION).contains(&domain);
    // SAFETY: the header's contract.
    let name = (!name.is_null()).then(|| unsafe { bytes_of(name) });
    match callback.filter(|_| is_sound) {
        _ if is_late() => ERROR_LATE,
        None => ERROR_ARGUMENT,
        Some(_) if name.is_some_and(|name| !can_occur(domain, name)) => ERROR_NAME,
        Some(callback) => {
            let (tool, name) = (STARTING_TOOL.load(Relaxed), name.map(Name::of));
            let subscription = Subscription { tool, context, domain, name, callback, data };
            // SAFETY: this is the starting thread.
            if unsafe { SUBSCRIPTIONS.add(subscription) } { OK } else { ERROR_FULL }
        }
    }
}

unsafe extern "C" fn wrap(name: *const c_char, function: usize, next: *mut usize) -> c_int {
    if is_late() {
        return ERROR_LATE;
    }
    if name.is_null() || function == 0 || next.is_null() {
        return ERROR_ARGUMENT;
    }
    // SAFETY: the header's contract.
    let (name, next) = unsafe { (bytes_of(name), AtomicUsize::from_ptr(next)) };
    let Some(of) = hooks::wrappable(name).or_else(|| mpi::function_named(name)) else { return ERROR_NAME };
    // SAFETY: this is the starting thread.
    if unsafe { WRAPPERS.add(Wrapper { of, function, next }) } { OK } else { ERROR_FULL }
}

extern "C" fn on_records(_: u32, _: *const c_char, _: Option<RecordsCallback>, _: *mut c_void) -> c_int {
    ERROR_PLACE
}

extern "C" fn list(_: *const c_char, _: Option<RecordsCallback>, _: *mut c_void) -> c_int {
    ERROR_PLACE
}

/// What to call in place of `real`. The chain is made now, since MPI may be loaded after the tools.
pub fn wrapped(function: &Function, real: usize) -> usize {
    let wrappers = WRAPPERS.shown().iter().rev().filter(|wrapper| core::ptr::eq(wrapper.of, function));
    wrappers.filter(|_| !has_finished()).fold(real, |next, wrapper| {
        if wrapper.next.load(Relaxed) != next {
            wrapper.next.store(next, Relaxed);
        }
        wrapper.function
    })
}

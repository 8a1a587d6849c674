//! The program image that we run in: attaching it to the spool, and noticing that it has forked.

use crate::arch::PAGE;
use crate::record::{self, Path};
use crate::spool::Spool;
use crate::sys::{self, syscall};
use crate::{counters, descriptors, environment, gate, hooks, open_ranges, thread, tool};
use core::cell::UnsafeCell;
use core::ffi::{CStr, c_int, c_void};
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32};
use wakeline_spool::record::{Command, Detached, Exit};
use wakeline_spool::{SPOOL_VARIABLE, rank_from};

const UNTRIED: u8 = 0;
const ATTACHED: u8 = 1;
const OFF: u8 = 2;
static STATE: AtomicU8 = AtomicU8::new(UNTRIED);

/// Points at this image's number, on a page that the kernel clears in a forked child. So one
/// comparison in each hook notices any kind of fork, even one made by a raw system call.
static NUMBER: AtomicPtr<AtomicU32> = AtomicPtr::new((&raw const NO_NUMBER).cast_mut());
static NO_NUMBER: AtomicU32 = AtomicU32::new(0);
/// The same number where a forked child still finds it.
static NUMBER_BEFORE_FORK: AtomicU32 = AtomicU32::new(0);

/// The image that opened the spool: this one, or the one that it was forked from.
pub static OPENER: AtomicU32 = AtomicU32::new(0);

struct WrittenOnce(UnsafeCell<MaybeUninit<Spool>>);
// SAFETY: written before `STATE` becomes ATTACHED, and only read after.
unsafe impl Sync for WrittenOnce {}
static SPOOL: WrittenOnce = WrittenOnce(UnsafeCell::new(MaybeUninit::uninit()));

/// # Safety
/// [`identify`] has succeeded.
#[inline(always)]
pub unsafe fn spool() -> &'static Spool {
    // SAFETY: the caller's promise.
    unsafe { (*SPOOL.0.get()).assume_init_ref() }
}

/// Zero before attaching, after a fork, and in a process that is not recorded.
#[inline(always)]
pub fn number() -> &'static AtomicU32 {
    // SAFETY: it points at a static or at a page that is never unmapped.
    unsafe { &*NUMBER.load(Relaxed) }
}

pub fn is_off() -> bool {
    STATE.load(Relaxed) == OFF
}

/// Whether this image is new to the spool.
pub enum Arrival {
    Known,
    New { forked_from: u32 },
}

/// Makes [`number`] valid. Signals must be blocked. No second thread can race the first call in an
/// image, since `pthread_create` comes here first.
pub fn identify() -> Option<Arrival> {
    let (image, forked_from) = match STATE.load(Acquire) {
        UNTRIED => {
            STATE.compare_exchange(UNTRIED, OFF, Relaxed, Relaxed).ok()?;
            (attach()?, 0)
        }
        ATTACHED if number().load(Relaxed) != 0 => return Some(Arrival::Known),
        ATTACHED => {
            // SAFETY: the state says so.
            let spool = unsafe { spool() };
            if !spool.follows_children() {
                STATE.store(OFF, Relaxed);
                return None;
            }
            descriptors::share_all();
            gate::disown();
            open_ranges::forget_ranges();
            counters::close_inherited();
            hooks::waits::forget_other_threads();
            tool::forget_other_threads();
            (spool.next_image(), NUMBER_BEFORE_FORK.load(Relaxed))
        }
        _ => return None,
    };
    number().store(image, Relaxed);
    NUMBER_BEFORE_FORK.store(image, Relaxed);
    STATE.store(ATTACHED, Release);
    Some(Arrival::New { forked_from })
}

fn attach() -> Option<u32> {
    let path = environment::initial(SPOOL_VARIABLE.to_bytes())?;
    let rank = rank_from(|name| environment::initial(name.as_bytes()).map(CStr::to_bytes));
    // SAFETY: only the caller that left UNTRIED comes here.
    let opener = Spool::open(path, rank, unsafe { &mut *SPOOL.0.get() })?;
    OPENER.store(opener, Relaxed);
    // SAFETY: it has just been opened.
    environment::remember(unsafe { &spool().header.variables })?;
    let page = sys::allocate(PAGE)?;
    // SAFETY: the page is ours.
    let _ = unsafe { syscall!(SYS_madvise, page, PAGE, libc::MADV_WIPEONFORK) };
    NUMBER.store(page as _, Relaxed);
    thread::watch_exits();
    Some(opener)
}

/// Called by Wakeline's own commands when they find themselves inside a recorded job, while they
/// have one thread: what they do to a spool or a trace must not be recorded in it.
#[unsafe(no_mangle)]
extern "C" fn wakeline_internal_detach() {
    let Some(thread) = thread::current() else { return };
    thread.append_detail(&Detached { at: thread.now() }, &[]);
    thread.close_lanes();
    number().store(0, Relaxed);
    STATE.store(OFF, Relaxed);
    // SAFETY: every use of the spool starts with `thread::current`, which now gives nothing.
    unsafe { thread.spool().close() };
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn(c_int, usize) = construct;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

extern "C" fn construct(_: c_int, argv: usize) {
    let Some(thread) = thread::current() else { return };
    record::command(thread, &Command {}, Path::Executable, argv);
    if !thread.spool().follows_children() {
        environment::leave_preload_list();
    }
    let errno = *sys::errno();
    // SAFETY: a preloaded library is never unloaded.
    unsafe { on_exit(exiting, core::ptr::null_mut()) };
    if tool::are_wanted(thread) {
        tool::load(thread);
    }
    *sys::errno() = errno;
}

/// Adds what only a clean exit can tell. No record waits for it: each is in the spool already.
extern "C" fn exiting(status: c_int, _: *mut c_void) {
    if let Some(thread) = thread::current() {
        hooks::settle_open_streams(thread);
        gate::release_all(thread);
        crate::usage::note(thread, true);
        thread.append_detail(&Exit { code: status as u8, has_run_handlers: 1, at: thread.now() }, &[]);
    }
}

/// AddressSanitizer refuses to start behind another preloaded library unless it is told this.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const core::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}

//! Calls that start or name a thread.

use super::{Frame, Then};
use crate::thread::{self, Thread};
use crate::{arch, sys};
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};
use wakeline_spool::record::ThreadName;

static ANY_WERE_MADE: AtomicBool = AtomicBool::new(false);

/// Routines and arguments on their way to new threads. With none free, a thread starts as it
/// would without us, and is first seen at its first hooked call.
static STARTS: [Start; 1024] =
    [const { Start { routine: AtomicUsize::new(0), argument: AtomicUsize::new(0) } }; 1024];

pub struct Start {
    routine: AtomicUsize,
    argument: AtomicUsize,
}

#[derive(Clone, Copy)]
pub enum Change {
    Create,
    /// `pthread_setname_np`
    Name,
    /// `prctl`
    Control,
}

pub type Notes = Option<&'static Start>;

pub fn any_were_made() -> bool {
    ANY_WERE_MADE.load(Relaxed)
}

#[inline(never)]
pub fn enter(frame: &mut Frame, change: Change) -> Then {
    frame.notes.thread = None;
    match change {
        Change::Create => {
            ANY_WERE_MADE.store(true, Relaxed);
            let routine = frame.argument(2);
            let is_free = |start: &&Start| {
                start.routine.load(Relaxed) == 0
                    && start.routine.compare_exchange(0, routine, Acquire, Relaxed).is_ok()
            };
            let Some(start) = STARTS.iter().find(is_free) else { return Then::Jump };
            start.argument.store(frame.argument(3), Relaxed);
            frame.set_argument(2, arch::thread_entry as *const () as usize);
            frame.set_argument(3, start as *const Start as usize);
            frame.notes.thread = Some(start);
            Then::Return
        }
        Change::Control if frame.int(0) != libc::PR_SET_NAME => Then::Jump,
        Change::Name | Change::Control => Then::Return,
    }
}

#[inline(never)]
pub fn leave(thread: &Thread, frame: &Frame, start: Notes, change: Change, result: i32) {
    let name = |tid, name| thread.append_detail(&ThreadName { tid, at: thread.now() }, name);
    match change {
        Change::Create if result != 0 => drop(start.inspect(|start| start.routine.store(0, Release))),
        Change::Name if result == 0 => {
            let mut clock = 0;
            // SAFETY: the C library has just used both the thread and the name.
            unsafe {
                if libc::pthread_getcpuclockid(frame.argument(0) as _, &mut clock) == 0 {
                    // The kernel's encoding of a thread's clock is the one way to another's tid.
                    name(!clock as u32 >> 3, CStr::from_ptr(frame.argument(1) as _).to_bytes());
                }
            }
        }
        Change::Control => name(thread.owner.get().tid, sys::thread_name(&mut [0; 16])),
        _ => {}
    }
}

/// Returned in two registers.
#[repr(C)]
pub struct Routine {
    function: usize,
    argument: usize,
}

pub extern "C" fn thread_started(start: &Start) -> Routine {
    let routine = Routine { function: start.routine.load(Relaxed), argument: start.argument.load(Relaxed) };
    start.routine.store(0, Release);
    thread::current();
    routine
}

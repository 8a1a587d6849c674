//! Calls that start or name a thread, or move it to another stack.

use super::{Argument, Frame, Then};
use crate::sys::syscall;
use crate::thread::{self, Thread};
use crate::{arch, record, sys};
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};
use wakeline_spool::plugin::TOOL_THREAD;
use wakeline_spool::record::ThreadName;

/// How the names begin of the libraries whose threads are a tracer's.
const TOOL_LIBRARIES: [&str; 2] = ["libwakeline-", "libcupti"];

/// Routines and arguments on their way to new threads. With none free, a thread starts as it
/// would without us, and is first seen at its first hooked call.
static STARTS: [Start; 1024] = [const {
    Start { routine: AtomicUsize::new(0), argument: AtomicUsize::new(0), is_tool: AtomicBool::new(false) }
}; 1024];

pub struct Start {
    routine: AtomicUsize,
    argument: AtomicUsize,
    is_tool: AtomicBool,
}

#[derive(Clone, Copy)]
pub enum Change {
    /// With the routine in this argument, and its own in the next.
    Create(Argument),
    /// Runs other code on this thread, on another stack.
    SwitchesStacks,
    /// `pthread_setname_np`
    Name,
    /// `prctl`
    Control,
}

pub type Notes = Option<&'static Start>;

#[inline(never)]
pub fn enter(frame: &mut Frame, change: Change) -> Then {
    frame.notes.thread = None;
    match change {
        Change::SwitchesStacks => {
            record::expect_other_stacks();
            Then::Jump
        }
        Change::Create(place) => {
            let routine = frame.argument(place);
            let is_free = |start: &&Start| {
                start.routine.load(Relaxed) == 0
                    && start.routine.compare_exchange(0, routine, Acquire, Relaxed).is_ok()
            };
            let Some(start) = STARTS.iter().find(is_free) else { return Then::Jump };
            start.argument.store(frame.argument(place + 1), Relaxed);
            start.is_tool.store(false, Relaxed);
            frame.set_argument(place, arch::thread_entry as *const () as usize);
            frame.set_argument(place + 1, start as *const Start as usize);
            frame.notes.thread = Some(start);
            Then::Return
        }
        Change::Control
            if ![libc::PR_SET_NAME, libc::PR_TASK_PERF_EVENTS_DISABLE].contains(&frame.int(0)) =>
        {
            Then::Jump
        }
        Change::Name | Change::Control => Then::Return,
    }
}

/// Before a tool starts a thread, whose routine may well be in the C++ library.
pub fn create_for_tool(frame: &mut Frame) {
    if let super::Shape::Thread(change) = frame.hook.shape {
        enter(frame, change);
        // SAFETY: `enter` has just set it.
        unsafe { frame.notes.thread }.inspect(|start| start.is_tool.store(true, Relaxed));
    }
}

#[inline(never)]
pub fn leave(thread: &Thread, frame: &Frame, start: Notes, change: Change, result: i32) {
    let name = |tid, name| thread.append_detail(&ThreadName { tid, at: thread.now() }, name);
    match change {
        Change::Create(_) if result != 0 => {
            start.into_iter().for_each(|start| start.routine.store(0, Release))
        }
        Change::Name if result == 0 => {
            if let Some(tid) = tid_of(frame.argument(0)) {
                // SAFETY: the C library has just used the name.
                name(tid, unsafe { CStr::from_ptr(frame.argument(1) as _) }.to_bytes());
            }
        }
        // It was meant for the program's own counters.
        Change::Control if frame.int(0) == libc::PR_TASK_PERF_EVENTS_DISABLE => {
            crate::counters::reopen(thread)
        }
        Change::Control => name(thread.owner.get().tid, sys::thread_name(&mut [0; 16])),
        _ => {}
    }
}

/// `None` if the thread has ended. The program is passing `handle` to the C library too.
pub fn tid_of(handle: usize) -> Option<u32> {
    let mut clock = 0;
    // SAFETY: as just said.
    let is_alive = unsafe { libc::pthread_getcpuclockid(handle as _, &mut clock) } == 0;
    // The kernel's encoding of a thread's clock is the one way to another's tid.
    is_alive.then_some(!clock as u32 >> 3).filter(|tid| *tid != 0)
}

/// Returned in two registers.
#[repr(C)]
pub struct Routine {
    function: usize,
    argument: usize,
}

pub extern "C" fn thread_started(start: &Start) -> Routine {
    let routine = Routine { function: start.routine.load(Relaxed), argument: start.argument.load(Relaxed) };
    let is_tool = start.is_tool.load(Relaxed) || is_tool_code(routine.function);
    start.routine.store(0, Release);
    if is_tool {
        // SAFETY: the name is a C string.
        let _ = unsafe { syscall!(SYS_prctl, libc::PR_SET_NAME, TOOL_THREAD.as_ptr()) };
    }
    thread::current().filter(|_| is_tool).inspect(|thread| thread.become_tool());
    routine
}

/// `address` is in a function that is about to be called.
pub fn is_tool_code(address: usize) -> bool {
    // SAFETY: an object's name is a C string.
    let path =
        record::object_at(address).and_then(|object| Some(unsafe { CStr::from_ptr(object.name()? as _) }));
    let file = path.and_then(|path| path.to_bytes().rsplit(|byte| *byte == b'/').next());
    file.is_some_and(|file| TOOL_LIBRARIES.iter().any(|start| file.starts_with(start.as_bytes())))
}

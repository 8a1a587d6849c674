//! The slow way through a hook, which a thread takes while it has no shortcut. Tools are called here.

use super::{Frame, Hook, Next, Shape, Then, files, processes, system_call, table, threads};
use crate::thread;
use crate::tool::{self, Visit};
use core::mem::MaybeUninit;
use wakeline_spool::plugin::Function;
use wakeline_spool::{Family, Op};

pub fn function_named(name: &[u8]) -> Option<&'static Function> {
    let hook = if name == b"futex" { &table::FUTEX_WAIT } else { table::named(name)? };
    Some(&hook.function)
}

/// Most locks never reach the real function, and `printf` reaches one that takes other arguments.
pub fn wrappable(name: &[u8]) -> Option<&'static Function> {
    let function = &table::named(name).filter(|hook| hook.fixed_arguments == 0)?.function;
    (function.op != Op::Other && function.family != Family::Pthread).then_some(function)
}

#[cold]
#[inline(never)]
pub fn enter(frame: &mut MaybeUninit<Frame>, hook: &'static Hook, caller: usize) -> Next {
    let real = hook.real();
    // The other hooks keep track of processes and descriptors, which a wrapper's calls change too.
    let is_row = hook.function.op != Op::Other;
    let starts_thread = matches!(hook.shape, Shape::Thread(threads::Change::Create(_)));
    let is_tools_own = || (is_row || starts_thread) && tool::is_own_code(caller);
    let Some(thread) = thread::current().filter(|_| !is_tools_own()) else {
        if starts_thread && thread::current_or_tool().is_some_and(tool::are_wanted) {
            threads::create_for_tool(super::start_frame(frame, hook, caller, real, 0));
        }
        return processes::unrecorded(frame, hook, real);
    };
    let frame = super::start_frame(frame, hook, caller, real, thread.owner.get().image);
    if matches!(hook.shape, Shape::SystemCall) {
        system_call::identify(thread, frame);
    }
    let is_watched = tool::are_wanted(thread) && !thread.is_guest();
    // That is an allocator at work, and no I/O.
    let allocates = matches!(frame.hook.shape, Shape::File(_, files::Effect::Map))
        && frame.int(3) & libc::MAP_ANONYMOUS != 0;
    let visit = match is_watched && !allocates {
        true => Visit::enter(thread, &frame.hook.function, caller, &frame.arguments[frame.skipped..]),
        false => Visit::NONE,
    };
    let is_visited = frame.visit.write(visit).is_wanted();
    let then = super::enter_shape(thread, frame);
    let function = if is_watched { tool::wrapped(&hook.function, frame.real) } else { frame.real };
    if then == Then::Jump && is_visited {
        frame.hook = &ONLY_VISITED;
    }
    Next { function, then: if is_visited { Then::Return } else { then } }
}

/// Stands in for a hook that has left no notes, and whose return is of interest to tools alone.
static ONLY_VISITED: Hook = Hook::new(
    Function { name: "", family: Family::Posix, op: Op::Other },
    Shape::SystemCall,
    (crate::arch::trampoline, "", 0),
    false,
);

/// # Safety
/// As for [`super::leave`].
#[cold]
#[inline(never)]
pub unsafe fn leave(frame: &mut Frame, result: isize) -> isize {
    let Some(thread) = thread::current() else { return result };
    // SAFETY: the caller's promise. With tools, every call has come through `enter` above.
    unsafe {
        super::leave_shape(thread, frame, result);
        if tool::are_wanted(thread) {
            frame.visit.assume_init().leave(thread, frame.caller, &frame.arguments[frame.skipped..], result);
        }
    }
    result
}

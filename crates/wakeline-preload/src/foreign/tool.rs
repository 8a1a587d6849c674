//! The slow way through a stub, which a thread takes while it has no shortcut. Tools are called here.

use super::{Call, Next, Then};
use crate::arch::{REGISTER_ARGUMENTS, STACK_ARGUMENTS};
use crate::tool::{self, Visit};
use crate::{mpi, thread};

fn arguments(call: &Call) -> [usize; REGISTER_ARGUMENTS + STACK_ARGUMENTS] {
    core::array::from_fn(|index| call.argument(index))
}

#[cold]
#[inline(never)]
pub fn enter(call: &mut Call) -> Next {
    let mut real = call.binding.real;
    let Some(thread) = thread::current() else { return Next { function: real, returns: false } };
    let is_watched = tool::are_wanted(thread) && !thread.is_guest();
    let function = is_watched.then(|| mpi::outermost_function(thread, call)).flatten();
    let visit = function.map(|function| Visit::enter(thread, function, call.caller, &arguments(call)));
    let is_visited = call.visit.write(visit.unwrap_or(Visit::NONE)).is_wanted();
    match (call.binding.stand_in.enter)(thread, call) {
        Then::Jump => {}
        Then::Return(leave) => call.leave = Some(leave),
        Then::Instead(function) => real = function as usize,
    }
    let function = function.map_or(real, |function| tool::wrapped(function, real));
    Next { function, returns: is_visited || call.leave.is_some() }
}

#[cold]
#[inline(never)]
pub fn leave(call: &mut Call) -> usize {
    let Some(thread) = thread::current() else { return call.result };
    call.leave.into_iter().for_each(|leave| leave(thread, call));
    // SAFETY: with tools, every call has come through `enter` above.
    let visit = tool::are_wanted(thread).then(|| unsafe { call.visit.assume_init() });
    if let Some(visit) = visit.filter(Visit::is_wanted) {
        call.restore_stack_arguments();
        visit.leave(thread, call.caller, &arguments(call), call.result as isize);
    }
    call.result
}

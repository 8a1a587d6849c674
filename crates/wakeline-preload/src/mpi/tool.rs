//! What tools need to know of MPI's hooks.

use super::table::{HOOKS, Hook};
use crate::foreign::Call;
use crate::thread::Thread;
use wakeline_spool::plugin::Function;

pub fn function_named(name: &[u8]) -> Option<&'static Function> {
    HOOKS.iter().map(|hook| &hook.function).find(|function| function.name.as_bytes() == name)
}

/// `None` for a call to another library or to Fortran's layer, and for one that MPI makes within another.
pub fn outermost_function(thread: &Thread, call: &Call) -> Option<&'static Function> {
    let is_mpi = HOOKS.as_ptr_range().contains(&core::ptr::from_ref(call.binding.stand_in).cast());
    (is_mpi && !thread.runtimes.mpi.encloses(call)).then(|| &Hook::of(call).function)
}

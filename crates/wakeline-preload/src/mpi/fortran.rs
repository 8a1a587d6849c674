//! Fortran's layer turns each call into one of C's. Its own hook only notes who called.

use super::IS_FROM_FORTRAN;
use super::table::{HOOKS, stem_of};
use crate::elf::Object;
use crate::foreign::{StandIn, Then};

static NOTE_CALLER: StandIn = StandIn {
    enter: |thread, call| {
        if call.binding.context[IS_FROM_FORTRAN] == 0 {
            thread.runtimes.mpi.fortran_caller.set(call.caller);
        }
        Then::Jump
    },
};

pub fn is_layer(object: &Object) -> bool {
    object.defines("pmpi_init_") || object.defines("pmpi_init_f08_")
}

/// For names such as `mpi_send_`, `mpi_send_f08_` and `mpi_send_f08ts_large_`.
pub fn stand_in(name: &[u8]) -> Option<&'static StandIn> {
    let name = name.strip_suffix(b"_").filter(|name| name.starts_with(b"mpi"))?;
    let endings = ["_", "_large", "_f08ts", "_f08", "_cptr"];
    let name = endings.iter().fold(name, |name, ending| name.strip_suffix(ending.as_bytes()).unwrap_or(name));
    let stem = stem_of(name, ["mpi_", "mpix_"])?;
    HOOKS.iter().any(|hook| hook.stem().eq_ignore_ascii_case(stem)).then_some(&NOTE_CALLER)
}

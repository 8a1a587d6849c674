//! The tools of `--tool` that run in the program.
//!
//! In a process that has any, no thread gets its shortcut (see [`crate::thread`]). The hooks' one
//! comparison then sends each call the slow way, on which the callbacks lie. Regions share a branch
//! with `--region-counters`. So without tools no hook reads or tests anything more.

mod api;
mod callbacks;
mod destructors;
mod life;
mod pending;
mod shelf;

pub use api::wrapped;
pub use callbacks::{Visit, forget_other_threads};
pub use life::{is_own_code, load};
pub use pending::{ThreadState, region_begins, region_ends, tell_of_gpu_call};

use crate::thread::Thread;

/// It is the same from a process's first hook on, even before the tools are loaded.
pub fn are_wanted(thread: &Thread) -> bool {
    thread.spool().plan.tool_count != 0
}

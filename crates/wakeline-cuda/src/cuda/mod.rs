//! Kernels, copies and fills, and the calls that launch them and wait for them.
//!
//! ```text
//!  program's thread --- CUPTI callback ---> calls ------------------------> spool: a Call
//!                                             | who launched it, and was the gate open?
//!                                             v
//!                                          launches
//!                                             |
//!  device --- CUPTI buffer, flushed by ---> activity ---------------------> spool: a Gpu
//!             `session` ten times a second
//! ```
//!
//! Calls come through callbacks and not as CUPTI's own API records. The cost is the same, and a call is in
//! the spool from its start, so a program that hangs or is killed keeps it.

mod abi;
mod activity;
mod buffers;
mod calls;
mod catalogue;
mod counting;
mod cupti;
mod effects;
mod handover;
mod overdue;
mod pc_sampling;
mod session;

use std::sync::atomic::{AtomicBool, Ordering};
use wakeline_gpu::spool;
use wakeline_spool::Trouble;
use wakeline_spool::record::UNKNOWN;

/// Starts recording, or says in the trace why it cannot.
pub fn attach() {
    static HAS_TRIED: AtomicBool = AtomicBool::new(false);
    if HAS_TRIED.swap(true, Ordering::Relaxed) {
        return;
    }
    match cupti::Cupti::find().and_then(session::start) {
        Ok(()) => handover::watch_for_other_clients(),
        Err(cause) => spool::notice(Trouble::CudaUnavailable, UNKNOWN, &cause),
    }
}

fn report_loss(count: i64, cause: &str) {
    if count != 0 {
        spool::notice(Trouble::GpuRecordsLost, count, cause);
    }
}

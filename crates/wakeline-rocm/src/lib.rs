//! The library that loads into a traced program when it starts AMD's runtimes.
//!
//! ```text
//!  hooks: the runtimes' own ----+---> hip: calls, streams and syncs ---> spool: a Call
//!  sdk: rocprofiler-sdk 1.x ----+          | who launched it, and was the gate open?
//!                               +---> work: kernels, copies and fills -> spool: a Gpu
//! ```
//!
//! A panic here would abort the program, and a file opened here would appear in its trace.

mod hip;
mod hooks;
mod hsa;
mod sdk;
mod work;

use std::ffi::c_char;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use wakeline_gpu::{errno, lock, os, spool};
use wakeline_spool::Trouble;
use wakeline_spool::plugin::Recorder;
use wakeline_spool::record::UNKNOWN;

static IS_INHERITED: AtomicBool = AtomicBool::new(false);

/// Called by HSA as it starts, since `HSA_TOOLS_LIB` names this library.
#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(table: *mut hooks::HsaApiTable, _: u64, _: u64, _: *const *const c_char) -> bool {
    let _errno = errno::Preserved::new();
    if connect() && !sdk::takes_the_place_of_hooks() {
        // SAFETY: HSA passes its own table.
        unsafe { hooks::attach(table) };
    }
    true
}

/// False if this process is not being recorded.
fn connect() -> bool {
    extern "C" fn on_fork_in_child() {
        IS_INHERITED.store(true, Ordering::Relaxed);
    }
    static WATCH_FORKS: Once = Once::new();
    // SAFETY: this library is never unloaded.
    WATCH_FORKS.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(on_fork_in_child)) });
    spool::connect() && recorder().is_some()
}

/// `None` in a forked child. It cannot use the GPU, lacks our threads, and may have copies of held locks.
fn recorder() -> Option<&'static Recorder> {
    spool::recorder().filter(|_| !IS_INHERITED.load(Ordering::Relaxed))
}

/// Starts a thread that takes none of the program's signals.
fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), String> {
    let _signals = os::block_signals();
    thread::Builder::new().spawn(work).map(drop).map_err(|error| format!("Cannot start a thread: {error}"))
}

fn report_unavailable(cause: &str) {
    spool::notice(Trouble::RocmUnavailable, UNKNOWN, cause);
}

fn report_loss(cause: &str) {
    spool::notice(Trouble::GpuRecordsLost, UNKNOWN, cause);
}

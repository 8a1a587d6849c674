//! Tracing through the runtimes' own hooks, for where rocprofiler-sdk is absent.

mod abi;
mod agents;
mod hip_hook;
mod hsa;
mod prompter;

pub use abi::HsaApiTable;

use crate::report_unavailable;
use std::sync::Once;
use std::sync::atomic::{AtomicI64, Ordering};
use wakeline_gpu::spool;
use wakeline_spool::Trouble;
use wakeline_spool::record::UNKNOWN;

/// `table` must be HSA's. A program may stop HSA and start it again.
pub unsafe fn attach(table: *mut HsaApiTable) {
    // SAFETY: the caller's promise.
    agents::learn(unsafe { &*(*table).core_ });
    static FIRST: Once = Once::new();
    FIRST.call_once(|| {
        spool::notice(Trouble::RocmPath, UNKNOWN, "AMD's runtimes are recorded through their own hooks");
        let request = spool::request();
        let cause = "rocprofiler-sdk 1.x, which this process is not using";
        if !request.kernel_counters.is_empty() {
            spool::notice(Trouble::GpuCountersUnavailable, UNKNOWN, &format!("AMD's counters need {cause}"));
        }
        if request.samples_pcs {
            spool::notice(
                Trouble::PcSamplingUnavailable,
                UNKNOWN,
                &format!("AMD's PC sampling needs {cause}"),
            );
        }
    });
    attach_to_hip();
    // SAFETY: the caller's promise.
    unsafe { hsa::attach(&*table) }.unwrap_or_else(|cause| report_unavailable(&cause));
}

fn attach_to_hip() {
    hip_hook::attach().unwrap_or_else(|cause| report_unavailable(&cause));
}

/// HIP's calls and HSA's share these.
fn next_correlation() -> i64 {
    static NEXT: AtomicI64 = AtomicI64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

//! Tracing through the runtimes' own hooks, for where rocprofiler-sdk is absent.

mod abi;
mod agents;
mod hip_hook;
mod prompter;

pub use abi::HsaApiTable;

use std::sync::Once;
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
        let cause = "rocprofiler-sdk 1.x, which this program's ROCm lacks";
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
    hip_hook::attach().unwrap_or_else(|cause| spool::notice(Trouble::RocmUnavailable, UNKNOWN, &cause));
}

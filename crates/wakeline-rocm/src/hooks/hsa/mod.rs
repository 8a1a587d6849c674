//! HSA, through the table of its functions.
//!
//! ```text
//!  table: a stub for each function -> calls: whose is it (origin), and what does it do?
//!                                       |-> queues: packets get a signal of ours --+
//!                                       |-> copies: so do they --------------------+-> flight: until it fires
//!                                       +-> inventory: devices, pools, kernels' names
//! ```

mod calls;
mod copies;
mod flight;
mod inventory;
mod names;
mod queues;
mod table;

use super::abi::HsaApiTable;
use wakeline_gpu::errno;

/// `root` must be HSA's own, as it starts.
pub unsafe fn attach(root: &HsaApiTable) -> Result<(), String> {
    crate::hsa::origin::find_runtimes();
    // SAFETY: the caller's promise.
    unsafe { table::patch(root) }?;
    inventory::learn_pools();
    Ok(())
}

/// Called by the last `hsa_shut_down`, while HSA still works.
#[unsafe(no_mangle)]
extern "C" fn OnUnload() {
    let _errno = errno::Preserved::new();
    if crate::recorder().is_some() {
        flight::abandon();
        inventory::forget();
    }
}

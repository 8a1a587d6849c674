//! Chooses HSA's functions by name, which also finds those that later versions add.

use wakeline_spool::Op;

const WAITS: [&str; 3] = ["hsa_signal_wait_", "hsa_signal_group_wait_", "hsa_amd_signal_wait_"];
const COPIES: &str = "hsa_amd_memory_async_";
const ALLOCATES_OR_FREES: [&str; 9] = [
    "hsa_memory_allocate",
    "hsa_memory_free",
    "hsa_amd_memory_pool_allocate",
    "hsa_amd_memory_pool_free",
    "hsa_amd_memory_lock",
    "hsa_amd_memory_lock_to_pool",
    "hsa_amd_memory_unlock",
    "hsa_amd_vmem_handle_create",
    "hsa_amd_vmem_handle_release",
];

/// The op of the row that a program's own call makes by default. `None` if it makes one only with `--gpu-api all`.
///
/// A call that HIP makes is never the program's own.
pub fn default_op(name: &str) -> Option<Op> {
    match name {
        _ if WAITS.iter().any(|prefix| name.starts_with(prefix)) => Some(Op::Wait),
        // These two block, and HSA tells of no work on the device for them.
        "hsa_memory_copy" | "hsa_amd_memory_fill" => Some(Op::Wait),
        _ if name.starts_with(COPIES) => Some(Op::Launch),
        _ => ALLOCATES_OR_FREES.contains(&name).then_some(Op::Other),
    }
}

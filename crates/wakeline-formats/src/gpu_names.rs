//! What other tools call a GPU's calls, copies and kernel properties, and what our tables call them.

/// The names of copies in `gpu`, and in Kineto. Whether the host's memory was pinned is not known.
pub const COPIES: [(&str, &str); 5] = [
    ("host to device", "Memcpy HtoD (Host -> Device)"),
    ("device to host", "Memcpy DtoH (Device -> Host)"),
    ("device to device", "Memcpy DtoD (Device -> Device)"),
    ("host to host", "Memcpy HtoH (Host -> Host)"),
    ("peer to peer", "Memcpy PtoP (Device -> Device)"),
];
/// The `args` of a kernel in `gpu`, and in Kineto.
pub const KERNEL_ARGUMENTS: [(&str, &str); 4] = [
    ("grid", "grid"),
    ("block", "block"),
    ("registers", "registers per thread"),
    ("shared_memory", "shared memory"),
];

/// Ours for `Memcpy HtoD (Pinned -> Device)`, `CopyHostToDevice` or `MEMORY_COPY_HOST_TO_DEVICE`.
pub fn copy_name(theirs: &str) -> &'static str {
    fn letters(text: &str) -> String {
        text.to_ascii_lowercase().replace(['_', ' '], "")
    }
    // An array is device memory too.
    let short = theirs.split(' ').nth(1).map(|short| short.replace('A', "D"));
    let spelled = letters(theirs);
    let known = COPIES.iter().find(|(ours, kinetos)| {
        kinetos.split(' ').nth(1) == short.as_deref() || spelled.ends_with(&letters(ours))
    });
    known.map_or(if spelled.ends_with("fill") { "fill" } else { "copy" }, |(ours, _)| ours)
}

/// By the rules that give a recorded call its `op`.
pub fn op_of(api: &str, name: &str) -> &'static str {
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    match api {
        "hip" | "cuda" if name.starts_with("__") || has(&["HostFunc", "Node"]) => "other",
        "hip" | "cuda" if has(&["Launch", "Memcpy", "Memset", "MemPrefetch"]) => "launch",
        "hip" | "cuda" if has(&["Synchronize"]) && !has(&["Synchronized"]) => "wait",
        "hsa" if has(&["_signal_wait_", "_group_wait_", "hsa_memory_copy", "hsa_amd_memory_fill"]) => "wait",
        "hsa" if has(&["hsa_amd_memory_async_"]) => "launch",
        "nccl" if name == "ncclSend" => "send",
        "nccl" if name == "ncclRecv" => "receive",
        "nccl" if has(&["Reduce", "Broadcast", "Bcast", "Gather", "Scatter", "AllToAll", "AlltoAll"]) => {
            "collective"
        }
        _ => "other",
    }
}

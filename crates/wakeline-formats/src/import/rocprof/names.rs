//! What rocprofv3's names mean in our tables. The rules are those by which a recorded trace gets its rows.

use super::event::What;
use std::borrow::Cow;

/// An event on the host, by its domain: `HIP_RUNTIME_API_EXT`, or rocprofiler-systems' `rocm_hip_api`.
pub fn on_host<'a>(domain: &str, name: Cow<'a, str>, may_nest: bool, bytes: Option<i64>) -> What<'a> {
    let domain = domain.to_ascii_lowercase();
    let domain = domain.strip_prefix("rocm_").unwrap_or(&domain);
    let api = match domain.split('_').next().unwrap_or_default() {
        "marker" if domain.starts_with("marker_control") || domain.starts_with("marker_name") => {
            "roctx".into()
        }
        "marker" => return What::Region { source: "roctx".into(), name, may_nest },
        // Our own export of a trace from NVIDIA's GPUs.
        "hip" if name.starts_with("cu") => "cuda".into(),
        "hip" => "hip".into(),
        "hsa" => "hsa".into(),
        "rccl" => "nccl".into(),
        library if domain.contains("_api") => library.to_owned().into(),
        _ => return What::Region { source: domain.to_owned().into(), name, may_nest },
    };
    What::Call { api, name, bytes }
}

/// The kind and name of a kernel's row. HIP fills, and often copies, with kernels of its own.
pub fn work_of(kernel: &str) -> (&'static str, &str) {
    match kernel {
        _ if kernel.starts_with("__amd_rocclr_fill") => ("fill", "fill"),
        _ if kernel.starts_with("__amd_rocclr_copy") => ("copy", "copy"),
        _ => ("kernel", kernel.strip_suffix(".kd").unwrap_or(kernel)),
    }
}

/// The files do not say whether a counter adds up. AMD writes counts in capitals, and ratios in camel case.
pub fn counter_kind(name: &str) -> &'static str {
    let stem = name.strip_suffix("_sum").unwrap_or(name);
    let is_camel_case = stem.starts_with(char::is_uppercase) && stem.contains(char::is_lowercase);
    let lower = name.to_ascii_lowercase();
    let is_share =
        ["util", "occupancy", "percent", "pct", "compute_busy"].iter().any(|word| lower.contains(word));
    if is_camel_case || is_share { "level" } else { "count" }
}

//! Chooses the runtime and driver functions to record.
//!
//! A PyTorch step makes twenty other calls for each one that launches or waits, so only those are enabled.
//! They are chosen by name, which also finds the ones that later versions of CUDA add.

use super::abi::SIZE_PARAMETERS;
use wakeline_spool::plugin::Function;
use wakeline_spool::{Family, Op};

pub struct Api {
    pub function: Function,
    pub launches_kernel: bool,
    /// Set for the functions that start and stop a profiler, which work the gate and make no row.
    pub switches: Option<bool>,
    /// The parameter word that holds a size, and the bytes in each unit of it.
    pub size: Option<(usize, u64)>,
}

impl Api {
    /// `callback` is CUPTI's name for a function, such as `cudaMemsetAsync_ptsz_v7000` or `cuMemsetD8_v2`.
    pub fn named(callback: &'static str) -> Option<Self> {
        // As the source spells it: the headers add the suffixes.
        let name = callback.split('_').next()?;
        let verb = name.strip_prefix("cuda").or_else(|| name.strip_prefix("cu"))?;
        let launches_kernel = verb.starts_with("Launch") && verb != "LaunchHostFunc";
        let moves_memory = ["Memcpy", "Memset", "MemPrefetch"].iter().any(|prefix| verb.starts_with(prefix));
        let switches = ["ProfilerStop", "ProfilerStart"].contains(&verb).then_some(verb == "ProfilerStart");
        let op = if launches_kernel || moves_memory || verb == "GraphLaunch" {
            Op::Launch
        } else if verb.ends_with("Synchronize") {
            Op::Wait
        } else if switches.is_some() {
            Op::Other
        } else {
            return None;
        };

        let is_second_version = callback.split('_').any(|suffix| suffix == "v2");
        let revision = if is_second_version { &format!("{name}_v2") } else { name };
        let size =
            SIZE_PARAMETERS.iter().find(|entry| entry.0 == revision).map(|&(_, word, unit)| (word, unit));
        Some(Self { function: Function { name, family: Family::Cuda, op }, launches_kernel, switches, size })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_are_chosen_by_name() {
        for (callback, expected) in [
            ("cudaLaunchKernelExC_ptsz_v11060", Some(("cudaLaunchKernelExC", Op::Launch, None))),
            ("cuGraphLaunch_ptsz", Some(("cuGraphLaunch", Op::Launch, None))),
            ("cudaMemcpy_ptds_v7000", Some(("cudaMemcpy", Op::Launch, Some((2, 1))))),
            ("cuMemsetD32_v2_ptds", Some(("cuMemsetD32", Op::Launch, Some((2, 4))))),
            ("cuMemsetD32", Some(("cuMemsetD32", Op::Launch, None))),
            ("cuCtxSynchronize_v2", Some(("cuCtxSynchronize", Op::Wait, None))),
            ("cudaGraphAddMemcpyNode_v10000", None),
            ("cudaLaunchHostFunc_v2_v13020", None),
            ("cudaStreamWaitEvent_v3020", None),
            ("", None),
        ] {
            let chosen = Api::named(callback).map(|api| (api.function.name, api.function.op, api.size));
            assert_eq!(chosen, expected, "{callback}");
        }
    }
}

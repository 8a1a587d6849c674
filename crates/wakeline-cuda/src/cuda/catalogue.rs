//! Chooses the runtime and driver functions to record.
//!
//! A PyTorch step makes twenty other calls for each one that launches or waits, so those are left out unless
//! asked for. Functions are chosen by name, which also finds the ones that later versions of CUDA add.

use super::abi::SIZE_PARAMETERS;
use super::effects::Effect;
use wakeline_spool::plugin::Function;
use wakeline_spool::{Family, Op};

const MOVES_MEMORY: [&str; 3] = ["Memcpy", "Memset", "MemPrefetch"];
const ALLOCATES_OR_FREES: [&str; 14] = [
    "Malloc",
    "Free",
    "HostAlloc",
    "HostRegister",
    "HostUnregister",
    "MemAlloc",
    "MemFree",
    "MemHostAlloc",
    "MemHostRegister",
    "MemHostUnregister",
    "MemCreate",
    "MemRelease",
    "MemMap",
    "MemUnmap",
];

/// What a function means for those who count or sample kernels.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Launch,
    GraphLaunch,
    Transfer,
    BeginCapture,
    EndCapture,
}

pub struct Api {
    pub function: Function,
    /// The same, when it only does the work of another call.
    pub as_part: Function,
    /// Whether it makes a row by default.
    pub is_main: bool,
    pub role: Option<Role>,
    /// Set for the functions that start and stop a profiler, which work the gate and make no row.
    pub switches: Option<bool>,
    /// The parameter word that holds a size, and the bytes in each unit of it.
    pub size: Option<(usize, u64)>,
    pub effect: Option<Effect>,
    /// Whether the null stream is the calling thread's own.
    pub is_per_thread: bool,
}

impl Api {
    /// `callback` is CUPTI's name for a function, such as `cudaMemsetAsync_ptsz_v7000` or `cuMemsetD8_v2`.
    pub fn named(callback: &'static str) -> Option<Self> {
        // As the source spells it: the headers and the compiler add the rest.
        let mut parts = callback.trim_start_matches('_').split('_');
        let name = parts.next()?;
        let verb = name.strip_prefix("cuda").or_else(|| name.strip_prefix("cu"))?;
        let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| verb.starts_with(prefix));
        let role = match verb {
            "LaunchHostFunc" => None,
            "GraphLaunch" => Some(Role::GraphLaunch),
            "StreamEndCapture" => Some(Role::EndCapture),
            _ if verb.starts_with("StreamBeginCapture") => Some(Role::BeginCapture),
            _ if starts_with_any(&MOVES_MEMORY) => Some(Role::Transfer),
            _ => verb.starts_with("Launch").then_some(Role::Launch),
        };
        let op = match role {
            Some(Role::Launch | Role::GraphLaunch | Role::Transfer) => Op::Launch,
            _ if verb.ends_with("Synchronize") => Op::Wait,
            _ => Op::Other,
        };

        let revision = if parts.clone().any(|suffix| suffix == "v2") { &format!("{name}_v2") } else { name };
        let function = |op| Function { name, family: Family::Cuda, op };
        Some(Self {
            function: function(op),
            as_part: function(Op::Other),
            is_main: op != Op::Other || starts_with_any(&ALLOCATES_OR_FREES),
            role,
            switches: ["ProfilerStop", "ProfilerStart"].contains(&verb).then_some(verb == "ProfilerStart"),
            size: SIZE_PARAMETERS
                .iter()
                .find(|entry| entry.0 == revision)
                .map(|&(_, word, unit)| (word, unit)),
            effect: Effect::of(revision),
            is_per_thread: parts.any(|suffix| suffix.starts_with("pt")),
        })
    }

    pub fn is_always_needed(&self) -> bool {
        self.is_main || self.switches.is_some() || self.effect.is_some() || self.role.is_some()
    }

    pub fn launches_kernel(&self) -> bool {
        self.role == Some(Role::Launch)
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
            ("__cudaLaunchKernel_v13000", Some(("cudaLaunchKernel", Op::Launch, None))),
            ("cudaMallocAsync_ptsz_v11020", Some(("cudaMallocAsync", Op::Other, Some((1, 1))))),
            ("cudaGraphAddMemcpyNode_v10000", None),
            ("cudaLaunchHostFunc_v2_v13020", None),
            ("cudaStreamWaitEvent_v3020", None),
            ("", None),
        ] {
            let chosen = Api::named(callback)
                .filter(|api| api.is_main)
                .map(|api| (api.function.name, api.function.op, api.size));
            assert_eq!(chosen, expected, "{callback}");
        }
    }
}

//! Which GPU is which. The driver numbers its nodes with the CPUs first, and a trace numbers only the GPUs.

use super::abi::*;
use std::env;
use std::sync::Mutex;
use wakeline_spool::record::UNKNOWN;

struct Agents {
    cpus: i64,
    /// The nodes of the GPUs that HSA shows, in its order.
    gpus: Vec<u32>,
    /// The places among those of the ones that HIP shows, if it was told to choose.
    chosen: Option<Vec<Option<usize>>>,
}

static AGENTS: Mutex<Agents> = Mutex::new(Agents { cpus: 0, gpus: Vec::new(), chosen: None });

pub fn learn(core: &CoreApiTable) {
    extern "C" fn add(agent: u64, agents: &mut Vec<u64>) -> u32 {
        agents.push(agent);
        0
    }
    let mut all = Vec::new();
    // SAFETY: `add` gets the vector.
    unsafe { (core.hsa_iterate_agents_fn)(add, &mut all) };
    let ask = |agent, what| {
        let mut answer = u32::MAX;
        // SAFETY: both of the attributes that we ask for have 32 bits.
        unsafe { (core.hsa_agent_get_info_fn)(agent, what, &mut answer) };
        answer
    };
    let of_type = |wanted| all.iter().filter(move |agent| ask(**agent, HSA_AGENT_INFO_DEVICE) == wanted);
    let mut lists = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].into_iter().flat_map(env::var);
    let list = lists.find(|list| !list.is_empty());
    *crate::lock(&AGENTS) = Agents {
        cpus: of_type(HSA_DEVICE_TYPE_CPU).count() as i64,
        gpus: of_type(HSA_DEVICE_TYPE_GPU)
            .map(|agent| ask(*agent, HSA_AMD_AGENT_INFO_DRIVER_NODE_ID))
            .collect(),
        chosen: list.map(|list| list.split(',').map(|entry| entry.trim().parse().ok()).collect()),
    };
}

pub fn number_of_node(node: i64) -> i64 {
    (node - crate::lock(&AGENTS).cpus).max(UNKNOWN)
}

/// `None` if it was chosen by its UUID.
pub fn number_of_ordinal(ordinal: u32) -> Option<i64> {
    let Agents { cpus, gpus, chosen } = &*crate::lock(&AGENTS);
    let place = chosen.as_ref().map_or(Some(ordinal as usize), |chosen| *chosen.get(ordinal as usize)?)?;
    Some(i64::from(*gpus.get(place)?) - cpus)
}

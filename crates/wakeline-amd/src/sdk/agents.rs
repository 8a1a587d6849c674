//! The CPUs and GPUs that the SDK knows, which include those hidden from the process.

use super::abi::*;
use super::{Sdk, list, payload, text};
use std::ffi::c_void;

#[derive(Clone, Debug)]
pub struct Agent {
    pub id: u64,
    /// As `wakeline list devices` numbers it. `None` for a CPU.
    pub device: Option<i64>,
    /// Such as `gfx90a`.
    pub name: String,
    pub compute_units: u32,
    pub clock_mhz: u32,
    /// Whether `ROCR_VISIBLE_DEVICES` lets this process use it.
    pub is_visible: bool,
}

pub(super) type OnAgents = unsafe extern "C" fn(u32, *const *const c_void, usize, &mut Vec<Agent>) -> u32;

impl Sdk {
    pub fn agents(&self) -> Result<Vec<Agent>, String> {
        let (mut agents, size) = (Vec::new(), size_of::<rocprofiler_agent_v0_t>());
        // SAFETY: `add` reads agents of that version and size.
        let status = unsafe {
            (self.functions.query_agents)(ROCPROFILER_AGENT_INFO_VERSION_0, add, size, &mut agents)
        };
        self.check(status, "list the GPUs").map(|()| agents)
    }
}

unsafe extern "C" fn add(_: u32, first: *const *const c_void, count: usize, agents: &mut Vec<Agent>) -> u32 {
    // SAFETY: the SDK passes its agents.
    let all =
        unsafe { list(first, count).iter().filter_map(|agent| payload::<rocprofiler_agent_v0_t>(*agent)) };
    agents.extend(all.map(|agent| Agent {
        id: agent.id,
        device: (agent.r#type == ROCPROFILER_AGENT_TYPE_GPU).then_some(agent.logical_node_type_id.into()),
        // SAFETY: it lasts as long as the agent.
        name: unsafe { text(agent.name) }.unwrap_or_default().to_string_lossy().into(),
        compute_units: agent.cu_count,
        clock_mhz: agent.max_engine_clk_fcompute,
        is_visible: agent.runtime_visibility & 1 != 0,
    }));
    ROCPROFILER_STATUS_SUCCESS
}

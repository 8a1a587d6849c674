//! Tracing as a client of rocprofiler-sdk 1.x.
//!
//! Every service is on from start to end, and each callback asks the gate. So nothing that starts late can open it.

mod calls;
mod code;
mod counting;
mod flusher;
mod hsa_calls;
mod joining;
mod lines;
mod memory;
mod pc_sampling;
mod records;
mod variables;

pub use joining::takes_the_place_of_hooks;

use std::sync::OnceLock;
use wakeline_amd::sdk::{Agent, Sdk};
use wakeline_gpu::spool;
use wakeline_spool::Trouble;

static AGENTS: OnceLock<Vec<Agent>> = OnceLock::new();

/// All that a client may set up, it must set up here, with no call to HIP or HSA. An error means that nothing has started.
fn initialize(sdk: &'static Sdk) -> Result<(), String> {
    let agents = sdk.agents()?;
    let agents = AGENTS.get_or_init(|| agents);
    let context = sdk.create_context()?;
    code::follow(sdk, context)?;
    calls::follow(sdk, context)?;
    hsa_calls::follow(sdk, context)?;
    let buffer = records::follow(sdk, context)?;
    memory::follow(sdk, context, buffer).unwrap_or_else(|cause| crate::report_unavailable(&cause));
    counting::follow(sdk, context);
    sdk.start(context)?;
    flusher::add(buffer);
    if spool::request().samples_pcs {
        pc_sampling::start(sdk, agents);
    }
    Ok(())
}

fn agent(id: u64) -> Option<&'static Agent> {
    AGENTS.get()?.iter().find(|agent| agent.id == id)
}

/// The number of an agent that must be a GPU. If it is none, that is reported.
fn device_of(id: u64) -> Option<i64> {
    let device = agent(id).filter(|agent| agent.is_visible).and_then(|agent| agent.device);
    if device.is_none() {
        let cause =
            "rocprofiler-sdk named an agent that is none of this process's GPUs, so the device is unknown";
        spool::notice(Trouble::RocmUnavailable, 1, cause);
    }
    device
}

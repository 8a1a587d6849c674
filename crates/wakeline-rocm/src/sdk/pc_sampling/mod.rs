//! Sets up PC sampling on each GPU that the process can use.

mod tally;

pub use tally::write;

use super::flusher;
use wakeline_amd::sdk::abi::*;
use wakeline_amd::sdk::services_abi::rocprofiler_pc_sampling_configuration_t as Configuration;
use wakeline_amd::sdk::{Agent, Sdk};
use wakeline_gpu::spool;
use wakeline_spool::Trouble;
use wakeline_spool::record::UNKNOWN;

const BUFFER_BYTES: usize = 8 << 20;
/// Method, unit and interval, the best first. Only stochastic sampling knows why a wave waits.
const CHOICES: [(u32, u32, u64); 2] = [
    (ROCPROFILER_PC_SAMPLING_METHOD_STOCHASTIC, ROCPROFILER_PC_SAMPLING_UNIT_CYCLES, 1 << 20),
    (ROCPROFILER_PC_SAMPLING_METHOD_HOST_TRAP, ROCPROFILER_PC_SAMPLING_UNIT_TIME, 1 << 10),
];

type OnConfigurations = unsafe extern "C" fn(*const Configuration, usize, &mut Vec<Configuration>) -> u32;

wakeline_gpu::functions! {
    struct Sampling {
        safe query = rocprofiler_query_pc_sampling_agent_configurations(u64, OnConfigurations, &mut Vec<Configuration>);
        safe configure = rocprofiler_configure_pc_sampling_service(u64, u64, u32, u32, u64, u64, i32);
    }
}

pub fn start(sdk: &Sdk, agents: &[Agent]) {
    start_all(sdk, agents).unwrap_or_else(|cause| refuse(&cause));
}

fn refuse(cause: &str) {
    spool::notice(Trouble::PcSamplingUnavailable, UNKNOWN, cause);
}

fn start_all(sdk: &Sdk, agents: &[Agent]) -> Result<(), String> {
    let sampling =
        Sampling::resolve(sdk.library).map_err(|missing| format!("rocprofiler-sdk lacks {missing}"))?;
    let (context, mut buffers) = (sdk.create_context()?, Vec::new());
    for (agent, device) in
        agents.iter().filter(|agent| agent.is_visible).filter_map(|agent| Some((agent, agent.device?)))
    {
        match sampling.set_up(sdk, context, agent) {
            Ok(buffer) => buffers.push(buffer),
            Err(cause) => refuse(&format!("Device {device}: {cause}")),
        }
    }
    if !buffers.is_empty() {
        let (kind, enqueue) =
            (ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH, ROCPROFILER_KERNEL_DISPATCH_ENQUEUE);
        sdk.trace_by_callback(context, kind, &[enqueue], tally::on_dispatch, "dispatches")?;
        sdk.start(context)?;
        buffers.into_iter().for_each(flusher::add);
    }
    Ok(())
}

impl Sampling {
    /// Gives the agent's own buffer: a sample does not say where it is from.
    fn set_up(&self, sdk: &Sdk, context: u64, agent: &Agent) -> Result<u64, String> {
        let mut choice = self.choose(sdk, agent)?;
        let buffer = sdk.create_buffer(context, BUFFER_BYTES, tally::on_samples, agent.id as usize)?;
        let configure =
            |(method, unit, interval)| (self.configure)(context, agent.id, method, unit, interval, buffer, 0);
        if configure(choice) != ROCPROFILER_STATUS_SUCCESS {
            // Another process may have got there first. Then only its settings are on offer.
            choice = self.choose(sdk, agent)?;
            sdk.check(configure(choice), "start PC sampling")?;
        }
        let (_, unit, interval) = choice;
        let units_per_us = if unit == ROCPROFILER_PC_SAMPLING_UNIT_CYCLES { agent.clock_mhz } else { 1 };
        let period_ns = interval as f64 * 1e3 / f64::from(units_per_us.max(1));
        tally::set_weight(agent.id, period_ns / f64::from(agent.compute_units.max(1)));
        Ok(buffer)
    }

    fn choose(&self, sdk: &Sdk, agent: &Agent) -> Result<(u32, u32, u64), String> {
        unsafe extern "C" fn add(
            first: *const Configuration,
            count: usize,
            all: &mut Vec<Configuration>,
        ) -> u32 {
            let mut next = first;
            for _ in 0..count {
                // SAFETY: the SDK passes that many, each of which begins with its size.
                unsafe {
                    all.push(*next);
                    next = next.byte_add((*next).size as usize);
                }
            }
            ROCPROFILER_STATUS_SUCCESS
        }
        let mut offers = Vec::new();
        sdk.check((self.query)(agent.id, add, &mut offers), "offer PC sampling")?;
        let choice = CHOICES.into_iter().find_map(|(method, unit, interval)| {
            let offer = offers.iter().find(|offer| (offer.method, offer.unit) == (method, unit))?;
            Some((method, unit, interval.max(offer.min_interval).min(offer.max_interval)))
        });
        choice.ok_or_else(|| format!("{} or its driver has no PC sampling", agent.name))
    }
}

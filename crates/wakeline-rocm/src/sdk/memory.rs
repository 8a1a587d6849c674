//! What the process takes of each device's memory through HSA, and what HSA takes for its kernels' scratch.

use super::{agent, device_of};
use wakeline_amd::sdk::abi::*;
use wakeline_amd::sdk::services_abi::*;
use wakeline_amd::sdk::{Sdk, payload};
use wakeline_gpu::errno;
use wakeline_gpu::memory::{self, Block};

pub fn follow(sdk: &Sdk, context: u64, buffer: u64) -> Result<(), String> {
    sdk.trace_by_callback(
        context,
        ROCPROFILER_CALLBACK_TRACING_MEMORY_ALLOCATION,
        &[],
        on_event,
        "allocations",
    )?;
    sdk.trace_to_buffer(context, ROCPROFILER_BUFFER_TRACING_SCRATCH_MEMORY, buffer, "scratch memory")
}

unsafe extern "C" fn on_event(event: rocprofiler_callback_tracing_record_t, _: *mut u64, _: usize) {
    let _errno = errno::Preserved::new();
    // SAFETY: that is this kind's payload.
    let data = unsafe { payload::<rocprofiler_callback_tracing_memory_allocation_data_t>(event.payload) };
    let Some(data) = data.filter(|data| data.address != 0 && crate::recorder().is_some()) else { return };
    match (event.operation, event.phase) {
        (
            ROCPROFILER_MEMORY_ALLOCATION_ALLOCATE | ROCPROFILER_MEMORY_ALLOCATION_VMEM_ALLOCATE,
            ROCPROFILER_CALLBACK_PHASE_EXIT,
        ) if agent(data.agent_id).is_none_or(|agent| agent.device.is_some()) => {
            allocated(data.address, data.agent_id, data.allocation_size)
        }
        // On entry, because another thread can be given the address before the call has returned.
        (
            ROCPROFILER_MEMORY_ALLOCATION_FREE | ROCPROFILER_MEMORY_ALLOCATION_VMEM_FREE,
            ROCPROFILER_CALLBACK_PHASE_ENTER,
        ) => freed(data.address),
        _ => {}
    }
}

pub fn on_scratch(record: &rocprofiler_buffer_tracing_scratch_memory_record_t) {
    // It has no address. A queue has a main block and one marked as its alternative.
    let key = 1 << 63 | record.queue_id << 1 | u64::from(record.flags >> 1 & 1);
    match record.operation {
        ROCPROFILER_SCRATCH_MEMORY_ALLOC => allocated(key, record.agent_id, record.allocation_size),
        _ => freed(key),
    }
}

fn allocated(address: u64, agent: u64, bytes: u64) {
    if let Some(device) = device_of(agent) {
        memory::lock().allocated(address, Block { device, context: 0, bytes });
    }
}

fn freed(address: u64) {
    memory::lock().freed(address..address.saturating_add(1));
}

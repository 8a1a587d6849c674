//! Kernels and copies, as they come out of the SDK's buffer.

use super::{agent, code, device_of, memory};
use crate::work::{Shape, TO_HOST, Work};
use std::collections::BTreeMap;
use std::sync::Mutex;
use wakeline_amd::sdk::abi::*;
use wakeline_amd::sdk::services_abi::*;
use wakeline_amd::sdk::{Sdk, list, payload};
use wakeline_gpu::{errno, spool};
use wakeline_spool::record::UNKNOWN;
use wakeline_spool::{GpuKind, Trouble};

const BUFFER_BYTES: usize = 4 << 20;
/// Forgetting one only drops its direction and size.
const MAX_TRANSFERS: usize = 1 << 16;

/// The direction and bytes that a call named, by correlation. HIP does fills and many copies with kernels of its own.
static TRANSFERS: Mutex<BTreeMap<u64, (u32, u64)>> = Mutex::new(BTreeMap::new());

/// Gives the buffer.
pub fn follow(sdk: &Sdk, context: u64) -> Result<u64, String> {
    let buffer = sdk.create_buffer(context, BUFFER_BYTES, on_records, 0)?;
    sdk.trace_to_buffer(context, ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH, buffer, "kernels")?;
    sdk.trace_to_buffer(context, ROCPROFILER_BUFFER_TRACING_MEMORY_COPY, buffer, "copies")?;
    Ok(buffer)
}

pub fn expect_transfer(correlation: u64, direction: u32, bytes: u64) {
    let mut transfers = crate::lock(&TRANSFERS);
    transfers.insert(correlation, (direction, bytes));
    if transfers.len() > MAX_TRANSFERS {
        transfers.pop_first();
    }
}

unsafe extern "C" fn on_records(
    _: u64,
    _: u64,
    headers: *const &rocprofiler_record_header_t,
    count: usize,
    _: usize,
    dropped: u64,
) {
    let _errno = errno::Preserved::new();
    if crate::recorder().is_none() {
        return;
    }
    // SAFETY: the SDK passes its records, and a header gives its payload's type.
    let is_unreadable = |header: &&&rocprofiler_record_header_t| unsafe {
        match (header.category == ROCPROFILER_BUFFER_CATEGORY_TRACING).then_some(header.kind) {
            Some(ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH) => payload(header.payload).map(on_kernel),
            Some(ROCPROFILER_BUFFER_TRACING_MEMORY_COPY) => payload(header.payload).map(on_copy),
            Some(ROCPROFILER_BUFFER_TRACING_SCRATCH_MEMORY) => {
                payload(header.payload).map(memory::on_scratch)
            }
            _ => None,
        }
        .is_none()
    };
    // SAFETY: as above.
    let unreadable = unsafe { list(headers, count) }.iter().filter(is_unreadable).count() as u64;
    for (lost, cause) in [
        (dropped, "rocprofiler-sdk dropped records"),
        (unreadable, "rocprofiler-sdk gave records of an unknown kind or size"),
    ] {
        if lost > 0 {
            spool::notice(Trouble::GpuRecordsLost, lost as i64, cause);
        }
    }
}

fn on_kernel(record: &rocprofiler_buffer_tracing_kernel_dispatch_record_t) {
    let (dispatch, correlation) = (&record.dispatch_info, record.correlation_id[1]);
    let name = code::kernel_name(dispatch.kernel_id).unwrap_or_else(|| {
        spool::notice(Trouble::RocmUnavailable, 1, "rocprofiler-sdk did not name a kernel");
        Default::default()
    });
    let mut work = Work {
        kind: GpuKind::Kernel,
        name: &name,
        times: [record.start_timestamp, record.end_timestamp],
        device: device_of(dispatch.agent_id).unwrap_or(UNKNOWN),
        queue: dispatch.queue_id as i64,
        correlation: correlation as i64,
        bytes: UNKNOWN,
    };
    let is_fill = name.starts_with(b"__amd_rocclr_fill");
    if is_fill || name.starts_with(b"__amd_rocclr_copy") {
        let transfer = crate::lock(&TRANSFERS).remove(&correlation);
        work.bytes = transfer.map_or(UNKNOWN, |(_, bytes)| bytes as i64);
        (work.kind, work.name) = match is_fill {
            true => (GpuKind::Fill, &b"fill"[..]),
            false => (GpuKind::Copy, name_of_copy(transfer.map_or(0, |(direction, _)| direction))),
        };
        return work.record(|_, _| {});
    }
    work.record(|label, _| {
        Shape::of_threads(dispatch.grid_size, dispatch.workgroup_size, dispatch.group_segment_size.into())
            .describe(label);
        if dispatch.private_segment_size > 0 {
            label.argument("scratch_memory", dispatch.private_segment_size);
        }
    });
}

fn on_copy(record: &rocprofiler_buffer_tracing_memory_copy_record_t) {
    let correlation = record.correlation_id[1];
    crate::lock(&TRANSFERS).remove(&correlation);
    let is_gpu = |id| agent(id).is_some_and(|agent| agent.device.is_some());
    let device = match record.operation {
        ROCPROFILER_MEMORY_COPY_HOST_TO_HOST => None,
        _ => device_of(if is_gpu(record.src_agent_id) { record.src_agent_id } else { record.dst_agent_id }),
    };
    let work = Work {
        kind: GpuKind::Copy,
        name: name_of_copy(record.operation),
        times: [record.start_timestamp, record.end_timestamp],
        device: device.unwrap_or(UNKNOWN),
        // A copy engine does it.
        queue: UNKNOWN,
        correlation: correlation as i64,
        bytes: record.bytes as i64,
    };
    work.record(|_, _| {});
}

fn name_of_copy(direction: u32) -> &'static [u8] {
    match direction {
        ROCPROFILER_MEMORY_COPY_HOST_TO_HOST => b"host to host",
        ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE => b"host to device",
        ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST => TO_HOST,
        ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE => b"device to device",
        _ => b"copy",
    }
}

//! Turns CUPTI's activity records into ours.

use super::abi::*;
use std::ffi::CStr;
use wakeline_gpu::label::Label;
use wakeline_gpu::launches;
use wakeline_gpu::syncs::Queue;
use wakeline_nvidia::devices::host_number;
use wakeline_spool::plugin::{Loss, Recorder};
use wakeline_spool::record::{Gpu, UNKNOWN};
use wakeline_spool::{Channel, GpuKind, MonotonicNs, Ticks};

pub const KINDS: [u32; 4] = [
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
];

/// Records the work in one buffer.
pub struct Decoder {
    recorder: &'static Recorder,
    text: Vec<u8>,
}

impl Decoder {
    pub fn new(recorder: &'static Recorder) -> Self {
        Self { recorder, text: Vec::new() }
    }

    /// `activity` must point to a whole record of CUPTI's. False if it is wanted, but lacks its times.
    pub unsafe fn record(&mut self, activity: *const u32) -> bool {
        // SAFETY: the caller's promise.
        let Some(Decoded { mut work, context, node, mut label }) =
            (unsafe { decode(activity, &mut self.text) })
        else {
            return true;
        };
        let mut launches = launches::lock();
        work.correlation = match work.correlation {
            0 => UNKNOWN,
            id => launches.correlation(id as u32),
        };
        let launch = launches.find(work.correlation);
        // Under the lock, so that a sync which is not yet noted ends later than this.
        work.observed = (self.recorder.now)();
        if let Some(launch) = &launch {
            let queues = [Queue::Context(context.into()), Queue::Stream(work.stream as u64)];
            work.observed = launches.observed(launch, queues, work.observed);
            (work.tid, work.launched) = (launch.tid, launch.began);
        }
        drop(launches);

        // Work may come from a call that we do not record, or from a launch that is long forgotten.
        if !launch.map_or_else(|| (self.recorder.records)(Channel::Gpu), |launch| launch.is_wanted) {
            return true;
        }
        if work.start.0 == 0 || work.end < work.start {
            return false;
        }
        if node != 0 {
            label.argument("graph", node >> 32);
            label.argument("node", node as u32);
        }
        self.recorder.append(&work, label.finish(), Loss::Event);
        true
    }
}

struct Decoded<'a> {
    work: Gpu,
    context: u32,
    /// The graph's id, and then the node's number in it. Zero outside graphs.
    node: u64,
    label: Label<'a>,
}

/// The fields that all four kinds of record have, each in its own place.
macro_rules! decoded {
    ($kind:ident, $record:ident, $bytes:expr, $label:expr) => {
        Decoded {
            work: Gpu {
                kind: GpuKind::$kind,
                tid: 0,
                start: MonotonicNs($record.start),
                end: MonotonicNs($record.end),
                device: host_number($record.deviceId),
                stream: $record.streamId.into(),
                correlation: $record.correlationId.into(),
                bytes: $bytes,
                launched: Ticks(0),
                observed: Ticks(0),
            },
            context: $record.contextId,
            node: $record.graphNodeId,
            label: $label,
        }
    };
}

unsafe fn decode(activity: *const u32, text: &mut Vec<u8>) -> Option<Decoded<'_>> {
    // SAFETY: a record is aligned, and starts with the kind that gives its type. CUPTI owns a kernel's name.
    unsafe {
        Some(match *activity {
            CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                let kernel = &*activity.cast::<CUpti_ActivityKernel>();
                let CUpti_ActivityKernel { gridX, gridY, gridZ, blockX, blockY, blockZ, name, .. } = *kernel;
                let name = if name.is_null() { c"" } else { CStr::from_ptr(name) };
                let mut label = Label::new(text, name.to_bytes());
                label.argument("grid", format_args!("[{gridX},{gridY},{gridZ}]"));
                label.argument("block", format_args!("[{blockX},{blockY},{blockZ}]"));
                label.argument("registers", kernel.registersPerThread);
                let shared = kernel.staticSharedMemory.saturating_add(kernel.dynamicSharedMemory);
                label.argument("shared_memory", shared);
                decoded!(Kernel, kernel, UNKNOWN, label)
            }
            CUPTI_ACTIVITY_KIND_MEMCPY => {
                let copy = &*activity.cast::<CUpti_ActivityMemcpy>();
                decoded!(Copy, copy, copy.bytes as i64, Label::new(text, direction(copy.copyKind)))
            }
            CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                let copy = &*activity.cast::<CUpti_ActivityMemcpyPtoP>();
                let mut label = Label::new(text, direction(copy.copyKind));
                label.argument("from_device", host_number(copy.srcDeviceId));
                label.argument("to_device", host_number(copy.dstDeviceId));
                decoded!(Copy, copy, copy.bytes as i64, label)
            }
            CUPTI_ACTIVITY_KIND_MEMSET => {
                let fill = &*activity.cast::<CUpti_ActivityMemset>();
                decoded!(Fill, fill, fill.bytes as i64, Label::new(text, b"fill"))
            }
            _ => return None,
        })
    }
}

/// An array is device memory too.
fn direction(copy_kind: u8) -> &'static [u8] {
    match copy_kind {
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOD | CUPTI_ACTIVITY_MEMCPY_KIND_HTOA => b"host to device",
        CUPTI_ACTIVITY_MEMCPY_KIND_DTOH | CUPTI_ACTIVITY_MEMCPY_KIND_ATOH => b"device to host",
        CUPTI_ACTIVITY_MEMCPY_KIND_DTOD
        | CUPTI_ACTIVITY_MEMCPY_KIND_DTOA
        | CUPTI_ACTIVITY_MEMCPY_KIND_ATOD
        | CUPTI_ACTIVITY_MEMCPY_KIND_ATOA => b"device to device",
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOH => b"host to host",
        CUPTI_ACTIVITY_MEMCPY_KIND_PTOP => b"peer to peer",
        _ => b"copy",
    }
}

//! The program's own queues. HSA shows us their packets on the way to the device, which times a kernel by
//! writing into its signal. The program may have given none, or one that it shares or reuses, so each gets ours.

use super::calls::Launching;
use super::flight::{self, Flight};
use super::inventory;
use super::table::{Arguments, hsa, is_success};
use crate::hooks::abi::{hsa_kernel_dispatch_packet_t as Packet, *};
use crate::report_unavailable;
use crate::work::{Shape, Work};
use std::collections::{BTreeMap, VecDeque};
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use wakeline_gpu::{errno, spool};
use wakeline_spool::plugin::{Function, Recorder};
use wakeline_spool::record::UNKNOWN;
use wakeline_spool::{Channel, GpuKind, Trouble};

pub struct Queue {
    /// That of its `hsa_queue_t`.
    pub address: u64,
    agent: u64,
    device: i64,
    id: i64,
    /// The function that last rang its doorbell.
    rung_with: Option<&'static Function>,
    /// The index of the first packet that we have not seen.
    unseen: u64,
    /// By index, the correlations of the recorded launches whose packets HSA has yet to show us.
    announced: BTreeMap<u64, i64>,
    pub running: VecDeque<Kernel>,
}

pub struct Kernel {
    pub ours: u64,
    pub theirs: u64,
    name: Option<Arc<[u8]>>,
    shape: Shape,
    correlation: i64,
}

fn type_of(header: u16) -> u16 {
    header & 0xff
}

/// `arguments` must be those of `hsa_queue_create`.
pub unsafe fn create(arguments: &Arguments, pass_on: impl Fn() -> u64) -> u64 {
    let &[agent, size, kind, on_error, data, private_bytes, group_bytes, answer, ..] = arguments;
    let Some(device) = inventory::device_of(agent) else { return pass_on() };
    // SAFETY: it has the same parameters. All who ask for a cooperative queue share one, so it cannot be wrapped.
    let is_wrapped = kind as u32 != HSA_QUEUE_TYPE_COOPERATIVE
        && is_success(unsafe {
            hsa!(hsa_amd_queue_intercept_create(
                agent,
                size,
                kind,
                on_error,
                data,
                private_bytes,
                group_bytes,
                answer
            ))
        });
    if !is_wrapped {
        let result = pass_on();
        if is_success(result) {
            report_unavailable("HSA cannot show the kernels of a queue that is cooperative or very small");
        }
        return result;
    }
    // SAFETY: HSA has just made this queue, and the callback has the type that it expects.
    let (address, doorbell, id, is_shown) = unsafe {
        let address = *(answer as *const u64);
        let hsa_queue_t { doorbell_signal: doorbell, id, .. } = *(address as *const hsa_queue_t);
        hsa!(hsa_amd_profiling_set_profiler_enabled(address, 1));
        let result = hsa!(hsa_amd_queue_intercept_register(address, on_packets as *const (), doorbell));
        (address, doorbell, id as i64, is_success(result))
    };
    if is_shown {
        let (announced, running) = Default::default();
        let queue = Queue { address, agent, device, id, rung_with: None, unseen: 0, announced, running };
        flight::lock().queues.insert(doorbell, queue);
        flight::watch();
    } else {
        report_unavailable("HSA refused to show the kernels of a queue");
    }
    0
}

pub fn destroy(address: u64, pass_on: impl Fn() -> u64) -> u64 {
    let queue = {
        let mut flight = flight::lock();
        flight.collect_all();
        // First, because another thread can be given the same handles before this call has returned.
        flight.doorbell_of(address).and_then(|doorbell| flight.queues.remove(&doorbell))
    };
    let result = pass_on();
    if let Some(queue) = queue {
        let lost =
            queue.unfinished() - queue.running.iter().filter_map(|kernel| queue.finish(kernel)).count();
        if lost > 0 {
            spool::notice(Trouble::GpuRecordsLost, lost as i64, "A queue was destroyed with kernels in it");
        }
    }
    result
}

/// If `signal` is a doorbell, makes a launch of each new kernel in its queue, and gives the last still open.
///
/// This cannot wait until HSA shows the packets: if the device is behind, that is later and on another thread.
pub fn announce(recorder: &Recorder, function: &'static Function, signal: u64) -> Option<Launching> {
    let mut flight = flight::lock();
    let queue = flight.queues.get_mut(&signal)?;
    queue.rung_with = Some(function);
    // SAFETY: the queue exists while it is listed.
    let (ring, size, end) = unsafe {
        let hsa_queue_t { base_address, size, .. } = *(queue.address as *const hsa_queue_t);
        let cleared = hsa!(hsa_queue_load_read_index_scacquire(queue.address)) + u64::from(size);
        (
            base_address,
            u64::from(size),
            cleared.min(hsa!(hsa_queue_load_write_index_scacquire(queue.address))),
        )
    };
    let mut last: Option<Launching> = None;
    while queue.unseen < end {
        // SAFETY: it lies within the ring, and starts with its header.
        let header = unsafe { AtomicU16::from_ptr(ring.add((queue.unseen % size) as usize).cast()) };
        match type_of(header.load(Ordering::Acquire)) {
            HSA_PACKET_TYPE_INVALID => break,
            HSA_PACKET_TYPE_KERNEL_DISPATCH => {
                last.into_iter().for_each(|launching| launching.end(recorder, true, UNKNOWN));
                last = Launching::begin(recorder, function);
                queue.announced.extend(last.as_ref().map(|launching| (queue.unseen, launching.correlation)));
            }
            _ => {}
        }
        queue.unseen += 1;
    }
    last
}

unsafe extern "C" fn on_packets(
    packets: *const Packet,
    count: u64,
    first_index: u64,
    doorbell: u64,
    write: unsafe extern "C" fn(*const Packet, u64),
) {
    let _errno = errno::Preserved::new();
    // SAFETY: HSA passes that many.
    let packets = unsafe { slice::from_raw_parts(packets, count as usize) };
    let mut rewritten = Vec::with_capacity(2 * packets.len());
    let mut flight = crate::recorder().map(|recorder| (recorder, flight::lock()));
    for (index, packet) in (first_index..).zip(packets) {
        match flight.as_mut().and_then(|(recorder, flight)| follow(recorder, flight, doorbell, index, packet))
        {
            Some(ours) => {
                rewritten.push(Packet { completion_signal: ours, ..*packet });
                rewritten.extend((packet.completion_signal != 0).then(|| barrier_after(packet)));
            }
            None => rewritten.push(*packet),
        }
    }
    drop(flight);
    // SAFETY: HSA copies them. It allows only one call that finds the device's queue full.
    unsafe { write(rewritten.as_ptr(), rewritten.len() as u64) };
}

/// Gives our signal, if this is a kernel to record.
fn follow(
    recorder: &Recorder,
    flight: &mut Flight,
    doorbell: u64,
    index: u64,
    packet: &Packet,
) -> Option<u64> {
    let theirs = packet.completion_signal;
    flight.forget_times(theirs);
    let queue = flight.queues.get_mut(&doorbell)?;
    let was_seen = index < queue.unseen;
    queue.unseen = queue.unseen.max(index + 1);
    let correlation = match queue.rung_with {
        _ if type_of(packet.header) != HSA_PACKET_TYPE_KERNEL_DISPATCH => return None,
        _ if was_seen => queue.announced.remove(&index)?,
        // Another thread has written it since this one rang.
        Some(function) => {
            let launching = Launching::begin(recorder, function)?;
            let correlation = launching.correlation;
            launching.end(recorder, true, UNKNOWN);
            correlation
        }
        None => (recorder.records)(Channel::Gpu).then_some(0)?,
    };
    let ours = flight::new_signal(HSA_AMD_SIGNAL_AMD_GPU_ONLY)?;
    let threads = [packet.grid_size_x, packet.grid_size_y, packet.grid_size_z];
    let block = [packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z].map(u32::from);
    let shape = Shape::of_threads(threads, block, packet.group_segment_size.into());
    let name = inventory::name_of(packet.kernel_object);
    queue.running.push_back(Kernel { ours, theirs, name, shape, correlation });
    Some(ours)
}

/// It has the device fire the program's signal once the kernel is over, and before any later packet's.
fn barrier_after(kernel: &Packet) -> Packet {
    let release_fence = kernel.header & (0b11 << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE);
    let header = HSA_PACKET_TYPE_BARRIER_AND | (1 << HSA_PACKET_HEADER_BARRIER) | release_fence;
    Packet { header, completion_signal: kernel.completion_signal, ..Packet::default() }
}

impl Queue {
    pub fn unfinished(&self) -> usize {
        self.running.len() + self.announced.len()
    }

    /// If it is over, records it, destroys our signal and gives its times.
    pub fn finish(&self, kernel: &Kernel) -> Option<[u64; 2]> {
        let mut times = [0_u64; 2];
        // SAFETY: the signal is ours, and the answer is a start and an end.
        unsafe {
            if hsa!(hsa_signal_load_scacquire(kernel.ours)) as i64 > 0 {
                return None;
            }
            hsa!(hsa_amd_profiling_get_dispatch_time(self.agent, kernel.ours, &raw mut times));
            hsa!(hsa_signal_destroy(kernel.ours));
        }
        let work = Work {
            kind: GpuKind::Kernel,
            name: kernel.name.as_deref().unwrap_or_default(),
            times,
            device: self.device,
            queue: self.id,
            correlation: kernel.correlation,
            bytes: UNKNOWN,
        };
        work.record(|label, _| kernel.shape.describe(label));
        Some(times)
    }
}

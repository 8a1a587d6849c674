//! Samples, switches and mappings from `perf_event`.
//!
//! The events are opened on the launcher itself, switched off. The command inherits them, and its
//! `exec` switches them on for it and all its descendants.

mod record;
mod ring;

use crate::job::Job;
use perf_event_open_sys::bindings as perf;
use record::Header;
use ring::Ring;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use wakeline_arch::unwind::PERF_REGISTER_MASK;

/// A ring is to hold the samples of this long, and all together no more than this.
const RING_NS: u64 = 300_000_000;
const ALL_RINGS_BYTES: usize = 64 << 20;
/// Any user may lock the second for each CPU, though only once.
const RING_BYTES: [usize; 3] = [32 << 10, 512 << 10, 4 << 20];

/// Among many samplers a ring may be this small. It still holds eight stacks of 16 KiB.
const CROWDED_RING_BYTES: usize = 128 << 10;

const FEW_CPUS: u32 = 16;

/// How much of the host a sampler may take.
#[derive(Clone, Copy)]
pub struct Room {
    /// The job is followed to CPUs outside the affinity that it starts with.
    pub may_move: bool,
    /// How many share the host's locked memory.
    pub samplers: usize,
}

/// An event, and how many of it there are to a sample.
#[derive(Clone, Copy)]
pub struct Trigger {
    pub kind: u32,
    pub config: [u64; 3],
    pub excludes_user: bool,
    pub excludes_kernel: bool,
    pub period: u64,
}

impl Trigger {
    fn cpu_time(period: u64, with_kernel: bool) -> Self {
        let (kind, config) = (perf::PERF_TYPE_SOFTWARE, [perf::PERF_COUNT_SW_CPU_CLOCK.into(), 0, 0]);
        Self { kind, config, excludes_user: false, excludes_kernel: !with_kernel, period }
    }
}

pub struct Perf {
    events: Vec<OwnedFd>,
    rings: Vec<Ring>,
    pub ring_bytes: usize,
    pub samples_kernel: bool,
    /// The kernel's stamps take no notice of a time namespace.
    clock_offset_ns: i64,
}

impl Perf {
    pub fn open(period_ns: u64, trigger: Option<Trigger>, room: Room) -> io::Result<Self> {
        let cpus = usable_cpus(room.may_move)?;
        let stack_bytes: usize =
            if period_ns >= 4_000_000 && trigger.is_none() { 32 << 10 } else { 16 << 10 };
        let [least, usual, most] = RING_BYTES;
        let wanted =
            trigger.map_or((stack_bytes * (RING_NS / period_ns) as usize).next_power_of_two(), |_| most);
        let share = 1 << (ALL_RINGS_BYTES / (cpus.len() * room.samplers).max(1)).max(1).ilog2();
        let floor = if room.samplers > 1 { CROWDED_RING_BYTES } else { usual };
        let mut ring_bytes = wanted.max(usual).min(share).clamp(floor, most);
        loop {
            let open = |samples_kernel| {
                let trigger = trigger.unwrap_or(Trigger::cpu_time(period_ns, samples_kernel));
                let attributes = attributes(trigger, stack_bytes.min(ring_bytes / 8));
                let events: io::Result<_> = cpus.iter().map(|cpu| open_event(attributes, *cpu)).collect();
                events.map(|events| (events, samples_kernel))
            };
            let (events, samples_kernel) = open(trigger.is_none()).or_else(|_| open(false))?;
            let clock_offset_ns = time_namespace_offset();
            let mut perf = Self { events, rings: Vec::new(), ring_bytes, samples_kernel, clock_offset_ns };
            match perf.map_rings() {
                Ok(()) => return Ok(perf),
                Err(_) if ring_bytes > least => ring_bytes /= 2,
                Err(error) => {
                    return Err(io::Error::other(format!("no memory can be locked for its rings: {error}")));
                }
            }
        }
    }

    pub fn map_rings(&mut self) -> io::Result<()> {
        self.rings =
            self.events.iter().map(|event| Ring::map(event, self.ring_bytes)).collect::<Result<_, _>>()?;
        Ok(())
    }

    /// A fork would not get them.
    pub fn unmap_rings(&mut self) {
        self.rings.clear();
    }

    /// Each becomes readable with a sample.
    pub fn events(&self) -> &[OwnedFd] {
        &self.events
    }

    /// Applies the records up to `horizon`, in the order of their times.
    pub fn drain(&mut self, horizon: u64, job: &mut Job) {
        let offset = self.clock_offset_ns;
        let next = |index: usize, ring: &Ring| {
            let time = ring.peek(Header::from_word(ring.peek(0)?).time_offset())?.wrapping_add_signed(offset);
            (time <= horizon).then_some(Reverse((time, index)))
        };
        self.rings.iter_mut().for_each(Ring::refresh);
        let mut queue: BinaryHeap<_> =
            self.rings.iter().enumerate().filter_map(|(index, ring)| next(index, ring)).collect();
        while let Some(Reverse((time, index))) = queue.pop() {
            let ring = &mut self.rings[index];
            let header = Header::from_word(ring.peek(0).unwrap_or(0));
            ring.take(header.length, |bytes| _ = record::apply(header, bytes, time, job));
            queue.extend(next(index, ring));
        }
    }
}

fn attributes(trigger: Trigger, stack_bytes: usize) -> perf::perf_event_attr {
    let mut attributes = perf::perf_event_attr {
        type_: trigger.kind,
        size: size_of::<perf::perf_event_attr>() as u32,
        config: trigger.config[0],
        sample_type: record::SAMPLE_FIELDS,
        sample_regs_user: PERF_REGISTER_MASK,
        sample_stack_user: stack_bytes as u32,
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    attributes.__bindgen_anon_1.sample_period = trigger.period;
    attributes.__bindgen_anon_3.config1 = trigger.config[1];
    attributes.__bindgen_anon_4.config2 = trigger.config[2];
    attributes.__bindgen_anon_2.wakeup_events = 1;
    attributes.set_exclude_user(trigger.excludes_user.into());
    attributes.set_exclude_kernel(trigger.excludes_kernel.into());
    attributes.set_exclude_hv(trigger.excludes_kernel.into());
    attributes.set_disabled(1);
    attributes.set_enable_on_exec(1);
    attributes.set_inherit(1);
    attributes.set_use_clockid(1);
    attributes.set_sample_id_all(1);
    attributes.set_context_switch(1);
    attributes.set_task(1);
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_mmap(1);
    attributes.set_mmap2(1);
    attributes
}

fn open_event(mut attributes: perf::perf_event_attr, cpu: usize) -> io::Result<OwnedFd> {
    let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the attributes give their own size, and a descriptor that comes back is ours.
    unsafe {
        match perf_event_open_sys::perf_event_open(&mut attributes, 0, cpu as i32, -1, flags) {
            fd @ 0.. => Ok(OwnedFd::from_raw_fd(fd)),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// All that the command could choose; or if those are many and not `may_move`, those that it starts on.
fn usable_cpus(may_move: bool) -> io::Result<Vec<usize>> {
    let (given, mut all) = (sched_getaffinity(None)?, CpuSet::new());
    (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
    let mut usable = given;
    if sched_setaffinity(None, &all).is_ok() {
        usable = sched_getaffinity(None).unwrap_or(given);
        // Setting the same again would stop the job from following a cpuset that grows.
        if usable != given {
            sched_setaffinity(None, &given)?;
        }
    }
    if !may_move && usable.count() > FEW_CPUS {
        usable = given;
    }
    Ok((0..CpuSet::MAX_CPU).filter(|cpu| usable.is_set(*cpu)).collect())
}

fn time_namespace_offset() -> i64 {
    let offsets = std::fs::read("/proc/self/timens_offsets").unwrap_or_default();
    let parts =
        wakeline_proc::numbers::<i64>(wakeline_proc::value_of(&offsets, "monotonic").unwrap_or_default());
    parts.fold(0, |sum: i64, part| sum.wrapping_mul(1_000_000_000).wrapping_add(part))
}

//! What AMD's tools know of a job.

use serde::Deserialize;
use std::path::PathBuf;

/// A kind of record, which has a table of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Domain {
    Hsa,
    Hip,
    Marker,
    Kernel,
    Copy,
    /// rocprofv3 has none: it sees the kernels with which HIP fills.
    Fill,
    Rccl,
    Counters,
    TrapSamples,
    StochasticSamples,
}

impl Domain {
    pub const ALL: [Self; 10] = [
        Self::Hsa,
        Self::Hip,
        Self::Marker,
        Self::Kernel,
        Self::Copy,
        Self::Fill,
        Self::Rccl,
        Self::Counters,
        Self::TrapSamples,
        Self::StochasticSamples,
    ];

    pub fn label(self) -> &'static str {
        self.names().0
    }

    /// Its name in summaries, its table, and the table of its statistics if it has one.
    pub(super) fn names(self) -> (&'static str, &'static str, Option<&'static str>) {
        match self {
            Self::Hsa => ("HSA_API", "hsa_api_trace", Some("hsa_api_stats")),
            Self::Hip => ("HIP_API", "hip_api_trace", Some("hip_api_stats")),
            Self::Marker => ("MARKER_API", "marker_api_trace", Some("marker_api_stats")),
            Self::Kernel => ("KERNEL_DISPATCH", "kernel_trace", Some("kernel_stats")),
            Self::Copy => ("MEMORY_COPY", "memory_copy_trace", Some("memory_copy_stats")),
            Self::Fill => ("MEMORY_FILL", "memory_fill_trace", Some("memory_fill_stats")),
            Self::Rccl => ("RCCL_API", "rccl_api_trace", Some("rccl_api_stats")),
            Self::Counters => ("COUNTER_COLLECTION", "counter_collection", None),
            Self::TrapSamples => ("PC_SAMPLING_HOST_TRAP", "pc_sampling_host_trap", None),
            Self::StochasticSamples => ("PC_SAMPLING_STOCHASTIC", "pc_sampling_stochastic", None),
        }
    }
}

#[derive(Clone, Default)]
pub struct Process {
    /// Its `process` in the trace.
    pub key: Option<i64>,
    pub host: String,
    pub pid: Option<i64>,
    pub parent_pid: Option<i64>,
    pub rank: Option<i64>,
    pub command: Option<String>,
    pub start: Option<i64>,
    pub end: Option<i64>,
    /// How the paths of its files begin. No other process has the same.
    pub prefix: PathBuf,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub domain: Domain,
    /// Finer than the domain, such as `HSA_AMD_EXT_API`.
    pub kind: &'static str,
    pub name: &'a str,
    pub tid: Option<i64>,
    pub correlation: Option<i64>,
    pub start: i64,
    pub end: i64,
    pub detail: Detail<'a>,
}

#[derive(Clone, Copy)]
pub enum Detail<'a> {
    Call,
    Marker { source: &'a str },
    Kernel(&'a Kernel<'a>),
    Counters(&'a Kernel<'a>, &'a [Reading]),
    Transfer(&'a Transfer),
    Samples { count: i64, dispatch: Option<i64>, place: Option<&'a str>, stall: Option<&'a str> },
}

pub struct Kernel<'a> {
    /// Before it is truncated or renamed.
    pub function: &'a str,
    /// After it is truncated, if it is.
    pub label: &'a str,
    pub region: Option<&'a str>,
    /// The same for each launch of a function in one process.
    pub id: i64,
    /// Counts the process's kernels, from 1.
    pub dispatch: i64,
    /// Counts those of this function, from 1.
    pub iteration: i64,
    pub launched_at: Option<i64>,
    pub device: Option<i64>,
    pub stream: Option<i64>,
    pub(super) shape: Shape,
}

/// Summed over the counter's instances.
pub struct Reading {
    pub name: String,
    pub value: Option<f64>,
}

pub struct Transfer {
    pub from: Option<Agent>,
    pub to: Option<Agent>,
    pub stream: Option<i64>,
    pub bytes: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Agent {
    Cpu,
    Gpu(i64),
}

impl Agent {
    /// Among all of the host's.
    pub fn number(self) -> i64 {
        if let Self::Gpu(device) = self { device.saturating_add(1) } else { 0 }
    }

    /// Its type, and its number among those of that type.
    pub fn typed(self) -> (&'static str, i64) {
        if let Self::Gpu(device) = self { ("GPU", device) } else { ("CPU", 0) }
    }
}

/// The `args` of a row of `gpu`.
#[derive(Default, Deserialize)]
pub(super) struct Shape {
    grid: Option<[i64; 3]>,
    block: Option<[i64; 3]>,
    pub registers: Option<i64>,
    pub shared_memory: Option<i64>,
    pub scratch_memory: Option<i64>,
    pub from_device: Option<i64>,
    pub to_device: Option<i64>,
}

impl Shape {
    pub fn workgroup(&self) -> [Option<i64>; 3] {
        [0, 1, 2].map(|axis| Some(self.block?[axis]))
    }

    /// In threads, where a trace has it in blocks.
    pub fn grid(&self) -> [Option<i64>; 3] {
        [0, 1, 2].map(|axis| self.grid?[axis].checked_mul(self.block?[axis]))
    }
}

pub(super) fn volume(sides: [Option<i64>; 3]) -> Option<i64> {
    sides.into_iter().try_fold(1_i64, |volume, side| volume.checked_mul(side?))
}

impl Record<'_> {
    pub fn kernel(&self) -> Option<&Kernel<'_>> {
        if let Detail::Kernel(kernel) | Detail::Counters(kernel, _) = self.detail {
            Some(kernel)
        } else {
            None
        }
    }

    pub(super) fn agents(&self) -> impl Iterator<Item = Agent> {
        let agents = match self.detail {
            Detail::Kernel(kernel) | Detail::Counters(kernel, _) => [kernel.device.map(Agent::Gpu), None],
            Detail::Transfer(transfer) => [transfer.from, transfer.to],
            _ => [None; 2],
        };
        agents.into_iter().flatten()
    }
}

//! The names that mean the same on every vendor's GPU.

use super::Mode;

pub struct Portable {
    pub name: &'static str,
    pub unit: &'static str,
    pub description: &'static str,
    pub nvidia: Spellings,
    /// In either mode: a counter of rocprofiler-sdk's, and what to multiply the sum of its instances by.
    pub amd: (&'static str, f64),
}

/// A vendor's metrics for it in each mode. The first that a chip has is used.
pub struct Spellings {
    device: &'static [&'static str],
    kernel: &'static [&'static str],
}

impl Spellings {
    const fn same(metrics: &'static [&'static str]) -> Self {
        Self { device: metrics, kernel: metrics }
    }

    pub fn of(&self, mode: Mode) -> &'static [&'static str] {
        match mode {
            Mode::Device => self.device,
            Mode::Kernel => self.kernel,
        }
    }
}

pub const ALL: &[Portable] = &[
    Portable {
        name: "gpu.dram_read_bytes",
        unit: "bytes",
        description: "Bytes read from the GPU's memory",
        nvidia: Spellings::same(&["dram__bytes_read.sum", "dram__bytes_op_read.sum"]),
        amd: ("FETCH_SIZE", 1024.0),
    },
    Portable {
        name: "gpu.dram_write_bytes",
        unit: "bytes",
        description: "Bytes written to the GPU's memory",
        nvidia: Spellings::same(&["dram__bytes_write.sum", "dram__bytes_op_write.sum"]),
        amd: ("WRITE_SIZE", 1024.0),
    },
    Portable {
        name: "gpu.instructions",
        unit: "instructions",
        description: "Instructions executed, counted once for each warp",
        nvidia: Spellings { device: &["sm__inst_executed_realtime.sum"], kernel: &["sm__inst_executed.sum"] },
        amd: ("SQ_INSTS", 1.0),
    },
    Portable {
        name: "gpu.occupancy",
        unit: "percent",
        description: "Resident warps, as a share of the most that fit",
        nvidia: Spellings {
            device: &["sm__warps_active_realtime.avg.pct_of_peak_sustained_elapsed"],
            kernel: &["sm__warps_active.avg.pct_of_peak_sustained_active"],
        },
        amd: ("OccupancyPercent", 1.0),
    },
    Portable {
        name: "gpu.compute_busy",
        unit: "percent",
        description: "The share of the time that a multiprocessor had work, averaged over all of them",
        nvidia: Spellings::same(&["sm__cycles_active.avg.pct_of_peak_sustained_elapsed"]),
        amd: ("GPU_UTIL", 1.0),
    },
];

pub fn find(name: &str) -> Option<&'static Portable> {
    ALL.iter().find(|portable| portable.name.eq_ignore_ascii_case(name))
}

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    ALL.iter().map(|portable| portable.name)
}

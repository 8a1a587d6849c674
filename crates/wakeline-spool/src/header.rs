//! The start of the spool, which every process keeps mapped.

use crate::counters::{Event, MAX_EVENTS};
use crate::{Gate, Journal, Now};
use core::ffi::CStr;
use core::sync::atomic::{AtomicU32, AtomicU64};

/// The last byte is the version of everything in this crate: raise it with any change of layout.
pub const MAGIC: u64 = u64::from_le_bytes(*b"WAKELIN\x09");

/// Names the spool's file to the processes of a job.
pub const SPOOL_VARIABLE: &CStr = c"WAKELINE_SPOOL";

/// Lists the sources whose tools `wakeline as` takes the place of, with commas. It is not for users.
pub const STAND_IN_VARIABLE: &str = "_WAKELINE_AS";

pub const HEADER_BYTES: usize = 16 << 10;
pub const MAX_CHUNKS: usize = 112 << 10;
/// The header and the chunks' states. Its creator backs it with storage.
pub const CONTROL_BYTES: usize = HEADER_BYTES + MAX_CHUNKS;

/// Room for the variables that load Wakeline.
pub const VARIABLES_BYTES: usize = 2048;
pub const GPU_REQUEST_BYTES: usize = 8192;
pub const MAX_REGION_NAME_BYTES: usize = 256;
pub const MAX_RANK_RANGES: usize = 64;

/// The settings that take effect inside the program. They never change.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Plan {
    pub chunks: u32,
    /// Nonzero if [`crate::Ticks`] are the cycle counter's.
    pub counts_cycles: u16,
    /// Nonzero if the spool is on a tmpfs.
    pub is_in_memory: u16,
    pub follows_children: u16,
    /// How many tools each process loads. See [`crate::tool::LINK_SUFFIX`].
    pub tool_count: u16,
    /// A bit for each [`crate::Channel`] that is recorded.
    pub channels: u32,
    /// The first and last step to record.
    pub steps: [u64; 2],
    /// Zero if every rank is recorded.
    pub rank_range_count: u32,
    /// Zero if no region works the gate.
    pub region_name_bytes: u32,
    /// How many of the header's `events` each thread opens.
    pub event_count: u32,
    /// Nonzero if it reads them at the ends of regions; and if a collector was started to take them.
    pub counts_regions: u16,
    pub has_launcher: u16,
    pub rank_ranges: [[u32; 2]; MAX_RANK_RANGES],
    pub region_name: [u8; MAX_REGION_NAME_BYTES],
}

impl Plan {
    /// A process without a rank is always recorded.
    pub fn records_rank(&self, rank: Option<u32>) -> bool {
        let mut ranges = self.rank_ranges.iter().take(self.rank_range_count as usize);
        self.rank_range_count == 0
            || rank.is_none_or(|rank| ranges.any(|[first, last]| (*first..=*last).contains(&rank)))
    }

    pub fn region_name(&self) -> &[u8] {
        self.region_name.get(..self.region_name_bytes as usize).unwrap_or_default()
    }
}

/// It has no padding, and any bytes are a header. Fields that are written often lie in other cache
/// lines than the start of the gate, which every event reads.
#[repr(C)]
pub struct Header {
    pub magic: u64,
    pub gate: Gate,
    pub plan: Plan,

    /// The last number given to a program image.
    pub images: AtomicU32,
    /// Changes whenever the collector has freed chunks.
    pub frees: AtomicU32,
    /// A reader sets this to ask for everything so far, and the collector clears it when done.
    pub seal_wanted: AtomicU32,
    /// A bit for each [`crate::Condition`] that has ever held, and the two that are named below.
    pub conditions_met: AtomicU32,
    /// Rows that found no room.
    pub lost_events: AtomicU64,
    /// Other records that found no room, such as the end of a region or a process's command.
    pub lost_details: AtomicU64,

    pub journal: Journal,
    pub events: [Event; MAX_EVENTS],

    /// `NAME=value` strings, each ended by a zero, and then an empty one. `LD_PRELOAD` is first.
    pub variables: [u8; VARIABLES_BYTES],
    /// JSON for the vendors' libraries, and then zeros.
    pub gpu_request: [u8; GPU_REQUEST_BYTES],
}

impl Header {
    /// A bit of `conditions_met`: under `--torch-ops`, some process has loaded PyTorch.
    pub const TORCH_MET: u32 = 1 << 30;
    /// Another: under `--steps` from 0, some process has gone past the last.
    pub const STEP_ZERO_LEFT: u32 = 1 << 31;

    /// Must follow each start and stop, and each change to the holders of a condition.
    pub fn gate_has_moved(&self, now: &impl Now) {
        self.journal.note(now.exact(), self.gate.is_open(now));
    }
}

const _: () = assert!(
    size_of::<Header>() == 5912 + VARIABLES_BYTES + GPU_REQUEST_BYTES,
    "the layout changed: raise MAGIC"
);
const _: () = assert!(size_of::<Header>() <= HEADER_BYTES);

//! The start of the spool, which every process keeps mapped.

use core::ffi::CStr;
use core::sync::atomic::{AtomicU32, AtomicU64};

/// The last byte is the version of everything in this crate: raise it with any change of layout.
pub const MAGIC: u64 = u64::from_le_bytes(*b"WAKELIN\x01");

/// Names the spool's file to the processes of a job.
pub const SPOOL_VARIABLE: &CStr = c"WAKELINE_SPOOL";

pub const HEADER_BYTES: usize = 4096;
pub const MAX_CHUNKS: usize = 124 << 10;
/// The header and the chunks' states. Its creator backs it with storage.
pub const CONTROL_BYTES: usize = HEADER_BYTES + MAX_CHUNKS;

/// Room for the variables that load Wakeline.
pub const VARIABLES_BYTES: usize = 3072;

/// Each group of fields with one set of writers has a cache line to itself.
#[repr(C)]
pub struct Header {
    pub magic: u64,
    pub chunks: u32,
    /// Nonzero if [`crate::Ticks`] are the cycle counter's.
    pub counts_cycles: u32,
    pub follows_children: u32,
    /// Nonzero while events are recorded.
    pub gate: AtomicU32,
    _settings: [u64; 5],

    /// The last number given to a program image.
    pub images: AtomicU32,
    _images: [u32; 15],

    /// Changes whenever the collector has freed chunks.
    pub frees: AtomicU32,
    /// A reader sets this to ask for everything so far, and the collector clears it when done.
    pub seal_wanted: AtomicU32,
    _collector: [u64; 7],

    /// Rows that found no room.
    pub lost_events: AtomicU64,
    /// Other records that found no room, such as the end of a region or a process's command.
    pub lost_details: AtomicU64,
    _losses: [u64; 6],

    /// `NAME=value` strings, each ended by a zero, and then an empty one. `LD_PRELOAD` is first.
    pub variables: [u8; VARIABLES_BYTES],
}

const _: () = assert!(size_of::<Header>() == 256 + VARIABLES_BYTES, "the layout changed: raise MAGIC");
const _: () = assert!(size_of::<Header>() <= HEADER_BYTES);

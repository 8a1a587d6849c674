//! What the collector and the server tell each other.

use crate::clock::Grid;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::ops::Range;
use wakeline_gpu::Reading;
use wakeline_gpu::counters::{Entry, Mode, Refusal};

/// The hidden command that runs [`super::serve`].
pub const SERVER_COMMAND: &str = "serve-gpu-counters";

/// The replies to each end with [`Reply::Done`].
#[derive(Serialize, Deserialize)]
pub enum Order {
    Survey {
        with_every_name: bool,
    },
    NameAmdCounters,
    /// Check the names, and in device mode take hold of the counters.
    Prepare {
        names: Vec<String>,
        mode: Mode,
    },
    Begin {
        spool: OsString,
        grid: Grid,
    },
    /// Report everything up to now.
    Flush,
    End,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Survey(Survey),
    /// The first AMD GPU's.
    AmdCounters {
        architecture: Option<String>,
        names: Vec<String>,
    },
    /// The user's, in a name.
    Mistake(Refusal),
    /// A diagnostic's cause.
    Unavailable(String),
    Lost(String),
    /// There is something to begin.
    Holding,
    Interval(Interval),
    Done,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub device: i64,
    /// Of the host's monotonic clock.
    pub times: Range<u64>,
    pub readings: Vec<Reading>,
}

/// What the first GPU can count.
#[derive(Default, Serialize, Deserialize)]
pub struct Survey {
    pub entries: Vec<Entry>,
    /// What a trial of its counters ran into.
    pub problem: Option<Refusal>,
}

//! From readings of totals to the increases that were made while the gate was open.

mod accounts;
mod gpus;
mod openings;
mod pace;
mod poller;

pub use accounts::Accounts;
pub use gpus::{GpuPoller, UsedGpus};
pub use openings::Openings;
use pace::Pace;
pub use poller::Poller;

use crate::clock::EpochNs;
use std::ops::Range;
use wakeline_counters::telemetry::Reading;
use wakeline_trace::tables::Origin;

/// The counts of one process, host or device over a time, and its levels at the end of that.
pub struct Stretch {
    pub origin: Origin,
    pub device: Option<i64>,
    pub times: Range<EpochNs>,
    pub readings: Vec<Reading>,
}

//! Sums of the work whose timestamps were outside their window.

use super::repair::Placed;
use crate::clock::EpochNs;
use crate::decode::thread::known;
use crate::diagnostics::Diagnostic;
use crate::output::Rows;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;
use wakeline_spool::record::UNKNOWN;
use wakeline_trace::tables::Origin;

/// A higher number is damage, and is summed as unknown.
const MAX_DEVICE: i64 = 4096;

const FAULTS: [(Diagnostic, &str); 3] = [
    (Diagnostic::GpuTimestampsMoved, "was moved later, to start after its launch"),
    (Diagnostic::GpuTimestampsMoved, "was moved earlier, to end before the host saw it finished"),
    (
        Diagnostic::GpuWorkTooLong,
        "lasted longer than from its launch until the host saw it finished, and was moved to its launch",
    ),
];

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Sum {
    count: i64,
    largest_ns: u64,
    first: EpochNs,
}

/// By device, in the order of [`FAULTS`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Moves(BTreeMap<i64, [Sum; FAULTS.len()]>);

impl Moves {
    pub fn note(&mut self, device: i64, Placed { timing, start }: &Placed) {
        let fault = match start.cmp(&timing.start) {
            _ if timing.outlasts_window() => 2,
            std::cmp::Ordering::Equal => return,
            std::cmp::Ordering::Greater => 0,
            std::cmp::Ordering::Less => 1,
        };
        let device = if (0..MAX_DEVICE).contains(&device) { device } else { UNKNOWN };
        let sum = &mut self.0.entry(device).or_default()[fault];
        sum.first = if sum.count == 0 { EpochNs(*start) } else { sum.first.min(EpochNs(*start)) };
        (sum.count, sum.largest_ns) = (sum.count + 1, sum.largest_ns.max(start.abs_diff(timing.start)));
    }

    pub fn count(&self) -> i64 {
        self.0.values().flatten().map(|sum| sum.count).sum()
    }

    pub fn push_rows(&self, rows: &mut Rows, origin: &Origin) {
        for (device, sums) in &self.0 {
            let device = known(*device).map_or("a GPU".into(), |number| format!("GPU {number}"));
            for (sum, (diagnostic, what)) in sums.iter().zip(FAULTS).filter(|(sum, _)| sum.count > 0) {
                let largest = Duration::from_nanos(sum.largest_ns);
                let cause = format!("Work on {device} {what}. The largest move was {largest:?}");
                rows.diagnose(origin, sum.first, diagnostic, Some(sum.count), &cause);
            }
        }
    }
}

//! When the next reading is due.

use super::Openings;
use crate::clock::EpochNs;
use wakeline_settings::Settings;

/// More than the collector sleeps, so that one reading falls just inside a window's end.
const BEFORE_EDGE_NS: i64 = 15_000_000;

pub struct Pace {
    interval_ns: i64,
    pub read_at: EpochNs,
    not_before: EpochNs,
}

impl Pace {
    pub fn new(settings: &Settings, read_at: EpochNs) -> Self {
        Self { interval_ns: settings.interval.nanoseconds().max(1) as i64, read_at, not_before: EpochNs(0) }
    }

    pub fn is_due(&self, now: EpochNs, openings: &Openings) -> bool {
        let Some(opened) = openings.open_since() else { return false };
        let last_call = openings.next_edge.map(|edge| EpochNs(edge.0.saturating_sub(BEFORE_EDGE_NS)));
        let mut moments = [self.read_at.interval_end(self.interval_ns), opened].into_iter().chain(last_call);
        now >= self.not_before && moments.any(|moment| self.read_at < moment && moment <= now)
    }

    /// Puts readings off so that they take at most one part in `thrift` of a core.
    pub fn note_cost(&mut self, began: EpochNs, cpu_ns: i64, thrift: i64) {
        self.not_before = EpochNs(began.0 + cpu_ns * thrift);
    }
}

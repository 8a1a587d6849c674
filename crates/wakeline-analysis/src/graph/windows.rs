//! The stretches of time that the graph covers, when a trace has more rows than it can hold.
//!
//! They are the first `kept_ns` of each period. Halving that keeps a subset of the rows, so each
//! host can do it alone, and the graph is then built as if the time between had not been.

use serde::{Deserialize, Serialize};
use wakeline_trace::{Result, Trace};

const COUNT: i64 = 16;
/// Of a whole job. A graph takes about 150 bytes for each.
const MOST_ROWS: usize = 500_000;
const LEAST_ROWS_A_HOST: usize = 2_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Windows {
    origin_ns: i64,
    period_ns: i64,
    kept_ns: i64,
    pub(super) rows_a_host: usize,
}

impl Windows {
    /// They cover everything, until they are halved.
    pub fn of(trace: &Trace, hosts: usize) -> Result<Self> {
        let extent = trace.extent()?;
        let period_ns = (extent.end.saturating_sub(extent.start) / COUNT).clamp(1, i64::MAX / 64);
        Ok(Self {
            // Starting up is not typical of a job, so the first window is half a period in.
            origin_ns: extent.start.saturating_sub(period_ns / 2),
            period_ns,
            kept_ns: period_ns,
            rows_a_host: (MOST_ROWS / hosts).max(LEAST_ROWS_A_HOST),
        })
    }

    pub(super) fn halve(&mut self) {
        self.kept_ns = (self.kept_ns / 2).max(1);
    }

    pub(super) fn narrower(self, other: Self) -> Self {
        if other.kept_ns < self.kept_ns { other } else { self }
    }

    pub(crate) fn share(&self) -> f64 {
        self.kept_ns as f64 / self.period_ns as f64
    }

    #[inline]
    pub(super) fn touches(&self, start: i64, end: i64) -> bool {
        self.kept_ns == self.period_ns || {
            let phase = start.saturating_sub(self.origin_ns).rem_euclid(self.period_ns);
            phase < self.kept_ns || end.saturating_sub(start) >= self.period_ns - phase
        }
    }

    /// The graph's time for one of the trace's.
    pub(crate) fn squeeze(&self, time_ns: i64) -> i64 {
        // A damaged time must not overflow the sums that follow.
        let since =
            time_ns.saturating_sub(self.origin_ns).clamp(-self.period_ns, (COUNT + 8) * self.period_ns);
        since.div_euclid(self.period_ns) * self.kept_ns + since.rem_euclid(self.period_ns).min(self.kept_ns)
    }

    /// The trace's time for one of the graph's.
    pub(crate) fn stretch(&self, time: i64) -> i64 {
        let since = time.div_euclid(self.kept_ns) * self.period_ns + time.rem_euclid(self.kept_ns);
        self.origin_ns.saturating_add(since)
    }
}

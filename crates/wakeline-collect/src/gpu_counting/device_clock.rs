//! From a device's clock to the host's, with nothing assumed of the device's but its unit.
//!
//! A sample is over before it is taken, so each taking bounds the offset between the clocks. Among the recent
//! ones, some came just after a sample's end. Forgetting the old ones follows drift.

use std::collections::VecDeque;
use std::ops::Range;
use wakeline_gpu::counters::Sample;

/// A few seconds' worth.
const BOUNDS_KEPT: usize = 64;

#[derive(Default)]
pub struct DeviceClock {
    /// On the host's clock. It serves a short job, whose few takings may all be slow.
    pub first_begins_by: Option<u64>,
    bounds: VecDeque<i64>,
    offset: i64,
    /// Where the last sample ended, on the device's clock and on the host's.
    last_end: Option<(u64, u64)>,
}

impl DeviceClock {
    /// `samples` had been taken by `now`.
    pub fn observe(&mut self, samples: &[Sample], now: u64) {
        let Some(newest) = samples.last() else { return };
        self.bounds
            .extend(self.first_begins_by.take().map(|time| time.wrapping_sub(samples[0].times.start) as i64));
        if self.bounds.len() >= BOUNDS_KEPT {
            self.bounds.pop_front();
        }
        self.bounds.push_back(now.wrapping_sub(newest.times.end) as i64);
        self.offset = self.bounds.iter().copied().min().unwrap_or(0);
    }

    /// The results never overlap, are never empty, and touch where the samples do.
    pub fn place(&mut self, times: &Range<u64>) -> Range<u64> {
        let on_host = |time: u64| time.wrapping_add_signed(self.offset);
        let start = match self.last_end {
            Some((device, host)) if device == times.start => host,
            _ => on_host(times.start).max(self.placed_until()),
        };
        let end = on_host(times.end).max(start + 1);
        self.last_end = Some((times.end, end));
        start..end
    }

    pub fn placed_until(&self) -> u64 {
        self.last_end.map_or(0, |(_, host)| host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_an_hour_of_drift_either_way_through_late_takings() {
        const MS: u64 = 1_000_000;
        for gain_each_ms in [-50, 50] {
            let on_device = |ms: u64| (1 << 60) + ms * MS.wrapping_add_signed(gain_each_ms);
            let mut clock = DeviceClock::default();
            for step in 0..72_000 {
                let times = on_device(50 * step)..on_device(50 * step + 50);
                let (truth, lateness) = ((1000 + 50 * step + 50) * MS, step % 7 * 3 * MS);
                clock.observe(&[Sample { times: times.clone(), values: Vec::new() }], truth + lateness);
                let before = clock.placed_until();
                let placed = clock.place(&times);
                assert!(placed.end.abs_diff(truth) < MS / 4 && (step == 0 || placed.start == before));
            }
        }
    }
}

//! The counters of one kernel.

use super::Reading;
use crate::clock::EpochNs;
use crate::counting::{Scope, Stretch};
use wakeline_gpu::counters::unpack;
use wakeline_spool::record::GpuCounts;

impl Reading<'_> {
    /// `None` if it is damaged.
    pub(super) fn gpu_counts(&mut self, counts: &GpuCounts, text: &[u8]) -> Option<()> {
        let (readings, start) = (unpack(text)?, self.clock.at_monotonic(counts.start));
        let stretch = Stretch {
            origin: &self.image.origin,
            scope: Scope::Kernel(Some(counts.tid)),
            times: start..EpochNs(start.0.saturating_add(counts.dur_ns)),
        };
        let launch = (counts.device, Some(counts.correlation));
        self.census.formulas.push_gpu_counts(
            self.rows,
            &stretch,
            launch,
            readings,
            &mut self.image.totals.kernels,
        );
        Some(())
    }
}

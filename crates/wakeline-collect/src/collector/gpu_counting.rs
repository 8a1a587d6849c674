//! The collector's dealings with the sampling of GPU counters.

use super::Collector;
use crate::clock::Grid;
use crate::counting::{Scope, Stretch};
use crate::diagnostics::Diagnostic;
use crate::gpu_counting::{Link, Order, Reply};
use wakeline_spool::MonotonicNs;

impl Collector {
    /// Just before the command is started.
    pub(crate) fn start_gpu_counting(&mut self) {
        self.order_gpu_counting(&Order::Begin {
            spool: self.folder.spool_path().into(),
            grid: Grid::new(&self.job.settings, &self.state.clock),
        });
    }

    pub(super) fn order_gpu_counting(&mut self, order: &Order) {
        self.gpu_link.iter_mut().for_each(|link| link.order(order));
    }

    pub(super) fn take_gpu_counts(&mut self) {
        for reply in self.gpu_link.as_mut().map(|link| link.take()).unwrap_or_default() {
            match reply {
                Reply::Interval(interval) => {
                    let (state, origin) = (&mut self.state, &self.job.origin());
                    let at = |time| state.clock.at_monotonic(MonotonicNs(time));
                    let times = at(interval.times.start)..at(interval.times.end);
                    state.census.formulas.push_gpu_counts(
                        &mut self.rows,
                        &Stretch { origin, scope: Scope::Device, times },
                        (interval.device, None),
                        interval.readings,
                        &mut state.gpu_totals,
                    );
                }
                Reply::Unavailable(cause) => self.diagnose(Diagnostic::GpuCountersUnavailable, cause),
                Reply::Lost(cause) => self.diagnose_count(Diagnostic::GpuCountersLost, None, &cause),
                _ => {}
            }
        }
    }

    pub(super) fn finish_gpu_counting(&mut self) {
        self.order_gpu_counting(&Order::End);
        self.take_gpu_counts();
        self.gpu_link.take().iter_mut().for_each(Link::end_server);
        let totals = std::mem::take(&mut self.state.gpu_totals);
        self.state.census.formulas.push_gpu_totals(
            &mut self.rows,
            &self.job.origin(),
            Scope::Device,
            &totals,
        );
    }
}

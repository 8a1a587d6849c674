//! Reads a whole GPU. The SDK takes no samples by itself, and gives totals since its context was started.

use super::abi::ROCPROFILER_COUNTER_FLAG_NONE;
use super::nature::Nature;
use super::selection::{Selection, UNWRITTEN};
use super::service::Service;
use super::warnings::Warnings;
use std::mem;
use wakeline_gpu::Reading;
use wakeline_gpu::counters::{Batch, Refusal, Sample, Sampler};
use wakeline_gpu::os::monotonic_ns;

const PERIOD_NS: u64 = 10_000_000;
/// A ratio of totals says little of the last moment, so the counters must start anew for each sample. What
/// happens while they do is not counted, which a longer period makes less of.
const PERIOD_WITH_RESTARTS_NS: u64 = 50_000_000;

pub struct Polled {
    service: &'static Service,
    selection: Selection,
    restarts: bool,
    /// While it runs: the time and the totals of the last reading.
    last: Option<(u64, Vec<f64>)>,
    batch: Batch,
    failure: Option<Refusal>,
    has_gone_back: bool,
}

impl Polled {
    /// Tries a reading, so that a faulty SDK is found out before the job starts.
    pub fn new(service: &'static Service, selection: Selection) -> Result<Self, Refusal> {
        let restarts = selection.natures().any(|nature| nature == Nature::Level);
        let batch = Batch::default();
        let mut polled =
            Self { service, selection, restarts, last: None, batch, failure: None, has_gone_back: false };
        polled.start()?;
        polled.read()?;
        polled.halt().map(|()| polled)
    }

    fn read(&self) -> Result<Vec<f64>, Refusal> {
        let Service { api, context, .. } = *self.service;
        // With room for more than are due, so that those can be told from a failure.
        let mut records = vec![UNWRITTEN; 2 * self.selection.cell_count()];
        let mut count = records.len();
        // SAFETY: there is room for `count` records, and the call is over when it returns.
        let status = unsafe {
            (api.functions.sample)(
                context,
                0,
                ROCPROFILER_COUNTER_FLAG_NONE,
                records.as_mut_ptr(),
                &mut count,
            )
        };
        api.check("read the counters", status)?;
        records.truncate(count);
        self.selection.cells(&records)
    }

    fn sample(&mut self, may_restart: bool) -> Result<(), Refusal> {
        let Some((start, before)) = self.last.clone() else { return Ok(()) };
        let (totals, end) = (self.read()?, monotonic_ns());
        let mut has_gone_back = false;
        let increase = |((total, before), nature): ((&f64, f64), Nature)| match nature {
            Nature::Count if *total < before && !self.restarts => {
                has_gone_back = true;
                f64::NAN
            }
            Nature::Count => total - before,
            _ => *total,
        };
        let cells: Vec<f64> = totals.iter().zip(before).zip(self.selection.natures()).map(increase).collect();
        if has_gone_back && !mem::replace(&mut self.has_gone_back, true) {
            let gpu = self.service.gpu;
            self.batch
                .losses
                .push(format!("A counter of GPU {gpu} went backwards, so some of its values are NULL"));
        }
        self.batch
            .samples
            .push(Sample { times: start..end, values: self.selection.values(&cells).collect() });
        self.last = Some((end, totals));
        if self.restarts && may_restart {
            self.halt()?;
            self.begin(Some(end))?;
        }
        Ok(())
    }

    fn begin(&mut self, since: Option<u64>) -> Result<(), Refusal> {
        Warnings::during(|| {
            self.service.start(self.selection.config)?;
            self.last = Some((since.unwrap_or_else(monotonic_ns), vec![0.0; self.selection.cell_count()]));
            Ok(())
        })
    }

    fn halt(&mut self) -> Result<(), Refusal> {
        self.last.take().map_or(Ok(()), |_| self.service.stop())
    }
}

impl Sampler for Polled {
    fn counters(&self) -> Vec<Reading> {
        self.selection.counters().collect()
    }

    fn start(&mut self) -> Result<(), Refusal> {
        self.begin(None)
    }

    fn stop(&mut self) -> Result<(), Refusal> {
        self.failure.take().map_or_else(|| self.sample(false), Err).and(self.halt())
    }

    fn poll(&mut self) {
        let period_ns = if self.restarts { PERIOD_WITH_RESTARTS_NS } else { PERIOD_NS };
        if self.failure.is_none()
            && self.last.as_ref().is_some_and(|(at, _)| monotonic_ns() - at >= period_ns)
        {
            self.failure = self.sample(true).err();
        }
    }

    /// The samples from before a failure come first, and the failure at the next call.
    fn take(&mut self) -> Result<Batch, Refusal> {
        match &self.failure {
            Some(failure) if self.batch.samples.is_empty() => Err(failure.clone()),
            _ => Ok(Batch { is_on_host_clock: true, ..mem::take(&mut self.batch) }),
        }
    }
}

impl Drop for Polled {
    fn drop(&mut self) {
        let _ = self.halt();
    }
}

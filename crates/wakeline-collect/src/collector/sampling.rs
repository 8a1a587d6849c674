//! The collector's dealings with the sampler.

use super::Collector;
use crate::decode::{Sample, Sampled};
use crate::diagnostics::Diagnostic;
use crate::samples::{self, GateReader};
use std::io;
use std::ops::Range;
use wakeline_sample::{Prepared, Report, Sampler};
use wakeline_spool::{MonotonicNs, rank_from};

impl Collector {
    /// Just before the command is started.
    pub(crate) fn prepare_sampling(&mut self) -> Option<Prepared> {
        let settings = Some(&self.job.settings).filter(|settings| samples::is_wanted(settings))?;
        // A rank has been given its CPUs, and following each to all the host's would be dear.
        let may_move = rank_from(|variable| std::env::var(variable).ok()).is_none();
        let prepare =
            |spool| Prepared::new(settings.sample_rate.0, may_move, Box::new(GateReader::new(spool)));
        self.spool.for_header().map(prepare).inspect_err(|error| self.report_no_sampler(error)).ok()
    }

    pub(crate) fn start_sampling(&mut self, prepared: Prepared, command: u32) {
        match prepared.start(command) {
            Ok(sampler) => self.sampler = Some(sampler),
            Err(error) => self.report_no_sampler(&error),
        }
    }

    fn report_no_sampler(&mut self, error: &io::Error) {
        self.diagnose(Diagnostic::SamplerUnavailable, format!("The sampler cannot start: {error}"));
    }

    pub(crate) fn stops_threads(&self) -> bool {
        self.sampler.as_ref().is_some_and(|sampler| sampler.is_polling)
    }

    pub(super) fn tell_sampler_of_processes(&self) {
        if let Some(sampler) = self.sampler.as_ref().filter(|sampler| sampler.is_polling) {
            sampler.expect(self.state.census.running_pids());
        }
    }

    /// Calls `fork` with one thread, and goes on sampling where that gives true.
    pub(crate) fn fork_with(&mut self, fork: impl FnOnce() -> bool) -> bool {
        self.sampler.iter_mut().for_each(Sampler::pause);
        let is_fork = fork();
        if let Some(Err(error)) = self.sampler.as_mut().filter(|_| is_fork).map(Sampler::resume) {
            self.report_no_sampler(&error);
        }
        is_fork
    }

    pub(crate) fn flush_samples(&self) {
        self.sampler.iter().for_each(Sampler::flush);
    }

    pub(super) fn finish_sampling(&mut self) {
        self.sampler.iter_mut().for_each(Sampler::finish);
        self.take_samples();
    }

    pub(super) fn take_samples(&mut self) {
        for report in self.sampler.as_ref().map(Sampler::take_reports).unwrap_or_default() {
            let (clock, census) = (&self.state.clock, &mut self.state.census);
            let at = |time| clock.at_monotonic(MonotonicNs(time));
            let during = |times: Range<u64>| at(times.start)..at(times.end);
            let complain = &mut |cause: String| {
                self.rows.diagnose(
                    &self.job.origin(),
                    clock.now(),
                    Diagnostic::SymbolsUnreadable,
                    Some(1),
                    &cause,
                )
            };
            match report {
                Report::Share(thread, share) => {
                    let (time, weight_ns) = (at(share.time_ns), share.weight_ns as i64);
                    let named = share
                        .stack
                        .map(|stack| self.stacks.name(&stack, &mut self.decoder.symbols, complain));
                    let (stack, leaf) = named.unwrap_or_default();
                    census.sampled(
                        thread,
                        Sampled::Sample(Sample { time, weight_ns, state: share.state, leaf, stack }),
                    );
                }
                Report::Life(thread, life) => census.sampled(thread, Sampled::Life(during(life))),
                Report::Sighting(thread, times, stack) => {
                    if let Some(site) = samples::own_function(&stack, &mut self.decoder.symbols, complain) {
                        self.decoder.sightings.note(&thread, during(times), site);
                    }
                }
                Report::Trouble(trouble, count, cause) => {
                    self.diagnose_count(trouble.into(), count.or(Some(1)), &cause)
                }
            }
        }
    }
}

//! The collector's dealings with the sampler.

use super::Collector;
use crate::decode::{Sample, Sampled};
use crate::diagnostics::Diagnostic;
use crate::samples::{self, GateReader};
use std::io;
use std::ops::Range;
use wakeline_counters::cpu;
use wakeline_sample::{Prepared, Report, Sampler, Trigger};
use wakeline_spool::{MonotonicNs, rank_from};
use wakeline_trace::Text;

impl Collector {
    /// Just before the command is started.
    pub(crate) fn prepare_sampling(&mut self) -> Option<Prepared> {
        let settings = Some(&self.job.settings).filter(|settings| samples::is_wanted(settings))?;
        // A rank has been given its CPUs, and following each to all the host's would be dear.
        let may_move = rank_from(|variable| std::env::var(variable).ok()).is_none();
        let trigger = self.trigger.as_ref().map(|cpu::Trigger { event, period, .. }| {
            let cpu::Event { kind, config, excludes_user, excludes_kernel } = *event;
            Trigger { kind, config, excludes_user, excludes_kernel, period: *period }
        });
        let prepare = |spool| {
            Prepared::new(settings.sample_rate.0, trigger, may_move, Box::new(GateReader::new(spool)))
        };
        self.spool.for_header().map(prepare).inspect_err(|error| self.report_no_sampler(error)).ok()
    }

    pub(super) fn start_sampling(&mut self, prepared: Prepared, command: u32) {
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

    pub(super) fn resume_sampling(&mut self) {
        if let Some(Err(error)) = self.sampler.as_mut().map(Sampler::resume) {
            self.report_no_sampler(&error);
        }
    }

    pub(super) fn take_samples(&mut self) {
        let overflow =
            self.trigger.as_ref().map(|trigger| (Text::from(&*trigger.name), trigger.period as i64));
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
                        Sampled::Sample(Sample {
                            time,
                            weight_ns,
                            state: share.state,
                            leaf,
                            stack,
                            overflow: overflow.clone().filter(|_| share.is_overflow),
                        }),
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

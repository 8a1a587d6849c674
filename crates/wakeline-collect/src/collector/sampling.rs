//! The collector's dealings with the sampler.

use super::Collector;
use crate::decode::Sampled;
use crate::samples::{self, Note};
use wakeline_sample::{Prepared, Sampler};

impl Collector {
    /// Just before the command is started.
    pub(crate) fn prepare_sampling(&mut self) -> Option<Prepared> {
        let prepared = samples::prepare(&self.job.settings, self.trigger.as_ref(), &self.spool, 1)?;
        prepared.inspect_err(|error| self.take_note(Note::no_sampler(error))).ok()
    }

    pub(super) fn start_sampling(&mut self, prepared: Prepared, command: u32) {
        match prepared.start(command) {
            Ok(sampler) => self.sampler = Some(sampler),
            Err(error) => self.take_note(Note::no_sampler(&error)),
        }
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
            self.take_note(Note::no_sampler(&error));
        }
    }

    pub(super) fn take_samples(&mut self) {
        let Some(reports) = self.sampler.as_ref().map(Sampler::take_reports) else { return };
        let (trigger, symbols) = (self.trigger.as_ref(), &mut self.decoder.symbols);
        for note in samples::name_reports(reports, trigger, &self.state.clock, &mut self.stacks, symbols) {
            self.take_note(note);
        }
    }

    pub(super) fn take_note(&mut self, note: Note) {
        match note {
            Note::Sample(thread, sample) => self.state.census.sampled(thread, Sampled::Sample(sample)),
            Note::Life(thread, life) => self.state.census.sampled(thread, Sampled::Life(life)),
            Note::Sighting(thread, times, site) => self.decoder.sightings.note(&thread, times, site),
            Note::Trouble(diagnostic, count, cause) => self.diagnose_count(diagnostic, count, &cause),
        }
    }
}

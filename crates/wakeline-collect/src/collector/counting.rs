//! The collector's dealings with the reader of counters.

use super::Collector;
use crate::clock::Grid;
use crate::counting::{Inbox, Meter, Reader, Worker, hand_over_own};
use crate::decode::{Counted, Sampled};
use crate::diagnostics::Diagnostic;
use crate::samples::GateReader;
use std::io;
use std::sync::Arc;
use wakeline_sample::ThreadId;
use wakeline_spool::MonotonicNs;

impl Collector {
    /// Gives what the command is to do just before its `exec`.
    pub(crate) fn prepare_counting(&mut self) -> Option<impl Fn() + Send + Sync + use<>> {
        let events = Some(self.job.formulas.events()).filter(|events| !events.is_empty())?;
        let worker = || -> io::Result<Worker> {
            Ok(Worker {
                inbox: Inbox::beside(&self.folder.spool_path(), events.len())?,
                gate: GateReader::new(self.spool.for_header()?),
                grid: Grid::new(&self.job.settings, &self.state.clock),
            })
        };
        let worker = worker().inspect_err(|error| self.report_no_reader(error)).ok()?;
        let spool = self.folder.spool_path();
        self.reader = Some(Reader::new(Meter::new(events.clone(), worker.gate.was_open), worker));
        // If it fails, the program's own hooks or the census say so.
        Some(move || _ = hand_over_own(&spool, &events))
    }

    pub(super) fn resume_counting(&mut self) {
        if let Some(Err(error)) = self.reader.as_mut().map(Reader::resume) {
            self.report_no_reader(&error);
        }
    }

    fn report_no_reader(&mut self, error: &io::Error) {
        self.diagnose(Diagnostic::ThreadsUncounted, format!("The collector cannot read counters: {error}"));
    }

    pub(super) fn take_counts(&mut self) {
        let Some((intervals, uncounted)) = self.reader.as_ref().map(Reader::take) else { return };
        let at = |time| self.state.clock.at_monotonic(MonotonicNs(time));
        for interval in intervals {
            let (namespace, pid) = (interval.namespace, interval.pid);
            let process = ThreadId { namespace, pid, tid: pid, parent_pid: 0, name: Arc::default() };
            let threads =
                interval.threads.into_iter().map(|(tid, since, counts)| (tid, at(since), counts)).collect();
            let counted = Counted { times: at(interval.times.start)..at(interval.times.end), threads };
            self.state.census.sampled(process.into(), Sampled::Counts(counted));
        }
        if uncounted > 0 {
            self.diagnose_count(
                Diagnostic::ThreadsUncounted,
                Some(uncounted),
                "Threads were counted late or not at all",
            );
        }
    }
}

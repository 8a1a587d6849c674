//! The collector's writes to the trace, from its first files to the mark that it is complete.

use super::{Collector, SEAL_BEGUN, SEAL_IDLE};
use crate::diagnostics::Diagnostic;
use crate::output::{Output, Rows, part_numbers};
use crate::trace_folder;
use anyhow::{Result, anyhow};
use rustix::time::ClockId;
use std::fs;
use std::path::Path;
use std::time::Instant;
use wakeline_trace::Table;
use wakeline_trace::manifest::{HostState, MANIFEST_FILE};

/// While the trace cannot be written, no more than this is kept for it.
const MAX_WAITING_BYTES: usize = 256 << 20;
const MAX_UNSAVED_BYTES: usize = 32 << 20;

impl Collector {
    pub(super) fn lay_out_trace(&mut self) -> wakeline_trace::Result<()> {
        self.state.output.write_first_parts(&self.job)?;
        self.host_state(false).write(self.job.trace())?;
        // Last, so that a folder with a manifest always opens. That of a step comes with its claim.
        if self.job.trace().join(MANIFEST_FILE).exists() {
            return Ok(());
        }
        self.job.manifest.write(self.job.trace())
    }

    pub(crate) fn publish_ranks(&mut self) {
        let ranks = self.ranks().len();
        if ranks > self.published_ranks.max(1) && self.host_state(false).write(self.job.trace()).is_ok() {
            self.published_ranks = ranks;
        }
    }

    /// A job may tidy up its working folder, and the trace with it.
    fn restore_deleted_trace(&mut self) {
        let trace = self.job.trace();
        let is_remade = || match self.job.membership {
            // Another host may have been quicker.
            Some(_) => {
                !HostState::path(trace, &self.job.host).exists()
                    && Table::ALL.iter().all(|table| fs::create_dir_all(trace.join(table.name())).is_ok())
            }
            None => !trace.join(MANIFEST_FILE).exists() && trace_folder::create(trace, false).is_ok(),
        };
        if trace.parent().is_some_and(Path::exists) && is_remade() {
            let _ = self.lay_out_trace();
            let rows = std::mem::take(&mut self.state.output.sealed_rows);
            if rows > 0 {
                self.diagnose_count(
                    Diagnostic::RowsDiscarded,
                    Some(rows as u64),
                    "The trace's folder was deleted or moved while the job ran",
                );
            }
        }
    }

    /// Puts all rows so far in the trace, with provisional ones for what is still running.
    pub(crate) fn seal(&mut self) {
        self.report_losses(&self.spool.control());
        self.checkpoint();
        self.write_parts();
        self.publish_ranks();
        let most = if self.state.output.is_saved() { MAX_WAITING_BYTES } else { MAX_UNSAVED_BYTES };
        if let Some(cause) = self.unwritable.clone().filter(|_| self.state.output.waiting_bytes() > most) {
            let rows = self.state.output.discard_events();
            self.diagnose_count(
                Diagnostic::RowsDiscarded,
                Some(rows as u64),
                &format!("Rows were given up: {cause}"),
            );
        }
        self.checkpoint();
        self.last_seal = Instant::now();
        if std::mem::take(&mut self.seal_was_asked) && self.spool.control().seal_wanted() == Some(SEAL_BEGUN)
        {
            self.spool.set_seal_wanted(SEAL_IDLE);
        }
    }

    fn write_parts(&mut self) {
        self.restore_deleted_trace();
        let mut provisional = Rows::default();
        self.state.census.push_provisional(self.state.clock.now(), &mut provisional);
        let sealed = self.state.output.seal(&mut provisional, &self.job, &self.folder);
        self.unwritable =
            sealed.error.map(|error| error.to_string().lines().next().unwrap_or_default().into());
        if sealed.damaged_rows > 0 {
            self.diagnose_count(
                Diagnostic::SpoolDamaged,
                Some(sealed.damaged_rows as u64),
                "Rows were overwritten beside the spool",
            );
        }
    }

    /// Completes the trace of a job that is over, and removes the spool. If the trace cannot take
    /// all its rows, the spool stays for `collect`.
    pub(crate) fn finish(mut self) -> Result<()> {
        self.finish_watching();
        self.state.census.end(self.state.clock.now(), true, &mut self.rows);
        self.finish_telemetry();
        let control = self.spool.control();
        self.report_losses(&control);
        self.report_unopened_gate(&control);
        self.report_unmatched_filters();
        self.report_ranks_elsewhere();
        self.checkpoint();
        self.write_parts();
        self.finish_tools();
        // Writing the parts may itself have something to report.
        if self.rows.count() > 0 {
            self.checkpoint();
            self.write_parts();
        }
        Output::release_reserve(&self.job);
        if self.unwritable.is_some() {
            self.write_parts();
        }
        if let Some(cause) = self.unwritable.take() {
            return Err(self.leave_for_later(&cause));
        }
        self.host_state(true).write(self.job.trace())?;
        self.folder.remove();
        Ok(())
    }

    fn leave_for_later(&mut self, cause: &str) -> anyhow::Error {
        let (rows, mut note) = (self.state.output.waiting_rows(), Rows::default());
        let message = format!("{rows} rows are still in the spool: {cause}");
        let (diagnostic, advice) = match self.state.output.is_saved() {
            true => (
                Diagnostic::TraceUnwritable,
                format!("free some space there, then run `wakeline collect {}`", self.job.trace().display()),
            ),
            false => (
                Diagnostic::RowsDiscarded,
                "the spool's disk is full too, so they are lost; record again with more room".into(),
            ),
        };
        note.diagnose(&self.job.origin(), self.state.clock.now(), diagnostic, Some(rows as i64), &message);
        self.state.output.seal(&mut note, &self.job, &self.folder);
        self.checkpoint();
        anyhow!("{message}\nhint: {advice}")
    }

    /// Removes the spool and the trace of a job that never started.
    pub(crate) fn abandon(self) {
        self.folder.remove();
        trace_folder::clear(self.job.trace());
        let _ = fs::remove_dir(self.job.trace());
    }

    fn host_state(&self, complete: bool) -> HostState {
        HostState {
            host: self.job.host.clone(),
            complete,
            spool: (!complete).then(|| self.folder.path().into()),
            monotonic_to_unix_ns: Some(self.state.clock.monotonic_to_unix_ns),
            parts: Table::ALL
                .iter()
                .filter(|_| complete)
                .map(|table| (table.name().into(), part_numbers(&self.job, *table).count()))
                .collect(),
            ranks: self.ranks(),
            node: self.job.membership.as_ref().and_then(|membership| membership.step.node.clone()),
            collector_cpu_ns: (complete && self.job.has_launcher)
                .then(|| crate::clock::read(ClockId::ProcessCPUTime) as i64),
            cpus: self.job.machine.cpus,
            network_mounts: self.job.machine.network_mounts.clone(),
        }
    }
}

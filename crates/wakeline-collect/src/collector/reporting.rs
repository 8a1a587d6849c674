//! The diagnostics that concern the whole job.

use super::Collector;
use crate::clock::monotonic_ns;
use crate::diagnostics::Diagnostic;
use crate::spool::Control;
use wakeline_spool::Condition;

impl Collector {
    pub(crate) fn diagnose(&mut self, diagnostic: Diagnostic, cause: String) {
        self.diagnose_count(diagnostic, Some(1), &cause);
    }

    pub(super) fn diagnose_count(&mut self, diagnostic: Diagnostic, count: Option<u64>, cause: &str) {
        let count = count.and_then(|count| i64::try_from(count).ok());
        self.rows.diagnose(&self.job.origin(), self.state.clock.now(), diagnostic, count, cause);
    }

    pub(super) fn report_damage(&mut self, what: &str) {
        self.diagnose_count(Diagnostic::SpoolDamaged, None, &format!("{what} were overwritten in the spool"));
    }

    pub(super) fn report_losses(&mut self, control: &Control) {
        let Some(header) = control.header() else {
            if !std::mem::replace(&mut self.state.header_is_damaged, true) {
                self.report_damage("The header and its counts of lost events");
            }
            return;
        };
        let events = header.lost_events.into_inner().saturating_sub(self.state.lost_events);
        let details = header.lost_details.into_inner().saturating_sub(self.state.lost_details);
        (self.state.lost_events, self.state.lost_details) =
            (self.state.lost_events + events, self.state.lost_details + details);
        if events > 0 {
            self.diagnose_count(Diagnostic::EventsLost, Some(events), "Events found no room in the spool");
        }
        if details > 0 {
            self.diagnose_count(
                Diagnostic::DetailsLost,
                Some(details),
                "Records of starts and ends found no room in the spool",
            );
        }
    }

    pub(super) fn report_unmatched_filters(&mut self) {
        let filters = &self.state.census.filters;
        let size = self.job.manifest.ranks.unwrap_or(0);
        let is_met_elsewhere = self.job.settings.ranks.iter().any(|ranks| ranks.first < size.into());
        let causes = [
            (filters.paths, "--include-path and --exclude-path kept no I/O"),
            (filters.kernels, "--kernels matched no kernel"),
            (
                if is_met_elsewhere { Default::default() } else { filters.ranks },
                "--ranks matched no rank on this host",
            ),
        ];
        for (_, cause) in causes.into_iter().filter(|(verdicts, _)| verdicts.has_dropped_all()) {
            self.diagnose(Diagnostic::NothingMatched, cause.into());
        }
        if self.job.settings.gpu_pc_sampling.0 && !self.state.census.filters.kernels.has_seen_any() {
            let cause = "--gpu-pc-sampling met no kernel";
            self.diagnose(Diagnostic::NothingSampled, cause.into());
        }
    }

    /// An empty trace must say why it is empty.
    pub(super) fn report_unopened_gate(&mut self, control: &Control) {
        let Some(header) = control.header() else { return };
        let (settings, met) = (&self.job.settings, header.conditions_met.into_inner());
        let never = |condition: Condition| met & 1 << condition as u8 == 0;
        let causes = [
            (!settings.start.0 && !header.gate.has_begun()).then(|| "it was never started".into()),
            settings
                .region
                .as_ref()
                .filter(|_| never(Condition::InRegion))
                .map(|name| format!("no region is named {name:?}")),
            settings
                .steps
                .filter(|steps| steps.first > 0 && never(Condition::InSteps))
                .map(|steps| format!("no process reached step {}", steps.first)),
            header
                .gate
                .first_opening()
                .filter(|time| *time > monotonic_ns())
                .map(|_| "the job ended before its first window".into()),
        ];
        if let Some(cause) = causes.into_iter().flatten().next() {
            self.diagnose(Diagnostic::NeverOpened, format!("Nothing was recorded: {cause}"));
        }
        if self.job.settings.torch_ops.0 && met & wakeline_spool::Header::TORCH_MET == 0 {
            self.diagnose(Diagnostic::TorchUnseen, "No recorded process on this host loaded PyTorch".into());
        }
    }
}

//! The collector's dealings with the runs of a step, and with ranks that are elsewhere.

use super::Collector;
use crate::diagnostics::Diagnostic;
use crate::samples::Note;
use crate::step::meeting::Seats;
use crate::step::post::{Letter, Post};
use std::time::{Duration, Instant};
use wakeline_trace::manifest::Absent;

/// Every run of a host hears of the same SIGTERM.
const ONE_TERMINATION: Duration = Duration::from_secs(1);

impl Collector {
    pub(super) fn read_post(&mut self) {
        if self.job.membership.is_none() {
            return;
        }
        for letter in Post::beside(&self.folder).take() {
            match letter {
                Some(Letter::Started { pid, rank, command, at }) => {
                    self.state.census.command_started(pid, Some(rank), &command, at)
                }
                Some(Letter::Ended { pid, status, at }) => self.state.census.command_ended(pid, status, at),
                Some(Letter::Notes(notes)) => notes.into_iter().for_each(|note| self.take_posted(note)),
                Some(Letter::Terminating) => self.is_terminating = true,
                None => self.report_damage("A rank's samples"),
            }
        }
    }

    fn take_posted(&mut self, mut note: Note) {
        if let Note::Sample(_, sample) = &mut note {
            sample.stack = sample.stack.get().map(|text| self.stacks.share(text)).unwrap_or_default();
        }
        self.take_note(note);
    }

    /// After SIGTERM. SIGKILL tends to follow, so seals come as often as at the start.
    pub(crate) fn expect_kill(&mut self) {
        self.flush_watchers();
        self.drain();
        self.seal();
        (self.started, self.is_terminating) = (Instant::now(), false);
    }

    pub(crate) fn heed_termination(&mut self, is_signalled: bool) {
        self.is_terminating |= is_signalled;
        if self.is_terminating && self.terminated.is_none_or(|last| last.elapsed() > ONE_TERMINATION) {
            self.expect_kill();
            self.terminated = Some(Instant::now());
        }
    }

    /// Those whose runs have come to this host.
    pub(crate) fn ranks(&self) -> Vec<u32> {
        let Some(membership) = &self.job.membership else { return Vec::new() };
        let mut ranks = [Seats(&self.folder).ranks(), membership.earlier_ranks.clone()].concat();
        ranks.push(membership.step.rank);
        ranks.sort_unstable();
        ranks.dedup();
        ranks
    }

    /// For a run that stands outside the launcher, and so sees only this host.
    pub(super) fn report_ranks_elsewhere(&mut self) {
        if self.job.membership.is_some() || !self.job.settings.children.0 {
            return;
        }
        let roster = &self.state.census.roster;
        let size = roster.size.unwrap_or(0);
        let absent = Absent::of_ranks(size, roster.ranks.iter().copied());
        if absent.count() > 0 && !roster.ranks.is_empty() {
            let cause = format!("{} did not run on this host", absent.describe(size));
            self.diagnose_count(Diagnostic::RanksUnseen, Some(absent.count().into()), &cause);
        } else if roster.has_launched_elsewhere && (roster.size.is_none() || roster.ranks.is_empty()) {
            self.diagnose_count(
                Diagnostic::RanksUnseen,
                None,
                "The job may have started ranks on other hosts",
            );
        }
    }
}

//! When the gate is known to have been open. Unlike the sampler's view, this outlives a collector.

use crate::clock::{Clock, EpochNs};
use crate::control;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::Range;
use wakeline_settings::Settings;
use wakeline_spool::{Header, MonotonicNs};

const MAX_WINDOWS: usize = 1024;
const NO_END: EpochNs = EpochNs(i64::MAX);
/// Past this, a schedule that a start has begun may have had edges that nobody saw.
const WATCHED_NS: i64 = 100_000_000;
/// A move that is older than the last look by more is a stale entry, which is being overwritten.
const STALE_NS: i64 = 1_000_000_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Openings {
    /// Oldest first.
    windows: VecDeque<Range<EpochNs>>,
    moves_read: u64,
    read_at: Option<EpochNs>,
    /// Of the schedule.
    pub next_edge: Option<EpochNs>,
}

impl Openings {
    /// `header` is a copy.
    pub fn follow(&mut self, header: &Header, clock: &Clock, settings: &Settings) {
        let (now, at) = (clock.now(), |time| clock.at_monotonic(MonotonicNs(time)));
        if let Some(before) = self.read_at.replace(now) {
            let new = header.journal.count().saturating_sub(self.moves_read);
            let moves = || header.journal.moves(self.moves_read);
            let has_schedule =
                settings.delay.is_some() || settings.duration.is_some() || !settings.period.is_empty();
            let edge = self.next_edge.filter(|edge| *edge <= now);
            // The journal holds only the last moves, and none of the schedule's.
            let is_unseen = new > moves().count() as u64
                || has_schedule && new > 0 && (edge.is_some() || now.since(before) > WATCHED_NS);
            if let Some(doubt) = if is_unseen { Some(before) } else { edge } {
                self.note(doubt, false);
            } else {
                for (time, is_open) in moves().collect::<Vec<_>>() {
                    self.note(if before.since(at(time)) > STALE_NS { now } else { at(time) }, is_open);
                }
            }
        }
        self.note(now, header.gate.is_open(&control::Clock));
        (self.moves_read, self.next_edge) = (header.journal.count(), header.gate.next_edge().map(at));
    }

    fn note(&mut self, at: EpochNs, is_open: bool) {
        match self.windows.back_mut() {
            Some(last) if last.end == NO_END => last.end = if is_open { NO_END } else { at.max(last.start) },
            last if is_open => {
                let start = last.map_or(at, |last| last.end.max(at));
                self.windows.drain(..self.windows.len().saturating_sub(MAX_WINDOWS));
                self.windows.push_back(start..NO_END);
            }
            _ => {}
        }
    }

    /// `None` while it is shut.
    pub fn open_since(&self) -> Option<EpochNs> {
        self.windows.back().filter(|last| last.end == NO_END).map(|last| last.start)
    }

    /// For how much of that time it was open.
    pub fn overlap_ns(&self, times: &Range<EpochNs>) -> i64 {
        let later = self.windows.range(self.windows.partition_point(|window| window.end < times.start)..);
        let within = later.take_while(|window| window.start < times.end);
        within.map(|window| window.end.min(times.end).since(window.start.max(times.start))).sum()
    }

    /// Whether it was open all that time.
    pub fn cover(&self, times: &Range<EpochNs>) -> bool {
        let window = self.windows.get(self.windows.partition_point(|window| window.end < times.end));
        window.is_some_and(|window| window.start <= times.start)
    }
}

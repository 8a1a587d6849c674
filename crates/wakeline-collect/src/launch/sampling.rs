//! A rank's own sampler. Yama lets a process read only its descendants' memory, and `perf_event` is
//! inherited only from a parent, so each run samples its command and posts what it finds.

use crate::clock::Clock;
use crate::diagnostics::Diagnostic;
use crate::samples::{self, Note, StackNames};
use crate::step::post::{Letter, Post};
use crate::symbols::Symbolizer;
use std::time::{Duration, Instant};
use wakeline_counters::cpu::Trigger;
use wakeline_sample::Sampler;

const POST_EVERY: Duration = Duration::from_millis(100);
/// A sighting must arrive before its call is decoded.
const POST_SIGHTINGS_EVERY: Duration = Duration::from_millis(20);
/// While so many letters lie unread, samples are counted and not sent.
const MAX_UNREAD: u64 = 600;

pub(super) struct Correspondent {
    pub sampler: Option<Sampler>,
    trigger: Option<Trigger>,
    clock: Clock,
    symbols: Symbolizer,
    post: Post,
    rank: u32,
    /// Letter 0 is the command's own.
    last_letter: u64,
    last_posted: Instant,
    notes: Vec<Note>,
    dropped: u64,
}

impl Correspondent {
    pub fn new(post: Post, rank: u32, clock: Clock, trigger: Option<Trigger>) -> Self {
        let (symbols, last_posted, notes) = (Symbolizer::default(), Instant::now(), Vec::new());
        Self {
            sampler: None,
            trigger,
            clock,
            symbols,
            post,
            rank,
            last_letter: 0,
            last_posted,
            notes,
            dropped: 0,
        }
    }

    pub fn note_failure(&mut self, error: &std::io::Error) {
        self.notes.push(Note::no_sampler(error));
    }

    pub fn send(&mut self, letter: &Letter) -> bool {
        let is_sent = self.post.send(self.rank, self.last_letter + 1, letter);
        self.last_letter += u64::from(is_sent);
        is_sent
    }

    /// Posts the samples so far, if it is time or `at_once`.
    pub fn post_samples(&mut self, at_once: bool) {
        let reports = self.sampler.as_ref().map(Sampler::take_reports).unwrap_or_default();
        let (trigger, stacks) = (self.trigger.as_ref(), &mut StackNames::default());
        self.notes.extend(samples::name_reports(reports, trigger, &self.clock, stacks, &mut self.symbols));
        let is_urgent = self.notes.iter().any(|note| matches!(note, Note::Sighting(..)));
        let is_due = self.last_posted.elapsed() >= if is_urgent { POST_SIGHTINGS_EVERY } else { POST_EVERY };
        if self.notes.is_empty() && self.dropped == 0 || !is_due && !at_once {
            return;
        }
        let mut notes = std::mem::take(&mut self.notes);
        let samples = notes.iter().filter(|note| matches!(note, Note::Sample(..))).count() as u64;
        if self.dropped > 0 {
            let cause =
                format!("Samples of rank {} found no collector, or no room beside the spool", self.rank);
            notes.push(Note::Trouble(Diagnostic::SamplesLost, Some(self.dropped), cause));
        }
        let oldest = self.last_letter.checked_sub(MAX_UNREAD).filter(|_| !at_once);
        let is_heard = oldest.is_none_or(|oldest| !self.post.is_unread(self.rank, oldest));
        self.dropped = if is_heard && self.send(&Letter::Notes(notes)) { 0 } else { self.dropped + samples };
        self.last_posted = Instant::now();
    }
}

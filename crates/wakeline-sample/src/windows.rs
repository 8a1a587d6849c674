//! When the gate was open.

use std::collections::VecDeque;
use std::ops::Range;

/// Whether events are being recorded.
pub trait Gate: Send {
    /// Tells each time since the last call at which the gate may have moved, in order, and whether
    /// that left it open. Gives the number of moves that it has missed.
    fn read(&mut self, moved: &mut dyn FnMut(u64, bool)) -> u64;
}

/// Oldest first. While the gate is open, the last has no end.
#[derive(Default)]
pub struct Windows(VecDeque<Range<u64>>);

impl Windows {
    pub fn note(&mut self, at: u64, is_open: bool) {
        match self.0.back_mut() {
            Some(last) if last.end == u64::MAX && !is_open => last.end = at.max(last.start),
            Some(last) if last.end == u64::MAX => {}
            last if is_open => {
                let start = at.max(last.map_or(0, |last| last.end));
                self.0.push_back(start..u64::MAX);
            }
            _ => {}
        }
    }

    fn from(&self, time: u64) -> impl Iterator<Item = &Range<u64>> {
        self.0.range(self.0.partition_point(|window| window.end <= time)..)
    }

    pub fn contains(&self, time: u64) -> bool {
        self.from(time).next().is_some_and(|window| window.contains(&time))
    }

    /// The first moment of `stretch` at which the gate was open, and for how long it was in all.
    pub fn overlap(&self, stretch: Range<u64>) -> (u64, u64) {
        let parts = self.from(stretch.start).take_while(|window| window.start < stretch.end);
        parts.fold((stretch.end, 0), |(first, total), window| {
            let start = window.start.max(stretch.start);
            (first.min(start), total + window.end.min(stretch.end).saturating_sub(start))
        })
    }

    pub fn forget_before(&mut self, time: u64) {
        self.0.drain(..self.0.partition_point(|window| window.end <= time));
    }
}

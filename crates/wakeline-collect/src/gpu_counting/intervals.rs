//! From a device's samples to one reading for each interval, or for each part of one in which the gate was open.

use super::protocol::Interval;
use crate::clock::Grid;
use std::collections::VecDeque;
use std::ops::Range;
use wakeline_gpu::Reading;

/// When the gate was open.
#[derive(Default)]
pub struct Windows {
    /// Oldest first. One that is still open ends at `u64::MAX`.
    open: VecDeque<Range<u64>>,
    pub missed_moves: u64,
}

impl Windows {
    pub fn note(&mut self, time: u64, is_open: bool) {
        match self.open.back_mut() {
            Some(last) if last.end == u64::MAX && !is_open => last.end = time.max(last.start),
            Some(last) if last.end == u64::MAX => {}
            last if is_open => {
                let start = last.map_or(time, |last| last.end.max(time));
                self.open.push_back(start..u64::MAX);
            }
            _ => {}
        }
    }

    pub fn forget_before(&mut self, time: u64) {
        self.open.retain(|window| window.end > time);
    }
}

pub struct Intervals {
    device: i64,
    counters: Vec<Reading>,
    /// What `sums` cover.
    times: Range<u64>,
    sums: Vec<Sum>,
    pub finished: Vec<Interval>,
}

#[derive(Clone, Default)]
struct Sum {
    /// For a level, of its values times their lengths.
    total: f64,
    known_ns: u64,
}

impl Intervals {
    pub fn new(device: i64, counters: Vec<Reading>) -> Self {
        Self {
            device,
            sums: vec![Sum::default(); counters.len()],
            counters,
            times: 0..0,
            finished: Vec::new(),
        }
    }

    /// A sample that an edge cuts is shared out by time.
    pub fn add(&mut self, times: Range<u64>, values: &[Option<f64>], windows: &Windows, grid: Grid) {
        for window in &windows.open {
            let (mut start, end) = (times.start.max(window.start), times.end.min(window.end));
            while start < end {
                let edge = grid.end_after(start);
                self.add_piece(start..end.min(edge), times.end - times.start, values);
                if edge <= end {
                    self.close();
                }
                start = edge;
            }
        }
        if self.times.end != times.end {
            self.close();
        }
    }

    fn add_piece(&mut self, piece: Range<u64>, sample_ns: u64, values: &[Option<f64>]) {
        if self.times.end != piece.start {
            self.close();
            self.times.start = piece.start;
        }
        self.times.end = piece.end;
        let piece_ns = piece.end - piece.start;
        for ((sum, counter), value) in self.sums.iter_mut().zip(&self.counters).zip(values) {
            let Some(value) = value else { continue };
            sum.total += value * (piece_ns as f64 / if counter.is_level { 1.0 } else { sample_ns as f64 });
            sum.known_ns += piece_ns;
        }
    }

    pub fn close(&mut self) {
        let times = self.times.clone();
        if times.is_empty() {
            return;
        }
        let readings = self.counters.iter().zip(&mut self.sums).map(|(counter, sum)| {
            let Sum { total, known_ns } = std::mem::take(sum);
            let value = match counter.is_level {
                true => (known_ns > 0).then(|| total / known_ns as f64),
                false => (known_ns == times.end - times.start).then_some(total),
            };
            Reading { value, ..counter.clone() }
        });
        let readings = readings.collect();
        self.times.start = times.end;
        self.finished.push(Interval { device: self.device, times, readings });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_shared_out_and_levels_averaged_while_the_gate_is_open() {
        let counter = |is_level| Reading { is_level, ..Reading::default() };
        let mut intervals = Intervals::new(0, vec![counter(false), counter(true)]);
        let mut windows = Windows::default();
        for (time, is_open) in [(0, true), (50, true), (140, false), (150, false), (180, true)] {
            windows.note(time, is_open);
        }
        let grid = Grid { interval_ns: 100, monotonic_to_unix_ns: 1000 };
        for (times, value) in [
            (20..80, Some(6.0)),
            (80..160, Some(2.0)),
            (160..200, Some(8.0)),
            (200..210, None),
            (210..220, Some(1.0)),
        ] {
            intervals.add(times, &[value; 2], &windows, grid);
        }
        intervals.close();
        let rows = intervals
            .finished
            .iter()
            .map(|row| (row.times.clone(), row.readings[0].value, row.readings[1].value));
        let expected = [
            (20..100, Some(6.5), Some(5.0)),
            (100..140, Some(1.0), Some(2.0)),
            (180..200, Some(4.0), Some(8.0)),
            (200..220, None, Some(1.0)),
        ];
        assert_eq!(rows.collect::<Vec<_>>(), expected);
    }
}

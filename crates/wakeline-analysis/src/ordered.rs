//! Spans in order of their start, in bounded memory and without temporary files.
//!
//! A pass keeps the earliest spans that fit, and the next pass takes up where they end. It skips
//! the row groups outside its stretch of time, which in a recorded trace is most of them.

use std::cmp::Reverse;
use wakeline_trace::Result;
use wakeline_trace::read::{Rows, Scan};

const HELD: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Span<T> {
    pub start: i64,
    pub end: i64,
    pub label: T,
}

/// Visits the rows by start, then longest first, then by label.
/// `scan` must include `start_ns` and `dur_ns`; `label` pushes one label for each row.
pub(crate) fn visit_in_order<T: Copy + Ord>(
    scan: impl Fn() -> Scan,
    mut label: impl FnMut(&Rows, &mut Vec<T>),
    mut visit: impl FnMut(Span<T>),
) -> Result<()> {
    let (mut spans, mut labels) = (Vec::<Span<T>>::new(), Vec::new());
    let mut first = i64::MIN;
    loop {
        let (mut scan, mut last, mut limit) = (scan(), i64::MAX, HELD);
        scan.narrow(first..=last);
        while let Some(rows) = scan.next().transpose()? {
            label(&rows, &mut labels);
            let (starts, durations) = (rows.integers("start_ns"), rows.integers("dur_ns"));
            spans.extend(labels.drain(..).enumerate().filter_map(|(row, label)| {
                let start = starts.get(row).filter(|start| (first..=last).contains(start))?;
                Some(Span { start, end: start.saturating_add(durations.get(row)?.max(0)), label })
            }));
            if spans.len() > limit {
                last = spans.select_nth_unstable_by_key(HELD * 3 / 4, |span| span.start).1.start;
                spans.retain(|span| span.start <= last);
                // Spans that start together cannot be split between passes.
                limit = limit.max(spans.len() / 4 * 5);
                scan.narrow(first..=last);
            }
        }
        // The stable sort is the one that profits from rows that are nearly in order.
        spans.sort_by_key(|span| (span.start, Reverse(span.end), span.label));
        spans.drain(..).for_each(&mut visit);
        let Some(next) = last.checked_add(1) else { return Ok(()) };
        first = next;
    }
}

/// The time that some spans cover. They must come by their start.
#[derive(Clone, Copy)]
pub(crate) struct Union {
    pub until: i64,
    pub time_ns: i64,
}

impl Union {
    pub const EMPTY: Self = Self { until: i64::MIN, time_ns: 0 };

    pub fn add(&mut self, start: i64, end: i64) {
        self.time_ns = self.time_ns.saturating_add(end.saturating_sub(start.max(self.until)).max(0));
        self.until = self.until.max(end);
    }
}

/// Remembers the last answer, since neighbouring rows mostly share their thread or device.
pub(crate) fn by_runs<G: PartialEq, T: Copy>(
    group: impl Fn(usize) -> G,
    mut answer: impl FnMut(usize) -> T,
) -> impl FnMut(usize) -> T {
    let mut last: Option<(G, T)> = None;
    move |row| {
        let group = group(row);
        match &last {
            Some((known, answer)) if *known == group => *answer,
            _ => last.insert((group, answer(row))).1,
        }
    }
}

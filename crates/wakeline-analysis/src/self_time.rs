//! A region's self time: the part of it during which no later region was open on its thread.
//! The same walk finds the time that a region spends inside itself.

use crate::groups::{Region, is_mark};
use crate::ordered::{Span, by_runs, visit_in_order};
use crate::tally::Ranking;
use foldhash::HashMap;
use wakeline_trace::{Result, Table, Trace};

/// The depth of a row that has none.
const UNNESTED: u16 = u16::MAX;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Label {
    thread: u32,
    depth: u16,
    /// In the ranking, or just past its end.
    place: u16,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Nesting {
    pub self_ns: i64,
    /// Of the rows that lie inside another of the same name.
    pub recursive_ns: i64,
}

/// One for each of `regions.top`. Marks and start/stop ranges, which have no depth, are outside the
/// nesting: they keep all their time and take none from others.
pub(crate) fn self_times(trace: &Trace, regions: &Ranking<Region>) -> Result<Vec<Nesting>> {
    let places: HashMap<_, _> =
        regions.top.iter().map(|(region, _)| (region.name.as_deref(), region.mark)).zip(0..).collect();
    let unlisted = places.len() as u16;
    let mut numbers = HashMap::default();
    let mut threads: HashMap<u32, Thread> = HashMap::default();
    let mut nestings = vec![Nesting::default(); places.len() + 1];

    visit_in_order(
        || trace.scan(Table::Regions, &["process", "tid", "start_ns", "dur_ns", "name", "depth"]),
        |rows, labels| {
            let [process, tid, depth] = ["process", "tid", "depth"].map(|name| rows.integers(name));
            let (name, identity) = (rows.texts("name"), |row| (process.get(row), tid.get(row)));
            let mut thread = by_runs(identity, |row| {
                let next = numbers.len() as u32;
                *numbers.entry(identity(row)).or_insert(next)
            });
            let (mut known, is_mark) = (HashMap::default(), is_mark(rows));
            labels.extend(rows.indices().map(|row| {
                let find = || places.get(&(name.get(row), is_mark(row))).copied().unwrap_or(unlisted);
                let depth =
                    depth.get(row).map_or(UNNESTED, |depth| depth.clamp(0, i64::from(UNNESTED - 1)) as u16);
                Label {
                    thread: thread(row),
                    depth,
                    place: *known.entry((name.key(row), is_mark(row))).or_insert_with(find),
                }
            }));
        },
        |span| {
            if span.label.depth == UNNESTED {
                credit(&mut nestings, &span, span.start, span.end);
            } else {
                let thread = threads.entry(span.label.thread).or_default();
                thread.advance(span.start, &mut nestings);
                if thread
                    .open
                    .iter()
                    .rev()
                    .any(|open| open.label.place == span.label.place && open.end >= span.end)
                {
                    let total = &mut nestings[usize::from(span.label.place)].recursive_ns;
                    *total = total.saturating_add(span.end.saturating_sub(span.start));
                }
                thread.open.push(span);
            }
        },
    )?;
    threads.values_mut().for_each(|thread| thread.advance(i64::MAX, &mut nestings));
    nestings.pop();
    Ok(nestings)
}

#[derive(Default)]
struct Thread {
    open: Vec<Span<Label>>,
    /// Time before this has been credited.
    now: i64,
}

impl Thread {
    fn advance(&mut self, time: i64, nestings: &mut [Nesting]) {
        while let Some(innermost) = self.open.last() {
            credit(nestings, innermost, self.now, innermost.end.min(time));
            if innermost.end > time {
                break;
            }
            self.now = self.now.max(innermost.end);
            self.open.pop();
        }
        self.now = time;
    }
}

fn credit(nestings: &mut [Nesting], span: &Span<Label>, from: i64, to: i64) {
    let total = &mut nestings[usize::from(span.label.place)].self_ns;
    *total = total.saturating_add(to.saturating_sub(from).max(0));
}

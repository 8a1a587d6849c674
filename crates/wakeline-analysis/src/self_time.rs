//! A region's self time: the part of it during which no later region was open on its thread.

use crate::groups::Region;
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

/// One for each of `regions.top`. Marks and start/stop ranges, which have no depth, are outside the
/// nesting: they keep all their time and take none from others.
pub(crate) fn self_times(trace: &Trace, regions: &Ranking<Region>) -> Result<Vec<i64>> {
    let places: HashMap<_, _> =
        regions.top.iter().map(|(region, _)| region.name.as_deref()).zip(0..).collect();
    let unlisted = places.len() as u16;
    let mut numbers = HashMap::default();
    let mut threads: HashMap<u32, Thread> = HashMap::default();
    let mut self_ns = vec![0; places.len() + 1];

    visit_in_order(
        || trace.scan(Table::Regions, &["process", "tid", "start_ns", "dur_ns", "name", "depth"]),
        |rows, labels| {
            let [process, tid, depth] = ["process", "tid", "depth"].map(|name| rows.integers(name));
            let (name, identity) = (rows.texts("name"), |row| (process.get(row), tid.get(row)));
            let mut thread = by_runs(identity, |row| {
                let next = numbers.len() as u32;
                *numbers.entry(identity(row)).or_insert(next)
            });
            let mut known = HashMap::default();
            labels.extend(rows.indices().map(|row| {
                let find = || places.get(&name.get(row)).copied().unwrap_or(unlisted);
                let depth =
                    depth.get(row).map_or(UNNESTED, |depth| depth.clamp(0, i64::from(UNNESTED - 1)) as u16);
                Label { thread: thread(row), depth, place: *known.entry(name.key(row)).or_insert_with(find) }
            }));
        },
        |span| {
            if span.label.depth == UNNESTED {
                credit(&mut self_ns, &span, span.start, span.end);
            } else {
                let thread = threads.entry(span.label.thread).or_default();
                thread.advance(span.start, &mut self_ns);
                thread.open.push(span);
            }
        },
    )?;
    threads.values_mut().for_each(|thread| thread.advance(i64::MAX, &mut self_ns));
    self_ns.pop();
    Ok(self_ns)
}

#[derive(Default)]
struct Thread {
    open: Vec<Span<Label>>,
    /// Time before this has been credited.
    now: i64,
}

impl Thread {
    fn advance(&mut self, time: i64, self_ns: &mut [i64]) {
        while let Some(innermost) = self.open.last() {
            credit(self_ns, innermost, self.now, innermost.end.min(time));
            if innermost.end > time {
                break;
            }
            self.now = self.now.max(innermost.end);
            self.open.pop();
        }
        self.now = time;
    }
}

fn credit(self_ns: &mut [i64], span: &Span<Label>, from: i64, to: i64) {
    let total = &mut self_ns[usize::from(span.label.place)];
    *total = total.saturating_add(to.saturating_sub(from).max(0));
}

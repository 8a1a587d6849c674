//! A region's self time: the part of it during which no later region was open on its thread.
//! The same walk finds the time that a region spends inside itself.

use crate::groups::{Region, is_mark};
use crate::merge::{Merge, merge_fields};
use crate::ordered::{Span, by_runs, visit_in_order};
use crate::tally::{self, Ranking, Tally};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use wakeline_trace::{Result, Table, Trace};

/// The depth of a row that is outside the nesting.
const UNNESTED: u16 = u16::MAX;

/// A thread's number, a depth, and a place in the ranking or just past its end. They share a word,
/// since the size of a span decides how fast it is sorted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Label(u64);

impl Label {
    const PLACE_BITS: u32 = (tally::HELD + 1).next_power_of_two().ilog2();

    fn new(thread: u32, depth: u16, place: usize) -> Self {
        Self((u64::from(thread) << u16::BITS | u64::from(depth)) << Self::PLACE_BITS | place as u64)
    }

    fn thread(self) -> u32 {
        (self.0 >> Self::PLACE_BITS >> u16::BITS) as u32
    }

    fn depth(self) -> u16 {
        (self.0 >> Self::PLACE_BITS) as u16
    }

    fn place(self) -> usize {
        self.0 as usize & ((1 << Self::PLACE_BITS) - 1)
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Nesting {
    self_ns: i64,
    /// Of the rows that lie inside another of the same name.
    recursive_ns: i64,
}
merge_fields!(Nesting { self_ns, recursive_ns });

#[derive(Serialize, Deserialize)]
pub(crate) struct RegionTally {
    totals: Tally<Region>,
    /// Of every region in `totals`, since one host cannot tell which the job will list.
    nestings: HashMap<Region, Nesting>,
}

pub(crate) struct Regions {
    /// A region's time inside itself counts once.
    pub ranking: Ranking<Region>,
    pub self_ns: Vec<i64>,
    pub recursive: Vec<Option<String>>,
}

impl Merge for RegionTally {
    fn merge(&mut self, later: Self) {
        self.totals.merge(later.totals);
        for (region, nesting) in later.nestings {
            self.nestings.entry(region).or_default().merge(nesting);
        }
        if !self.totals.is_exact() {
            self.nestings.retain(|region, _| self.totals.holds(region));
        }
    }
}

impl RegionTally {
    pub fn of(trace: &Trace) -> Result<Self> {
        let scan = trace.scan(Table::Regions, &["name", "count", "dur_ns", "depth"]);
        let totals = Tally::of(scan, Tally::add_regions)?;
        let regions: Vec<_> = totals.keys().cloned().collect();
        let nestings = self_times(trace, &regions)?;
        Ok(Self { totals, nestings: regions.into_iter().zip(nestings).collect() })
    }

    pub fn finish(self) -> Regions {
        let mut ranking = self.totals.finish();
        let nesting = |region: &Region| self.nestings.get(region).copied().unwrap_or_default();
        for (region, totals) in &mut ranking.top {
            let Nesting { recursive_ns, .. } = nesting(region);
            totals.time_ns = totals.time_ns.saturating_sub(recursive_ns);
            ranking.all.time_ns = ranking.all.time_ns.saturating_sub(recursive_ns);
        }
        ranking.top.sort_by_key(|(_, totals)| Reverse(totals.time_ns));
        let listed = || ranking.top.iter().map(|(region, _)| region);
        let recursive = listed().filter(|region| nesting(region).recursive_ns > 0);
        Regions {
            self_ns: listed().map(|region| nesting(region).self_ns).collect(),
            recursive: recursive.map(|region| region.name.clone()).collect(),
            ranking,
        }
    }
}

/// One for each of `regions`. Marks and start/stop ranges, which have no depth, are outside the
/// nesting: they keep all their time and take none from others.
fn self_times(trace: &Trace, regions: &[Region]) -> Result<Vec<Nesting>> {
    let places: HashMap<_, _> =
        regions.iter().map(|region| (region.name.as_deref(), region.mark)).zip(0..).collect();
    let unlisted = places.len();
    let nested_by_time = trace.manifest.sources_nested_by_time();
    let mut numbers = HashMap::default();
    let mut threads: HashMap<u32, Thread> = HashMap::default();
    let mut nestings = vec![Nesting::default(); places.len() + 1];

    visit_in_order(
        || trace.scan(Table::Regions, &["process", "tid", "start_ns", "dur_ns", "name", "depth", "source"]),
        |rows, labels| {
            let [process, tid, depth] = ["process", "tid", "depth"].map(|name| rows.integers(name));
            let (name, identity) = (rows.texts("name"), |row| (process.get(row), tid.get(row)));
            let mut thread = by_runs(identity, |row| {
                let next = numbers.len() as u32;
                *numbers.entry(identity(row)).or_insert(next)
            });
            let (mut known, is_mark) = (HashMap::default(), is_mark(rows));
            let source = rows.texts("source");
            labels.extend(rows.indices().map(|row| {
                let find = || places.get(&(name.get(row), is_mark(row))).copied().unwrap_or(unlisted);
                let nests = || source.get(row).is_some_and(|source| nested_by_time.contains(&source));
                let depth = depth.get(row).or_else(|| nests().then_some(0));
                let depth = depth.map_or(UNNESTED, |depth| depth.clamp(0, i64::from(UNNESTED - 1)) as u16);
                Label::new(
                    thread(row),
                    depth,
                    *known.entry((name.key(row), is_mark(row))).or_insert_with(find),
                )
            }));
        },
        |span| {
            if span.label.depth() == UNNESTED {
                credit(&mut nestings, &span, span.start, span.end);
            } else {
                let thread = threads.entry(span.label.thread()).or_default();
                thread.advance(span.start, &mut nestings);
                if thread
                    .open
                    .iter()
                    .rev()
                    .any(|open| open.label.place() == span.label.place() && open.end >= span.end)
                {
                    let total = &mut nestings[span.label.place()].recursive_ns;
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
    let total = &mut nestings[span.label.place()].self_ns;
    *total = total.saturating_add(to.saturating_sub(from).max(0));
}

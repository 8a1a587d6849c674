//! The events of the chosen lanes. The widest are kept one by one, and the rest as a density.
//!
//! An event's width is its length in the closest view that a page links to: the whole job, or a finding's example.

use super::activity::{Activity, LaneKey, Source, Span, lane_keys, offset};
use super::bins::Bins;
use super::clipped;
use super::lanes::Lanes;
use crate::Stint;
use crate::ordered::by_runs;
use foldhash::HashMap;
use std::ops::Range;
use std::rc::Rc;
use wakeline_trace::read::{Rows, Texts};

const KEPT: usize = 80_000;
/// Bins of density, for all lanes together and for one.
const ALL_BINS: usize = 100_000;
const MOST_BINS: usize = 8000;

/// An event, or neighbouring samples of one function in one state.
pub struct Slice {
    pub start_ns: i64,
    pub end_ns: i64,
    pub name: Option<Rc<str>>,
    pub detail: Option<Rc<str>>,
}

/// One activity of one lane.
pub struct Strip {
    pub lane: usize,
    pub activity: Activity,
    /// By start, the longest first.
    pub slices: Vec<Slice>,
    /// The share of each equal part of the job that the other events take. Empty if there are none.
    pub density: Vec<f64>,
}

pub struct Timeline {
    pub strips: Vec<Strip>,
    /// How many slices are only in a density.
    pub summed: i64,
    /// None of those is longer.
    pub longest_summed_ns: i64,
}

struct Candidate {
    width: f64,
    lane: usize,
    activity: Activity,
    slice: Slice,
}

pub(super) struct TimelineTally {
    places: HashMap<LaneKey, usize>,
    /// The times around each example, and how much the view of it enlarges them.
    close_ups: Vec<(Range<i64>, f64)>,
    /// Of each lane, the samples that the next may join.
    runs: Vec<Option<(Activity, Slice)>>,
    candidates: Vec<Candidate>,
    /// What is no wider than this goes straight to `rest`.
    floor: f64,
    rest: Rest,
}

struct Rest {
    length_ns: i64,
    bins: usize,
    /// By lane and activity.
    densities: Vec<[Option<(Activity, Bins)>; Activity::COUNT]>,
    count: i64,
    longest_ns: i64,
}

impl Rest {
    fn add(&mut self, lane: usize, activity: Activity, start: i64, end: i64) {
        let new = || (activity, Bins::new(self.bins, self.length_ns));
        self.densities[lane][activity as usize].get_or_insert_with(new).1.add(start, end, 1.0);
        self.count += 1;
        self.longest_ns = self.longest_ns.max(end - start);
    }
}

impl TimelineTally {
    pub fn new(extent: &Range<i64>, lanes: &Lanes, examples: &[&Stint]) -> Self {
        let (length_ns, count) = (offset(extent, extent.end), lanes.shown.len());
        let close_up = |example: &&Stint| {
            let (start, end) = (offset(extent, example.start_ns), offset(extent, example.end_ns));
            let length = (end - start).max(1);
            (start - length..end.saturating_add(length), length_ns as f64 / length as f64)
        };
        Self {
            places: lanes.shown.iter().enumerate().map(|(place, lane)| (lane.key, place)).collect(),
            close_ups: examples.iter().map(close_up).collect(),
            runs: (0..count).map(|_| None).collect(),
            candidates: Vec::new(),
            floor: 0.0,
            rest: Rest {
                length_ns,
                bins: (ALL_BINS / count.max(1)).min(MOST_BINS),
                densities: (0..count).map(|_| Default::default()).collect(),
                count: 0,
                longest_ns: 0,
            },
        }
    }

    pub fn add(&mut self, source: &Source, rows: &Rows, spans: &[Span]) {
        let mut labels = [0, 1, 2].map(|at| Labels::new(rows.texts(source.labels[at])));
        let mut slice = |span: Span| {
            let [name, fallback, detail] = &mut labels;
            let name = name.get(span.row).or_else(|| fallback.get(span.row));
            Slice { start_ns: span.start, end_ns: span.end, name, detail: detail.get(span.row) }
        };
        let (key, places) = (lane_keys(rows), std::mem::take(&mut self.places));
        {
            let mut place = by_runs(&key, |row| places.get(&key(row)).copied());
            for &span in spans {
                let Some(lane) = place(span.row) else { continue };
                if span.activity.is_sampled() {
                    self.add_sample(lane, span.activity, slice(span));
                } else {
                    self.offer(lane, span.activity, span.start..span.end, || slice(span));
                }
            }
        }
        self.places = places;
    }

    fn add_sample(&mut self, lane: usize, activity: Activity, sample: Slice) {
        // A sample's weight is only about the time to the next.
        let slack = (sample.end_ns - sample.start_ns) / 2;
        if let Some((known, run)) = &mut self.runs[lane]
            && (*known, &run.name) == (activity, &sample.name)
            && (run.start_ns..=run.end_ns.saturating_add(slack)).contains(&sample.start_ns)
        {
            run.end_ns = run.end_ns.max(sample.end_ns);
        } else {
            self.end_run(lane);
            self.runs[lane] = Some((activity, sample));
        }
    }

    fn end_run(&mut self, lane: usize) {
        if let Some((activity, run)) = self.runs[lane].take() {
            self.offer(lane, activity, run.start_ns..run.end_ns, || run);
        }
    }

    fn offer(&mut self, lane: usize, activity: Activity, times: Range<i64>, slice: impl FnOnce() -> Slice) {
        let around =
            self.close_ups.iter().filter(|(view, _)| times.start <= view.end && times.end >= view.start);
        let width =
            (times.end - times.start).max(1) as f64 * around.fold(1.0, |most, (_, zoom)| zoom.max(most));
        if width <= self.floor {
            return self.rest.add(lane, activity, times.start, times.end);
        }
        self.candidates.push(Candidate { width, lane, activity, slice: slice() });
        if self.candidates.len() > KEPT * 3 / 2 {
            self.drop_narrowest();
        }
    }

    fn drop_narrowest(&mut self) {
        if self.candidates.len() <= KEPT {
            return;
        }
        self.floor = self.candidates.select_nth_unstable_by(KEPT, |a, b| b.width.total_cmp(&a.width)).1.width;
        for Candidate { lane, activity, slice, .. } in
            self.candidates.extract_if(.., |one| one.width <= self.floor)
        {
            self.rest.add(lane, activity, slice.start_ns, slice.end_ns);
        }
    }

    pub fn finish(mut self) -> Timeline {
        (0..self.runs.len()).for_each(|lane| self.end_run(lane));
        self.drop_narrowest();
        let mut strips = std::collections::BTreeMap::new();
        let new = |lane, activity| Strip { lane, activity, slices: Vec::new(), density: Vec::new() };
        for (lane, densities) in self.rest.densities.into_iter().enumerate() {
            for (activity, bins) in densities.into_iter().flatten() {
                strips.insert((lane, activity), Strip { density: bins.finish(), ..new(lane, activity) });
            }
        }
        self.candidates.sort_by_key(|one| (one.slice.start_ns, -one.slice.end_ns));
        for Candidate { lane, activity, slice, .. } in self.candidates {
            strips.entry((lane, activity)).or_insert_with(|| new(lane, activity)).slices.push(slice);
        }
        Timeline {
            strips: strips.into_values().collect(),
            summed: self.rest.count,
            longest_summed_ns: self.rest.longest_ns,
        }
    }
}

/// A column's texts, each copied once.
struct Labels<'a> {
    texts: Texts<'a>,
    copies: HashMap<i64, Rc<str>>,
}

impl<'a> Labels<'a> {
    fn new(texts: Texts<'a>) -> Self {
        Self { texts, copies: HashMap::default() }
    }

    fn get(&mut self, row: usize) -> Option<Rc<str>> {
        let text = self.texts.get(row)?;
        Some(self.copies.entry(self.texts.key(row)).or_insert_with(|| clipped(text).into()).clone())
    }
}

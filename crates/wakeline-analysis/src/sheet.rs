//! Readings summed by whose they are and of what, in bounded memory.

use crate::merge::Merge;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::hash::Hash;

/// Lines in a finished [`Sheet`].
const LISTED: usize = 1000;
/// Figures held while summing. Past this the lighter lines are forgotten.
const HELD: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Count,
    Level,
    Derived,
}

impl Kind {
    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Count, Self::Level, Self::Derived].into_iter().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Level => "level",
            Self::Derived => "derived",
        }
    }
}

/// What was read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Series {
    pub kind: Kind,
    pub name: String,
    pub dimensions: Option<String>,
    pub unit: Option<String>,
}

/// Some readings of one series.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Figure {
    pub readings: i64,
    /// Of those, the ones without a value.
    pub unknown: i64,
    /// Some value is an estimate, since its counter was multiplexed.
    pub scaled: bool,
    /// The lowest and highest value, if any is known.
    pub range: Option<(f64, f64)>,
    /// Something that has no reading is missing from it.
    pub lower_bound: bool,
    /// A derived metric has no total, so the readings are those of its intervals.
    pub over_intervals: bool,
    /// How many intervals were set aside for a total, and their range.
    intervals: (i64, Option<(f64, f64)>),
    sum: f64,
    time_ns: i64,
    /// Known values times their nanoseconds, and those nanoseconds.
    over_time: (f64, f64),
}

impl Figure {
    pub(crate) fn of(value: Option<f64>, dur_ns: Option<i64>, coverage: Option<f64>) -> Self {
        let value = value.filter(|value| value.is_finite());
        Self {
            readings: 1,
            unknown: value.is_none().into(),
            scaled: value.is_some() && coverage.is_some_and(|coverage| coverage < 1.0),
            range: value.map(|value| (value, value)),
            sum: value.unwrap_or(0.0),
            time_ns: dur_ns.unwrap_or(0),
            ..Self::held(value, dur_ns.unwrap_or(0))
        }
    }

    /// No reading, but the time for which one stood.
    pub(crate) fn held(value: Option<f64>, dur_ns: i64) -> Self {
        let ns = dur_ns.max(0) as f64;
        let over_time = value.filter(|value| value.is_finite()).map(|value| (value * ns, ns));
        Self { over_time: over_time.unwrap_or_default(), ..Self::default() }
    }

    /// An interval's ratio says nothing of the whole, so it counts as no reading.
    pub(crate) fn set_aside(self) -> Self {
        Self { intervals: (self.readings - self.unknown, self.range), ..Self::default() }
    }

    pub(crate) fn use_intervals(&mut self) {
        (self.readings, self.range) = self.intervals;
        self.over_intervals = true;
    }

    pub fn add(&mut self, other: &Self) {
        self.readings += other.readings;
        self.unknown += other.unknown;
        self.scaled |= other.scaled;
        self.range = widest(self.range, other.range);
        self.lower_bound |= other.lower_bound;
        self.intervals = (self.intervals.0 + other.intervals.0, widest(self.intervals.1, other.intervals.1));
        self.sum += other.sum;
        self.over_time = (self.over_time.0 + other.over_time.0, self.over_time.1 + other.over_time.1);
        self.time_ns = self.time_ns.saturating_add(other.time_ns);
    }

    /// Of the known readings, by time if they have any.
    fn mean(&self) -> Option<f64> {
        self.range.map(|_| match self.over_time {
            (area, ns @ 1.0..) => area / ns,
            _ => self.sum / (self.readings - self.unknown).max(1) as f64,
        })
    }

    /// What stands for a GPU's readings: a count's sum, and otherwise the mean.
    pub fn sum_or_mean(&self, kind: Kind) -> Option<f64> {
        if kind == Kind::Count { self.value(kind) } else { self.mean() }
    }

    /// The one number that stands for the readings: a count's sum, a level's peak, or a derived
    /// value that is the same in all. Derived values that differ have only their range.
    pub fn value(&self, kind: Kind) -> Option<f64> {
        let (lowest, highest) = self.range?;
        match kind {
            Kind::Count => Some(self.sum),
            Kind::Level => Some(highest),
            Kind::Derived => (lowest == highest).then_some(lowest),
        }
    }
}

fn widest(ours: Option<(f64, f64)>, theirs: Option<(f64, f64)>) -> Option<(f64, f64)> {
    match (ours, theirs) {
        (Some(ours), Some(theirs)) => Some((ours.0.min(theirs.0), ours.1.max(theirs.1))),
        _ => ours.or(theirs),
    }
}

pub type Figures = BTreeMap<Series, Figure>;

pub struct Sheet<K> {
    /// The heaviest first.
    pub lines: Vec<(K, Figures)>,
    /// How many more lines were held.
    pub unlisted: usize,
    /// False if lines were forgotten on the way: one that came back lacks its earlier readings.
    pub exact: bool,
}

/// What ranks the lines of a sheet.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Weight {
    Equal,
    /// The longest time that one series covers.
    Covered,
    CpuTime,
    LargestCount,
    Readings,
}

impl Weight {
    fn of(self, figures: &Figures) -> f64 {
        let counts = figures.iter().filter(|(series, _)| series.kind == Kind::Count);
        let counts = counts.map(|(series, figure)| (series, figure.value(Kind::Count).unwrap_or(0.0)));
        let is_cpu = |series: &Series| series.resource().is_some_and(|name| name.starts_with("cpu"));
        match self {
            Self::Equal => 0.0,
            Self::Covered => figures.values().map(|figure| figure.time_ns).max().unwrap_or(0) as f64,
            Self::CpuTime => counts.filter(|(series, _)| is_cpu(series)).fold(0.0, |all, (_, sum)| all + sum),
            Self::LargestCount => counts.fold(0.0, |largest, (_, sum)| sum.max(largest)),
            Self::Readings => figures.values().map(|figure| figure.readings as f64).sum(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SheetTally<K: Hash + Ord> {
    lines: HashMap<K, Figures>,
    held: usize,
    exact: bool,
    weight: Weight,
}

impl<K: Hash + Ord> Merge for SheetTally<K> {
    fn merge(&mut self, later: Self) {
        for (key, figures) in later.lines {
            self.add_line(key, figures);
        }
        self.exact &= later.exact;
        self.forget_excess();
    }
}

impl<K: Hash + Ord> SheetTally<K> {
    pub fn new(weight: Weight) -> Self {
        Self { lines: HashMap::default(), held: 0, exact: true, weight }
    }

    pub fn add(&mut self, key: K, series: Series, figure: &Figure) {
        self.add_line(key, [(series, *figure)]);
        self.forget_excess();
    }

    /// `edit` must leave the keys distinct, and add no series.
    pub fn edit_lines(&mut self, mut edit: impl FnMut(&mut K, &mut Figures)) {
        for (mut key, mut figures) in std::mem::take(&mut self.lines) {
            edit(&mut key, &mut figures);
            self.lines.insert(key, figures);
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.lines.keys()
    }

    fn add_line(&mut self, key: K, added: impl IntoIterator<Item = (Series, Figure)>) {
        let figures = self.lines.entry(key).or_default();
        let before = figures.len();
        added.into_iter().for_each(|(series, figure)| figures.entry(series).or_default().add(&figure));
        self.held += figures.len() - before;
    }

    fn forget_excess(&mut self) {
        if self.held > HELD {
            (self.held, self.exact) = (0, false);
            for (key, figures) in self.take_sorted() {
                if self.held + figures.len() <= HELD / 2 {
                    self.held += figures.len();
                    self.lines.insert(key, figures);
                }
            }
        }
    }

    pub fn finish(mut self) -> Sheet<K> {
        let mut lines = self.take_sorted();
        let unlisted = lines.len().saturating_sub(LISTED);
        lines.truncate(LISTED);
        Sheet { lines, unlisted, exact: self.exact }
    }

    fn take_sorted(&mut self) -> Vec<(K, Figures)> {
        let mut lines: Vec<_> = self.lines.drain().map(|line| (self.weight.of(&line.1), line)).collect();
        lines.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.0.cmp(&b.1.0)));
        lines.into_iter().map(|(_, line)| line).collect()
    }
}

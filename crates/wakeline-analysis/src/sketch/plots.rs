//! Counters over time. Counts are summed over processes and hosts, and levels have a mean and a range.

use super::activity::offset;
use super::bins::Bins;
use super::clipped;
use crate::Kind;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use wakeline_trace::read::Rows;
use wakeline_trace::{Result, Table, Trace};

const POINTS: usize = 200;
/// Lines held while summing, and those of one plot among them. Any that come later are left out.
const HELD: usize = 2000;
const HELD_FOR_PLOT: usize = 64;
const LINES_SHOWN: usize = 8;
/// Each covers the same events anew, so a name is drawn from the first in which it occurs.
const SCOPES: [&str; 4] = ["host", "device", "process", "thread"];

pub struct Plot {
    pub name: String,
    pub unit: Option<String>,
    pub kind: Kind,
    /// The highest first.
    pub lines: Vec<Line>,
}

pub struct Line {
    pub device: Option<i64>,
    pub dimensions: Option<String>,
    /// For each equal part of the job: a count's rate per second, or the mean reading.
    pub values: Vec<Option<f64>>,
    /// The lowest and highest reading. Empty for a count.
    pub ranges: Vec<Option<(f64, f64)>>,
}

pub struct Plots {
    /// Without those that were always 0.
    pub plots: Vec<Plot>,
    pub is_cut: bool,
}

#[derive(Clone, Copy)]
struct Readings {
    count: f64,
    sum: f64,
    range: (f64, f64),
}

enum Sums {
    Rate(Bins),
    Level(Vec<Option<Readings>>),
}

/// By name, scope, kind and unit; then by device and dimensions, to a place in `sums`.
type Index = BTreeMap<(String, usize, Kind, Option<String>), BTreeMap<(Option<i64>, Option<String>), usize>>;

#[derive(Default)]
struct PlotTally {
    index: Index,
    sums: Vec<Sums>,
    is_cut: bool,
}

impl Plots {
    pub(super) fn of(trace: &Trace, extent: &Range<i64>) -> Result<Self> {
        let mut tally = PlotTally::default();
        let columns = ["name", "unit", "kind", "scope", "dimensions", "device", "time_ns", "dur_ns", "value"];
        for rows in trace.scan(Table::Counters, &columns) {
            tally.add(&rows?, extent);
        }
        Ok(tally.finish())
    }
}

impl PlotTally {
    fn add(&mut self, rows: &Rows, extent: &Range<i64>) {
        let texts = ["name", "unit", "kind", "scope", "dimensions"].map(|name| rows.texts(name));
        let [device, times, lengths] = ["device", "time_ns", "dur_ns"].map(|name| rows.integers(name));
        let (values, length_ns) = (rows.doubles("value"), offset(extent, extent.end));
        let mut places = HashMap::default();
        for row in rows.indices() {
            let group = (texts.map(|texts| texts.key(row)), device.get(row));
            let place = *places.entry(group).or_insert_with(|| self.place(rows, row, length_ns));
            let value = values.get(row).filter(|value| value.is_finite());
            let (Some(place), Some(time), Some(value)) = (place, times.get(row), value) else { continue };
            let dur_ns = lengths.get(row).unwrap_or(0).max(0);
            let (start, end) = (offset(extent, time), offset(extent, time.saturating_add(dur_ns)));
            match &mut self.sums[place] {
                Sums::Rate(bins) => bins.add(start, end, value / dur_ns.max(1) as f64 * 1e9),
                // A metric of a whole process says nothing of any moment.
                Sums::Level(_) if end - start > length_ns / 2 => {}
                Sums::Level(points) => {
                    let at = start.midpoint(end) as f64 / length_ns as f64 * POINTS as f64;
                    let new = Readings { count: 0.0, sum: 0.0, range: (value, value) };
                    let Readings { count, sum, range } =
                        points[(at as usize).min(POINTS - 1)].get_or_insert(new);
                    (*count, *sum, *range) =
                        (*count + 1.0, *sum + value, (range.0.min(value), range.1.max(value)));
                }
            }
        }
    }

    fn place(&mut self, rows: &Rows, row: usize, length_ns: i64) -> Option<usize> {
        let text = |name| rows.texts(name).get(row).map(|text| String::from(clipped(text)));
        let scope = SCOPES.iter().position(|&scope| rows.texts("scope").get(row) == Some(scope))?;
        let kind = Kind::named(&text("kind")?)?;
        let (plot, line) = (
            (text("name")?, scope, kind, text("unit")),
            (rows.integers("device").get(row), text("dimensions")),
        );
        let lines = self.index.get(&plot);
        if let Some(&place) = lines.and_then(|lines| lines.get(&line)) {
            return Some(place);
        }
        if self.sums.len() == HELD || lines.is_some_and(|lines| lines.len() == HELD_FOR_PLOT) {
            self.is_cut = true;
            return None;
        }
        self.index.entry(plot).or_default().insert(line, self.sums.len());
        self.sums.push(match kind {
            Kind::Count => Sums::Rate(Bins::new(POINTS, length_ns)),
            Kind::Level | Kind::Derived => Sums::Level(vec![None; POINTS]),
        });
        Some(self.sums.len() - 1)
    }

    fn finish(mut self) -> Plots {
        let mut plots: Vec<Plot> = Vec::new();
        for ((name, _, kind, unit), places) in self.index {
            let line = |((device, dimensions), place): (_, usize)| {
                let (values, ranges) =
                    std::mem::replace(&mut self.sums[place], Sums::Level(Vec::new())).finish();
                Line { device, dimensions, values, ranges }
            };
            let mut lines: Vec<_> = places.into_iter().map(line).filter(|line| line.area() > 0.0).collect();
            if lines.is_empty() || plots.last().is_some_and(|plot| plot.name == name) {
                continue;
            }
            lines.sort_by(|a, b| b.area().total_cmp(&a.area()));
            self.is_cut |= lines.len() > LINES_SHOWN;
            lines.truncate(LINES_SHOWN);
            plots.push(Plot { name, unit, kind, lines });
        }
        Plots { plots, is_cut: self.is_cut }
    }
}

/// A line's values and ranges.
type Points = (Vec<Option<f64>>, Vec<Option<(f64, f64)>>);

impl Sums {
    fn finish(self) -> Points {
        match self {
            Self::Rate(bins) => (bins.finish().into_iter().map(Some).collect(), Vec::new()),
            Self::Level(points) => {
                let point =
                    |point: Option<Readings>| point.map(|all| (all.sum / all.count, all.range)).unzip();
                points.into_iter().map(point).unzip()
            }
        }
    }
}

impl Line {
    fn area(&self) -> f64 {
        self.values.iter().flatten().map(|value| value.abs()).sum()
    }
}

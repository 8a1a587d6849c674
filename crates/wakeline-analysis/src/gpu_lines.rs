//! The source lines on which a GPU's samples fell, and why the device stalled there.

use crate::groups::{Site, owned};
use crate::merge::merge_fields;
use crate::tally::{Ranking, Tally, Totals};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wakeline_trace::{Result, Table, Trace};

pub struct GpuLines {
    /// `count` is the number of the hardware's samples.
    pub lines: Ranking<Site>,
    /// For each of `lines.top`, its time by reason, the longest first.
    pub stalls: Vec<Vec<(Option<String>, i64)>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GpuLineTally {
    lines: Tally<Site>,
    stalls: Tally<(Site, Option<String>)>,
}
merge_fields!(GpuLineTally { lines, stalls });

impl GpuLineTally {
    pub fn none() -> Self {
        Self { lines: Tally::new(), stalls: Tally::new() }
    }

    pub fn of(trace: &Trace) -> Result<Self> {
        const COLUMNS: &[&str] = &["device", "weight_ns", "events", "function", "file", "line", "stall"];
        let Self { mut lines, mut stalls } = Self::none();
        for rows in trace.scan(Table::Samples, COLUMNS) {
            let rows = rows?;
            let [function, file, stall] = ["function", "file", "stall"].map(|name| rows.texts(name));
            let [device, weight, events, line] =
                ["device", "weight_ns", "events", "line"].map(|name| rows.integers(name));
            let mut sums = HashMap::default();
            for row in rows.indices().filter(|&row| device.get(row).is_some()) {
                let group = ([function, file, stall].map(|texts| texts.key(row)), line.get(row));
                let (_, sum) = sums.entry(group).or_insert((row, Totals::default()));
                sum.time_ns = sum.time_ns.saturating_add(weight.get(row).unwrap_or(0));
                sum.count = sum.count.saturating_add(events.get(row).unwrap_or(1));
            }
            let site =
                |row| Site { function: owned(function, row), file: owned(file, row), line: line.get(row) };
            lines.add_all(sums.values().map(|&(row, sum)| (site(row), sum)));
            stalls.add_all(sums.values().map(|&(row, sum)| ((site(row), owned(stall, row)), sum)));
        }
        Ok(Self { lines, stalls })
    }

    pub fn finish(self) -> GpuLines {
        let Self { lines, stalls } = self;
        let mut lines = lines.finish();
        lines.exact &= stalls.is_exact();
        let mut by_line: HashMap<Site, Vec<_>> = HashMap::default();
        for ((site, stall), sum) in stalls.into_sorted() {
            by_line.entry(site).or_default().push((stall, sum.time_ns));
        }
        let stalls = lines.top.iter().map(|(site, _)| by_line.remove(site).unwrap_or_default()).collect();
        GpuLines { lines, stalls }
    }
}

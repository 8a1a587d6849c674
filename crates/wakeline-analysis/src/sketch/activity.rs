//! The tables that fill a timeline, and what each of their rows counts as.

use crate::ordered::by_runs;
use crate::ranks::is_channel;
use serde::Serialize;
use std::ops::Range;
use wakeline_trace::read::{Rows, Scan};
use wakeline_trace::stack::State;
use wakeline_trace::{Table, Trace};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// Ranges that need not nest, and marks.
    Range,
    /// By depth. The last is for all that are deeper too.
    Region0,
    Region1,
    Region2,
    Region3,
    Region4,
    Running,
    Runnable,
    Blocked,
    Communication,
    Io,
    Wait,
    Runtime,
    Hold,
    Kernel,
    Copy,
}

impl Activity {
    pub(super) const COUNT: usize = Self::Copy as usize + 1;

    pub(super) fn is_sampled(self) -> bool {
        matches!(self, Self::Running | Self::Runnable | Self::Blocked)
    }
}

/// A thread or a stream, within its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct LaneKey {
    pub process: Option<i64>,
    pub device: Option<i64>,
    pub stream: Option<i64>,
    pub tid: Option<i64>,
}

/// A row, with the part of its time that lies in the job's, counted from the job's start.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub row: usize,
    pub activity: Activity,
    pub start: i64,
    pub end: i64,
}

pub(super) struct Source {
    table: Table,
    /// A row's start and length.
    times: [&'static str; 2],
    /// What tells its lane and activity.
    columns: &'static [&'static str],
    /// Its name, the name to fall back on, and a detail.
    pub labels: &'static [&'static str],
}

const SPAN: [&str; 2] = ["start_ns", "dur_ns"];
pub(super) const SOURCES: &[Source] = &[
    Source {
        table: Table::Regions,
        times: SPAN,
        columns: &["tid", "depth"],
        labels: &["name", "source", "source"],
    },
    Source {
        table: Table::Samples,
        times: ["time_ns", "weight_ns"],
        columns: &["tid", "state", "device"],
        labels: &["site", "function", "site_file"],
    },
    Source {
        table: Table::Calls,
        times: SPAN,
        columns: &["tid", "api", "op"],
        labels: &["name", "api", "site"],
    },
    Source {
        table: Table::Io,
        times: SPAN,
        columns: &["tid", "op", "path"],
        labels: &["name", "op", "path"],
    },
    Source {
        table: Table::Gpu,
        times: SPAN,
        columns: &["device", "stream", "kind"],
        labels: &["name", "kind", "region"],
    },
];

impl Source {
    pub fn scan(&self, trace: &Trace, more: &[&str]) -> Scan {
        let mut columns = [&["process"], &self.times[..], self.columns, more].concat();
        columns.sort_unstable();
        columns.dedup();
        trace.scan(self.table, &columns)
    }

    pub fn spans(&self, rows: &Rows, extent: &Range<i64>) -> Vec<Span> {
        let [starts, lengths] = self.times.map(|name| rows.integers(name));
        let [api, op, path, state, kind] =
            ["api", "op", "path", "state", "kind"].map(|name| rows.texts(name));
        let [device, depth] = ["device", "depth"].map(|name| rows.integers(name));
        let group =
            |row| ([api, op, path, state, kind].map(|texts| texts.key(row)), device.get(row), depth.get(row));
        let mut activity = by_runs(group, |row| match self.table {
            Table::Samples => State::of_thread(state.get(row), device.get(row)).map(of_state),
            Table::Calls => Some(of_call(api.get(row), op.get(row))),
            Table::Io => Some(of_io(op.get(row), path.get(row))),
            Table::Gpu if kind.get(row).is_none_or(|kind| kind == "kernel") => Some(Activity::Kernel),
            Table::Gpu => Some(Activity::Copy),
            _ => Some(of_region(depth.get(row))),
        });
        let span = |row| {
            let start = starts.get(row)?;
            let end = start.saturating_add(lengths.get(row)?.max(0));
            Some(Span {
                row,
                activity: activity(row)?,
                start: offset(extent, start),
                end: offset(extent, end),
            })
        };
        rows.indices().filter_map(span).collect()
    }
}

pub(super) fn offset(extent: &Range<i64>, time_ns: i64) -> i64 {
    time_ns.clamp(extent.start, extent.end).saturating_sub(extent.start)
}

pub(super) fn lane_keys(rows: &Rows) -> impl Fn(usize) -> LaneKey {
    let columns = ["process", "device", "stream", "tid"].map(|name| rows.integers(name));
    move |row| {
        let [process, device, stream, tid] = columns.map(|column| column.get(row));
        LaneKey { process, device, stream, tid }
    }
}

fn of_region(depth: Option<i64>) -> Activity {
    use Activity::*;
    depth.map_or(Range, |depth| [Region0, Region1, Region2, Region3, Region4][depth.clamp(0, 4) as usize])
}

fn of_state(state: State) -> Activity {
    match state {
        State::Running | State::Kernel => Activity::Running,
        State::Runnable => Activity::Runnable,
        State::Blocked => Activity::Blocked,
    }
}

fn of_call(api: Option<&str>, op: Option<&str>) -> Activity {
    match (api, op) {
        (_, Some("hold")) => Activity::Hold,
        (Some("mpi" | "nccl"), _) => Activity::Communication,
        (_, Some("wait")) => Activity::Wait,
        _ => Activity::Runtime,
    }
}

fn of_io(op: Option<&str>, path: Option<&str>) -> Activity {
    if op == Some("read") && path.is_some_and(is_channel) { Activity::Wait } else { Activity::Io }
}

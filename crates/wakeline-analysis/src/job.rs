//! The size of a job.

use crate::counters::Counters;
use crate::merge::{Merge, merge_fields};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;
use wakeline_trace::clocks::Clocks;
use wakeline_trace::{Result, Table, Trace};

pub struct Job {
    pub wall_ns: i64,
    /// A process that runs several programs in turn counts once, and so does its main thread.
    pub processes: i64,
    pub threads: i64,
    /// Rows of the tables that hold events, without telemetry.
    pub events: i64,
}

#[derive(Serialize, Deserialize)]
struct Extent(Range<i64>);

impl Merge for Extent {
    fn merge(&mut self, Self(later): Self) {
        self.0 = self.0.start.min(later.start)..self.0.end.max(later.end);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct JobTally {
    /// By the name of their host's parts, each on its own clock.
    extents: BTreeMap<String, Option<Extent>>,
    processes: i64,
    threads: i64,
    events: i64,
}
merge_fields!(JobTally { extents, processes, threads, events });

impl JobTally {
    pub fn of(trace: &Trace) -> Result<Self> {
        let events = [Table::Io, Table::Calls, Table::Regions, Table::Gpu, Table::Samples];
        let extent = |host: &Trace| {
            Ok((host.first_host().unwrap_or_default().into(), host.known_extent()?.map(Extent)))
        };
        Ok(Self {
            extents: trace.by_host().iter().map(extent).collect::<Result<_>>()?,
            processes: count_distinct(trace, Table::Processes, &["host", "pid"])?,
            threads: count_distinct(trace, Table::Threads, &["host", "pid", "tid"])?,
            events: events.into_iter().map(|table| trace.count_rows(table)).sum::<Result<i64>>()?,
        })
    }

    pub fn finish(self, counters: &Counters, clocks: &Clocks) -> Job {
        let Self { extents, processes, threads, events } = self;
        let mut extent = None;
        for (host, own) in extents {
            let align = |time_ns| clocks.of_parts(&host).map_or(time_ns, |clock| clock.align(time_ns));
            extent.merge(own.map(|Extent(times)| Extent(align(times.start)..align(times.end))));
        }
        let wall_ns = extent.map_or(0, |Extent(times)| times.end.saturating_sub(times.start));
        Job { wall_ns, processes, threads, events: events + counters.events }
    }
}

fn count_distinct(trace: &Trace, table: Table, columns: &[&str]) -> Result<i64> {
    let mut hosts: HashMap<Option<String>, HashSet<_>> = HashMap::default();
    for rows in trace.scan(table, columns) {
        let rows = rows?;
        let (host, pid, tid) = (rows.texts("host"), rows.integers("pid"), rows.integers("tid"));
        for row in rows.indices() {
            hosts.entry(host.get(row).map(String::from)).or_default().insert((pid.get(row), tid.get(row)));
        }
    }
    Ok(hosts.values().map(|ids| ids.len() as i64).sum())
}

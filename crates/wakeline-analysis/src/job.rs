//! The size of a job.

use crate::counters::Counters;
use foldhash::{HashMap, HashSet};
use wakeline_trace::{Result, Table, Trace};

pub struct Job {
    pub wall_ns: i64,
    /// A process that runs several programs in turn counts once, and so does its main thread.
    pub processes: i64,
    pub threads: i64,
    /// Rows of the tables that hold events, without telemetry.
    pub events: i64,
}

impl Job {
    pub(crate) fn of(trace: &Trace, counters: &Counters) -> Result<Self> {
        let extent = trace.extent()?;
        let events = [Table::Io, Table::Calls, Table::Regions, Table::Gpu, Table::Samples];
        Ok(Self {
            wall_ns: extent.end.saturating_sub(extent.start),
            processes: count_distinct(trace, Table::Processes, &["host", "pid"])?,
            threads: count_distinct(trace, Table::Threads, &["host", "pid", "tid"])?,
            events: counters.events
                + events.into_iter().map(|table| trace.count_rows(table)).sum::<Result<i64>>()?,
        })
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

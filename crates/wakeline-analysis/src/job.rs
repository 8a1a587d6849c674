//! The size of a job.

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
    pub(crate) fn of(trace: &Trace) -> Result<Self> {
        let extent = trace.extent()?;
        let events = [Table::Io, Table::Calls, Table::Regions, Table::Gpu, Table::Samples];
        Ok(Self {
            wall_ns: extent.end.saturating_sub(extent.start),
            processes: count_distinct(trace, Table::Processes, &["host", "pid"])?,
            threads: count_distinct(trace, Table::Threads, &["host", "pid", "tid"])?,
            events: events.into_iter().map(|table| trace.count_rows(table)).sum::<Result<i64>>()?
                + count_counter_events(trace)?,
        })
    }
}

fn count_counter_events(trace: &Trace) -> Result<i64> {
    let mut count = 0;
    for rows in trace.scan(Table::Counters, &["scope"]) {
        let rows = rows?;
        let scopes = rows.texts("scope");
        count += rows.indices().filter(|row| !matches!(scopes.get(*row), Some("host" | "process"))).count();
    }
    Ok(count as i64)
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

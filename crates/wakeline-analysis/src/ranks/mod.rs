//! Where each rank's time went, and what it sent. A rank is all the processes that carry its number.

mod matrix;
mod sorter;
mod tally;
mod times;

pub use matrix::{Matrix, Traffic};

use crate::groups::rows_where;
use crate::merge::Merge;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use tally::RankTally;
use times::Activity;
use wakeline_trace::read::Rows;
use wakeline_trace::{Result, Table, Trace};

const SPAN: &[&str] = &["host", "rank", "start_ns", "dur_ns", "count"];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    pub rank: i64,
    pub host: Option<String>,
    /// From its first process's start to its last one's end, or to its last event.
    pub wall_ns: i64,
    /// `None` if no MPI call of it was recorded.
    pub mpi_ns: Option<i64>,
    pub io_ns: i64,
    /// `None` if no work of it was recorded. It overlaps the other times.
    pub gpu_ns: Option<i64>,
    pub sent: Traffic,
    pub received: Traffic,
    /// One of its processes has started another rank, as `torchrun` does under `srun`.
    is_launcher: bool,
}

impl Rank {
    /// All that is neither MPI nor I/O.
    pub fn compute_ns(&self) -> i64 {
        self.wall_ns - self.mpi_ns.unwrap_or(0) - self.io_ns
    }
}

/// How unevenly the ranks share some time.
pub struct Spread<'a> {
    pub least_ns: i64,
    pub mean_ns: i64,
    pub most_ns: i64,
    /// The first that has the most.
    pub busiest: &'a Rank,
}

impl Spread<'_> {
    /// By what share of the mean the busiest rank exceeds it.
    pub fn imbalance(&self) -> Option<f64> {
        (self.mean_ns > 0).then(|| (self.most_ns - self.mean_ns) as f64 / self.mean_ns as f64)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ranks {
    /// In order.
    pub all: Vec<Rank>,
    pub matrix: Matrix,
}

impl Ranks {
    pub fn of(trace: &Trace) -> Result<Self> {
        Self::read(trace, true)
    }

    /// Only the wall time and the time in MPI, and nothing for a job without MPI.
    pub fn quick(trace: &Trace) -> Result<Self> {
        Self::read(trace, false)
    }

    /// Over the ranks whose time is known.
    pub fn spread(&self, time_ns: impl Fn(&Rank) -> Option<i64>) -> Option<Spread<'_>> {
        let known: Vec<_> = self.all.iter().filter_map(|rank| Some((time_ns(rank)?, rank))).collect();
        let &(most_ns, busiest) = known.iter().rev().max_by_key(|(ns, _)| *ns)?;
        let sum: i128 = known.iter().map(|(ns, _)| i128::from(*ns)).sum();
        let least_ns = known.iter().map(|(ns, _)| *ns).min()?;
        Some(Spread { least_ns, mean_ns: (sum / known.len() as i128) as i64, most_ns, busiest })
    }

    /// A launcher carries the number that an outer launcher gave it, which another host's rank has too.
    fn sort_and_drop_launchers(&mut self) {
        let workers: HashSet<_> =
            self.all.iter().filter(|rank| !rank.is_launcher).map(|rank| rank.rank).collect();
        self.all.retain(|rank| !rank.is_launcher || !workers.contains(&rank.rank));
        self.all.sort();
    }

    fn read(trace: &Trace, is_full: bool) -> Result<Self> {
        let mut tally = RankTally::default();
        for rows in trace.scan(Table::Processes, &["host", "rank", "process", "parent", "start_ns", "end_ns"])
        {
            tally.add_processes(&rows?);
        }
        if tally.is_empty() || !(is_full || has_mpi(trace)?) {
            return Ok(Self::default());
        }
        let columns: &[&str] = if is_full { &["api", "op", "object", "peer", "bytes"] } else { &["api"] };
        for rows in trace.scan(Table::Calls, &[SPAN, columns].concat()) {
            let rows = rows?;
            let placed = tally.add_spans(&rows, mpi_rows(&rows), Activity::Mpi)?;
            tally.add_messages(&rows, &placed);
        }
        if is_full {
            for rows in trace.scan(Table::Io, &[SPAN, &["path"]].concat()) {
                let rows = rows?;
                // A helper thread can sit in a read of a pipe or socket for the whole job.
                let on_files = rows_where(&rows, "path", |path| !path.is_some_and(is_channel));
                tally.add_spans(&rows, on_files, Activity::Io)?;
            }
            for rows in trace.scan(Table::Gpu, SPAN) {
                let rows = rows?;
                tally.add_spans(&rows, rows.indices(), Activity::Gpu)?;
            }
        }
        let mut ranks = tally.finish()?;
        ranks.all.retain(|rank| is_chosen(trace, rank.rank));
        Ok(ranks)
    }
}

impl Merge for Ranks {
    fn merge(&mut self, other: Self) {
        self.all.extend(other.all);
        self.sort_and_drop_launchers();
        self.matrix.merge(other.matrix);
    }
}

/// A rank that `--ranks` left out still has its processes, and would seem to have only computed.
fn is_chosen(trace: &Trace, rank: i64) -> bool {
    let holds = |range: &str| {
        let (first, last) = range.split_once("..").unwrap_or((range, range));
        (first.parse().unwrap_or(0)..=last.parse().unwrap_or(i64::MAX)).contains(&rank)
    };
    let ranges = trace.manifest.settings.get("ranks").and_then(|ranges| ranges.as_array());
    ranges
        .is_none_or(|ranges| ranges.is_empty() || ranges.iter().any(|range| range.as_str().is_none_or(holds)))
}

/// Reads one column, and only as far as the first call.
pub(crate) fn has_mpi(trace: &Trace) -> Result<bool> {
    has_row(trace, Table::Calls, "api", "mpi")
}

pub(crate) fn has_row(trace: &Trace, table: Table, column: &'static str, text: &str) -> Result<bool> {
    for rows in trace.scan(table, &[column]) {
        if rows_where(&rows?, column, |found| found == Some(text)).next().is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a path is a pipe's, a socket's or the like, and no file's.
pub(crate) fn is_channel(path: &str) -> bool {
    ["pipe:", "socket:", "anon_inode:"].iter().any(|kind| path.starts_with(kind))
}

pub(crate) fn mpi_rows(rows: &Rows) -> impl Iterator<Item = usize> {
    rows_where(rows, "api", |api| api == Some("mpi"))
}

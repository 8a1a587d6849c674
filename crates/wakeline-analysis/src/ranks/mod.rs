//! Where each rank's time went, and what it sent. A rank is all the processes that carry its number.

mod matrix;
mod sorter;
mod times;

pub use matrix::{Matrix, Traffic};

use crate::groups::rows_where;
use crate::merge::Merge;
use crate::ordered::by_runs;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use times::{Activity, Times};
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

    fn read(trace: &Trace, is_full: bool) -> Result<Self> {
        let mut tally = RankTally::default();
        for rows in trace.scan(Table::Processes, &["host", "rank", "start_ns", "end_ns"]) {
            tally.add_processes(&rows?);
        }
        if tally.ranks.is_empty() || !(is_full || has_mpi(trace)?) {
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
                let on_files = rows_where(&rows, "path", |path| {
                    !["pipe:", "socket:", "anon_inode:"]
                        .iter()
                        .any(|kind| path.is_some_and(|path| path.starts_with(kind)))
                });
                tally.add_spans(&rows, on_files, Activity::Io)?;
            }
            for rows in trace.scan(Table::Gpu, SPAN) {
                let rows = rows?;
                tally.add_spans(&rows, rows.indices(), Activity::Gpu)?;
            }
        }
        tally.finish()
    }
}

impl Merge for Ranks {
    fn merge(&mut self, other: Self) {
        self.all.extend(other.all);
        self.all.sort();
        self.matrix.merge(other.matrix);
    }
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

pub(crate) fn mpi_rows(rows: &Rows) -> impl Iterator<Item = usize> {
    rows_where(rows, "api", |api| api == Some("mpi"))
}

#[derive(Default)]
struct RankTally {
    places: HashMap<(Option<String>, i64), usize>,
    /// Each with the first and last time at which it was seen.
    ranks: Vec<(Rank, (i64, i64))>,
    times: Times,
    matrix: Matrix,
}

impl RankTally {
    /// The `chosen` rows that have a rank, each with that rank's place.
    fn place(&mut self, rows: &Rows, chosen: impl Iterator<Item = usize>) -> Vec<(usize, usize)> {
        let (host, rank) = (rows.texts("host"), rows.integers("rank"));
        let (group, mut known) = (|row| (host.key(row), rank.get(row)), HashMap::default());
        let mut place = by_runs(group, |row| {
            *known.entry(group(row)).or_insert_with(|| {
                let (host, rank) = (host.get(row).map(String::from), rank.get(row)?);
                Some(*self.places.entry((host.clone(), rank)).or_insert_with(|| {
                    self.ranks.push((Rank { rank, host, ..Rank::default() }, (i64::MAX, i64::MIN)));
                    self.ranks.len() - 1
                }))
            })
        });
        chosen.filter_map(|row| Some((row, place(row)?))).collect()
    }

    fn cover(&mut self, place: usize, start: i64, end: i64) {
        let seen = &mut self.ranks[place].1;
        *seen = (seen.0.min(start), seen.1.max(end));
    }

    fn add_processes(&mut self, rows: &Rows) {
        let (start, end) = (rows.integers("start_ns"), rows.integers("end_ns"));
        for (row, place) in self.place(rows, rows.indices()) {
            if let Some(start) = start.get(row) {
                self.cover(place, start, end.get(row).unwrap_or(start));
            }
        }
    }

    fn add_spans(
        &mut self,
        rows: &Rows,
        chosen: impl Iterator<Item = usize>,
        activity: Activity,
    ) -> Result<Vec<(usize, usize)>> {
        let [start, duration, count] = ["start_ns", "dur_ns", "count"].map(|name| rows.integers(name));
        let placed = self.place(rows, chosen);
        for &(row, place) in &placed {
            match activity {
                Activity::Mpi => self.ranks[place].0.mpi_ns = Some(0),
                Activity::Gpu => self.ranks[place].0.gpu_ns = Some(0),
                Activity::Io => {}
            }
            if let (Some(start), Some(dur_ns @ 1..)) = (start.get(row), duration.get(row)) {
                self.cover(place, start, start.saturating_add(dur_ns));
                self.times.add(place, activity, start, dur_ns, count.get(row).unwrap_or(1))?;
            }
        }
        Ok(placed)
    }

    fn add_messages(&mut self, rows: &Rows, placed: &[(usize, usize)]) {
        let (op, object) = (rows.texts("op"), rows.texts("object"));
        let [peer, bytes, count] = ["peer", "bytes", "count"].map(|name| rows.integers(name));
        for &(row, place) in placed {
            let (Some(peer @ 0..), rank) = (peer.get(row), &mut self.ranks[place].0) else { continue };
            let traffic = Traffic { bytes: bytes.get(row).unwrap_or(0), count: count.get(row).unwrap_or(1) };
            match op.get(row) {
                Some("send") => {
                    rank.sent.add(traffic);
                    self.matrix.add(rank.rank, peer, traffic);
                }
                Some("receive") if bytes.get(row).is_some() => {
                    rank.received.add(traffic);
                    // A one-sided read has no row at the rank that the data comes from.
                    if object.get(row).is_some_and(|object| object.starts_with("win:")) {
                        self.matrix.add(peer, rank.rank, traffic);
                    }
                }
                _ => {}
            }
        }
    }

    fn finish(mut self) -> Result<Ranks> {
        let mut all = Vec::new();
        for (place, (rank, (first, last))) in self.ranks.into_iter().enumerate() {
            let wall_ns = last.saturating_sub(first).max(0);
            let [mpi_ns, io_ns, gpu_ns] = self.times.take(place)?.map(|ns| ns.clamp(0, wall_ns));
            let io_ns = io_ns.min(wall_ns - mpi_ns);
            let (mpi_ns, gpu_ns) = (rank.mpi_ns.and(Some(mpi_ns)), rank.gpu_ns.and(Some(gpu_ns)));
            all.push(Rank { wall_ns, mpi_ns, io_ns, gpu_ns, ..rank });
        }
        all.sort();
        Ok(Ranks { all, matrix: self.matrix })
    }
}

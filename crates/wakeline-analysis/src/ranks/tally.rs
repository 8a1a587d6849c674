//! Adding up the rows of each rank.

use super::times::{Activity, Times};
use super::{Matrix, Rank, Ranks, Traffic};
use crate::ordered::by_runs;
use foldhash::{HashMap, HashSet};
use wakeline_trace::Result;
use wakeline_trace::read::Rows;

#[derive(Default)]
pub(super) struct RankTally {
    places: HashMap<(Option<String>, i64), usize>,
    /// Each with the first and last time at which it was seen.
    ranks: Vec<(Rank, (i64, i64))>,
    /// The rank's place of each process, and the parents that each place's processes have.
    processes: HashMap<i64, usize>,
    parents: HashSet<(usize, i64)>,
    times: Times,
    matrix: Matrix,
}

impl RankTally {
    pub fn is_empty(&self) -> bool {
        self.ranks.is_empty()
    }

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

    pub fn add_processes(&mut self, rows: &Rows) {
        let [process, parent, start, end] =
            ["process", "parent", "start_ns", "end_ns"].map(|name| rows.integers(name));
        for (row, place) in self.place(rows, rows.indices()) {
            self.processes.extend(process.get(row).map(|process| (process, place)));
            self.parents.extend(parent.get(row).map(|parent| (place, parent)));
            if let Some(start) = start.get(row) {
                self.cover(place, start, end.get(row).unwrap_or(start));
            }
        }
    }

    pub fn add_spans(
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

    pub fn add_messages(&mut self, rows: &Rows, placed: &[(usize, usize)]) {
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

    pub fn finish(mut self) -> Result<Ranks> {
        for (place, parent) in &self.parents {
            if let Some(&launcher) = self.processes.get(parent).filter(|launcher| *launcher != place) {
                let rank = &mut self.ranks[launcher].0;
                rank.is_launcher = rank.mpi_ns.is_none();
            }
        }
        let mut all = Vec::new();
        for (place, (rank, (first, last))) in self.ranks.into_iter().enumerate() {
            let wall_ns = last.saturating_sub(first).max(0);
            let [mpi_ns, io_ns, gpu_ns] = self.times.take(place)?.map(|ns| ns.clamp(0, wall_ns));
            let io_ns = io_ns.min(wall_ns - mpi_ns);
            let (mpi_ns, gpu_ns) = (rank.mpi_ns.and(Some(mpi_ns)), rank.gpu_ns.and(Some(gpu_ns)));
            all.push(Rank { wall_ns, mpi_ns, io_ns, gpu_ns, ..rank });
        }
        let mut ranks = Ranks { all, matrix: self.matrix };
        ranks.sort_and_drop_launchers();
        Ok(ranks)
    }
}

//! The one file that the short summary names. Holding no other's path makes a job of many files cheap to sum.

use crate::groups::File;
use crate::tally::{HELD, Tally, Totals};
use foldhash::HashMap;
use std::hash::BuildHasher;
use wakeline_trace::read::Rows;

#[derive(Default)]
pub(crate) struct BusiestFile {
    /// By the hash of the path.
    times: HashMap<u64, i64>,
    leader: Option<(File, i64)>,
    all: Totals,
}

impl BusiestFile {
    pub fn add(&mut self, rows: &Rows) {
        let [counts, durations, sizes] = ["count", "dur_ns", "bytes"].map(|name| rows.integers(name));
        let paths = rows.texts("path");
        let names: Vec<_> = [None].into_iter().chain(paths.entries().map(Some)).collect();
        let (mut times, mut all) = (vec![None; names.len()], self.all);
        for row in rows.indices() {
            let (time, time_ns) =
                (&mut times[(paths.key(row) + 1) as usize], durations.get(row).unwrap_or(0));
            *time = Some(time_ns.wrapping_add(time.unwrap_or(0)));
            let (count, bytes) = (counts.get(row).unwrap_or(1), sizes.get(row).unwrap_or(0));
            all.add(&Totals { count, time_ns, bytes, ..Totals::default() });
        }
        self.all = all;
        for (path, time_ns) in names.into_iter().zip(times).filter_map(|(path, ns)| Some((path, ns?))) {
            let sum = self.times.entry(self.times.hasher().hash_one(path)).or_default();
            *sum = sum.wrapping_add(time_ns);
            if self.leader.as_ref().is_none_or(|(_, most)| *sum > *most) {
                self.leader = Some((File { path: path.map(String::from) }, *sum));
            }
        }
        if self.times.len() > HELD {
            let mut sums: Vec<_> = self.times.drain().collect();
            sums.select_nth_unstable_by_key(HELD / 2, |(_, sum)| std::cmp::Reverse(*sum));
            self.times.extend(&mut sums.drain(..HELD / 2));
        }
    }

    pub fn finish(self) -> Tally<File> {
        Tally::of_leader(self.leader.map(|(file, time_ns)| (file, Totals::of_time(time_ns))), self.all)
    }
}

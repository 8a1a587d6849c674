//! What every rank did when, with neighbouring ranks taken together if they are many.

use super::activity::{Activity, Span, offset};
use super::bins::Bins;
use crate::Ranks;
use crate::ordered::by_runs;
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use wakeline_trace::read::Rows;

const MOST_ROWS: usize = 256;
const COLUMNS: usize = 400;
const MAPPED: [Activity; 5] =
    [Activity::Communication, Activity::Running, Activity::Runnable, Activity::Io, Activity::Kernel];

pub struct Heat {
    /// The ranks of each row. Empty if the job has fewer than two.
    pub rows: Vec<RangeInclusive<i64>>,
    /// For each row and equal part of the job, how many threads or streams of its mean rank were at the activity.
    pub maps: Vec<(Activity, Vec<Vec<f64>>)>,
}

pub(super) struct HeatTally {
    length_ns: i64,
    ranks: Vec<i64>,
    /// Ranks in a row.
    block: usize,
    maps: BTreeMap<Activity, Vec<Bins>>,
}

impl HeatTally {
    pub fn new(extent: &Range<i64>, ranks: &Ranks) -> Self {
        let ranks: Vec<_> = ranks.all.iter().map(|rank| rank.rank).filter(|_| ranks.all.len() > 1).collect();
        let block = ranks.len().div_ceil(MOST_ROWS).max(1);
        Self { length_ns: offset(extent, extent.end), ranks, block, maps: BTreeMap::new() }
    }

    pub fn add(&mut self, rows: &Rows, spans: &[Span]) {
        let (rank, ranks, block) = (rows.integers("rank"), &self.ranks, self.block);
        let mut place =
            by_runs(|row| rank.get(row), |row| Some(ranks.binary_search(&rank.get(row)?).ok()? / block));
        for span in spans.iter().filter(|span| MAPPED.contains(&span.activity)) {
            let Some(place) = place(span.row) else { continue };
            let new = || ranks.chunks(block).map(|_| Bins::new(COLUMNS, self.length_ns)).collect();
            self.maps.entry(span.activity).or_insert_with(new)[place].add(span.start, span.end, 1.0);
        }
    }

    pub fn finish(mut self) -> Heat {
        let blocks = self.ranks.chunks(self.block);
        let mean = |(bins, ranks): (Bins, &[i64])| {
            bins.finish().iter().map(|sum| sum / ranks.len() as f64).collect()
        };
        let map = |activity| {
            Some((activity, self.maps.remove(&activity)?.into_iter().zip(blocks.clone()).map(mean).collect()))
        };
        Heat {
            maps: MAPPED.into_iter().filter_map(map).collect(),
            rows: blocks.map(|ranks| ranks[0]..=ranks[ranks.len() - 1]).collect(),
        }
    }
}

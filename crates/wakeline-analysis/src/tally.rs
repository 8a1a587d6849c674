//! Sums by key, in bounded memory.

use crate::groups::measure;
use crate::merge::Merge;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::hash::Hash;
use wakeline_trace::Result;
use wakeline_trace::read::Rows;

/// Keys in a [`Ranking`].
const LISTED: usize = 1000;
/// Keys held while summing. Past this the lighter half is forgotten.
pub(crate) const HELD: usize = 100_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub count: i64,
    pub time_ns: i64,
    /// Moved in any direction.
    pub bytes: i64,
    pub read_bytes: i64,
    pub written_bytes: i64,
    pub errors: i64,
}

impl Totals {
    pub(crate) fn of_time(time_ns: i64) -> Self {
        Self { time_ns, ..Self::default() }
    }

    #[inline(always)]
    fn combine(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        self.count = operation(self.count, other.count);
        self.time_ns = operation(self.time_ns, other.time_ns);
        self.bytes = operation(self.bytes, other.bytes);
        self.read_bytes = operation(self.read_bytes, other.read_bytes);
        self.written_bytes = operation(self.written_bytes, other.written_bytes);
        self.errors = operation(self.errors, other.errors);
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, other: &Self) {
        self.combine(other, i64::wrapping_add);
    }
}

/// The keys that took the most time, longest first.
pub struct Ranking<K> {
    pub top: Vec<(K, Totals)>,
    /// Of every row, listed or not. Always exact.
    pub all: Totals,
    /// False if keys were forgotten on the way: one that came back lacks its earlier rows.
    pub exact: bool,
}

impl<K> Ranking<K> {
    /// What the first `shown` keys leave out.
    pub fn rest(&self, shown: usize) -> Totals {
        let mut rest = self.all;
        self.top.iter().take(shown).for_each(|(_, totals)| rest.combine(totals, i64::wrapping_sub));
        rest
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tally<K: Hash + Ord> {
    sums: HashMap<K, Totals>,
    all: Totals,
    exact: bool,
}

impl<K: Hash + Ord> Tally<K> {
    pub fn new() -> Self {
        Self { sums: HashMap::default(), all: Totals::default(), exact: true }
    }

    /// One that has forgotten every key but the heaviest.
    pub fn of_leader(leader: Option<(K, Totals)>, all: Totals) -> Self {
        Self { sums: leader.into_iter().collect(), all, exact: false }
    }

    pub fn of(scan: impl Iterator<Item = Result<Rows>>, add: impl Fn(&mut Self, &Rows)) -> Result<Self> {
        let mut tally = Self::new();
        for rows in scan {
            add(&mut tally, &rows?);
        }
        Ok(tally)
    }

    /// Adds the `chosen` rows. Rows with equal `group` have equal `key`. The former is cheap and is
    /// asked of every row; the latter is asked once a group.
    pub fn add<const N: usize>(
        &mut self,
        rows: &Rows,
        chosen: impl Iterator<Item = usize>,
        group: impl Fn(usize) -> [i64; N],
        key: impl Fn(usize) -> K,
    ) {
        let measure = measure(rows);
        // Dictionary keys are small and dense, so they index `places` nearly as they are. A clash
        // only splits a group in two, and both halves reach the same key.
        let mut places = vec![u32::MAX; (2 * rows.indices().len()).next_power_of_two()];
        let mask = places.len() - 1;
        let mut groups: Vec<([i64; N], usize, Totals)> = Vec::new();
        for row in chosen {
            let group = group(row);
            let spread =
                group.iter().fold(0usize, |sum, &part| sum.wrapping_mul(251).wrapping_add(part as usize));
            let place = &mut places[spread & mask];
            match groups.get_mut(*place as usize) {
                Some((known, _, totals)) if *known == group => totals.add(&measure(row)),
                _ => {
                    *place = groups.len() as u32;
                    groups.push((group, row, measure(row)));
                }
            }
        }
        for (_, row, totals) in groups {
            self.add_one(key(row), totals);
        }
    }

    pub fn add_one(&mut self, key: K, totals: Totals) {
        self.add_all([(key, totals)]);
    }

    /// Forgets nothing before the last is in, so their order does not matter.
    pub fn add_all(&mut self, entries: impl IntoIterator<Item = (K, Totals)>) {
        for (key, totals) in entries {
            self.all.add(&totals);
            self.sums.entry(key).or_default().add(&totals);
        }
        if self.sums.len() > HELD {
            let heavier = self.take_heaviest(HELD / 2);
            self.sums.extend(heavier);
            self.exact = false;
        }
    }

    pub fn holds(&self, key: &K) -> bool {
        self.sums.contains_key(key)
    }

    pub fn is_empty(&self) -> bool {
        self.sums.is_empty()
    }

    pub fn get(&self, key: &K) -> Totals {
        self.sums.get(key).copied().unwrap_or_default()
    }

    pub fn is_exact(&self) -> bool {
        self.exact
    }

    pub fn finish(self) -> Ranking<K> {
        self.finish_with(Vec::new())
    }

    /// Lists the `wanted` keys too, however light they are.
    pub fn finish_with(mut self, wanted: Vec<K>) -> Ranking<K> {
        let wanted: Vec<_> = wanted.into_iter().map(|key| (self.get(&key), key)).collect();
        let mut top = self.take_heaviest(LISTED);
        top.extend(wanted.into_iter().map(|(totals, key)| (key, totals)));
        top.sort_unstable_by(heavier_first);
        top.dedup();
        Ranking { top, all: self.all, exact: self.exact }
    }

    /// Those that [`Self::finish`] would list.
    pub fn heaviest_keys(&self) -> Vec<K>
    where
        K: Clone,
    {
        self.keys().take(LISTED).cloned().collect()
    }

    /// The heaviest first.
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        let mut entries: Vec<_> = self.sums.iter().map(|(key, totals)| (key, *totals)).collect();
        entries.sort_unstable_by(heavier_first);
        entries.into_iter().map(|(key, _)| key)
    }

    /// Every key that is held, longest first.
    pub fn into_sorted(self) -> Vec<(K, Totals)> {
        let mut entries: Vec<_> = self.sums.into_iter().collect();
        entries.sort_unstable_by(heavier_first);
        entries
    }

    fn take_heaviest(&mut self, count: usize) -> Vec<(K, Totals)> {
        let mut entries: Vec<_> = self.sums.drain().collect();
        if entries.len() > count {
            entries.select_nth_unstable_by(count, heavier_first);
            entries.truncate(count);
        }
        entries
    }
}

impl<K: Hash + Ord> Merge for Tally<K> {
    fn merge(&mut self, later: Self) {
        // The keys that were forgotten are in `all` alone.
        let mut all = self.all;
        all.add(&later.all);
        self.add_all(later.sums);
        self.all = all;
        self.exact &= later.exact;
    }
}

/// Ties go by key, so that a trace always gives the same report.
fn heavier_first<K: Ord>(a: &(K, Totals), b: &(K, Totals)) -> std::cmp::Ordering {
    b.1.time_ns.cmp(&a.1.time_ns).then_with(|| a.0.cmp(&b.0))
}

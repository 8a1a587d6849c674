//! Contended locks: how long threads waited for each, and who held it.

use crate::groups::{Lock, Site, owned, site_group, site_of, with_op};
use crate::tally::{Ranking, Tally, Totals};
use foldhash::HashMap;
use wakeline_trace::read::Rows;

/// Listed for each lock.
const HOLDERS: usize = 10;

pub struct Locks {
    /// By the time that threads waited.
    pub waits: Ranking<Lock>,
    /// For each of `waits.top`, the sites that held it longest.
    pub holders: Vec<Vec<(Site, Totals)>>,
}

pub(crate) struct LockTally {
    waits: Tally<Lock>,
    holds: Tally<(Lock, Site)>,
}

impl LockTally {
    pub fn new() -> Self {
        Self { waits: Tally::new(), holds: Tally::new() }
    }

    pub fn add(&mut self, rows: &Rows) {
        let object = rows.texts("object");
        let named = |op| with_op(rows, op).filter(|&row| object.get(row).is_some());
        let (lock, site_group) = (|row| Lock { object: owned(object, row) }, site_group(rows));
        self.waits.add(rows, named("wait"), |row| [object.key(row)], lock);
        let holder = |row| {
            let [function, file, line] = site_group(row);
            [object.key(row), function, file, line]
        };
        self.holds.add(rows, named("hold"), holder, |row| (lock(row), site_of(rows, row)));
    }

    /// Of all that threads wait for, a lock is what somebody held.
    pub fn finish(self) -> Locks {
        let exact = self.waits.is_exact() && self.holds.is_exact();
        let mut holders: HashMap<Lock, Vec<_>> = HashMap::default();
        for ((lock, site), totals) in self.holds.into_sorted() {
            holders.entry(lock).or_default().push((site, totals));
        }
        let mut contended = Tally::new();
        holders.keys().for_each(|lock| contended.add_one(lock.clone(), self.waits.get(lock)));
        let waits = Ranking { exact, ..contended.finish() };
        let longest =
            |(lock, _): &(Lock, _)| holders.remove(lock).into_iter().flatten().take(HOLDERS).collect();
        Locks { holders: waits.top.iter().map(longest).collect(), waits }
    }
}

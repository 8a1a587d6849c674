//! Contended locks: how long threads waited for each, and who held it.

use crate::groups::{Lock, Site, owned, site_group, site_of, with_op};
use crate::merge::merge_fields;
use crate::tally::{Ranking, Tally, Totals};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wakeline_trace::read::Rows;
use wakeline_trace::waits::GIL;

/// Listed for each lock.
const HOLDERS: usize = 10;

pub struct Locks {
    /// By the time that threads waited.
    pub waits: Ranking<Lock>,
    /// For each of `waits.top`, the sites that held it longest, if any is known.
    pub holders: Vec<Vec<(Site, Totals)>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LockTally {
    waits: Tally<Lock>,
    holds: Tally<(Lock, Site)>,
    /// The waits for what is known to be a lock, though no row says who held it.
    without_holder: Tally<Lock>,
}
merge_fields!(LockTally { waits, holds, without_holder });

impl LockTally {
    pub fn new() -> Self {
        Self { waits: Tally::new(), holds: Tally::new(), without_holder: Tally::new() }
    }

    pub fn add(&mut self, rows: &Rows) {
        let object = rows.texts("object");
        let named = |op| with_op(rows, op).filter(|&row| object.get(row).is_some());
        let (lock, site_group) = (|row| Lock { object: owned(object, row) }, site_group(rows));
        let api = rows.texts("api");
        // Whoever holds the GIL's mutex is only passing the GIL on.
        let hides_holder = |&row: &usize| api.get(row) == Some("openmp") || object.get(row) == Some(GIL);
        let ordinary = |op| named(op).filter(|row| !hides_holder(row));
        self.waits.add(rows, ordinary("wait"), |row| [object.key(row)], lock);
        self.without_holder.add(rows, named("wait").filter(hides_holder), |row| [object.key(row)], lock);
        let holder = |row| {
            let [function, file, line] = site_group(row);
            [object.key(row), function, file, line]
        };
        self.holds.add(rows, ordinary("hold"), holder, |row| (lock(row), site_of(rows, row)));
    }

    /// Of all else that threads wait for, a lock is what somebody held.
    pub fn finish(self) -> Locks {
        let exact = self.waits.is_exact() && self.holds.is_exact() && self.without_holder.is_exact();
        let mut holders: HashMap<Lock, Vec<_>> = HashMap::default();
        for ((lock, site), totals) in self.holds.into_sorted() {
            holders.entry(lock).or_default().push((site, totals));
        }
        let mut contended = self.without_holder;
        contended.add_all(holders.keys().map(|lock| (lock.clone(), self.waits.get(lock))));
        let waits = Ranking { exact, ..contended.finish() };
        let longest =
            |(lock, _): &(Lock, _)| holders.remove(lock).into_iter().flatten().take(HOLDERS).collect();
        Locks { holders: waits.top.iter().map(longest).collect(), waits }
    }
}

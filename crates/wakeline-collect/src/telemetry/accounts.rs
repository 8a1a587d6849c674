//! How much of each process's totals has been accounted for. An account lasts through `exec`, as
//! the kernel's counts do, so each increase goes to one image.

use super::{Openings, Stretch};
use crate::clock::EpochNs;
use crate::decode::{Census, Pid, PlacedUsage};
use serde::{Deserialize, Serialize};
use wakeline_counters::telemetry::{Metric, Reading, TOTALS, Totals, is_summed_from_threads};

#[derive(Serialize, Deserialize)]
struct Account {
    pid: Pid,
    born: EpochNs,
    at: EpochNs,
    totals: Totals,
    /// Threads that have ended may have added to the totals unseen, while the gate was shut.
    may_lag: bool,
    has_exited: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Accounts {
    /// Sorted by pid.
    all: Vec<Account>,
    /// The time for which the gate was open, summed over processes, and how much of that has no rows.
    pub open_ns: i64,
    pub left_out_ns: i64,
}

impl Accounts {
    /// Takes the readings that the last census has placed.
    pub fn settle(&mut self, census: &mut Census, openings: &Openings) -> Vec<Stretch> {
        let mut stretches = Vec::new();
        let mut readings = std::mem::take(&mut census.usages.placed).into_iter().peekable();
        while let Some(placed) = readings.next() {
            let account = self.account_of(&placed);
            // A search of PATH, for one, notes the totals at each `exec` that it tries.
            let is_outdone = readings.peek().is_some_and(|next| {
                placed.usage.noted_by.is_some()
                    && next.usage.noted_by == placed.usage.noted_by
                    && openings.cover(&(account.at..next.usage.at))
            });
            // A process that has noted its exit may be seen for some time yet.
            let is_over = account.has_exited && placed.usage.noted_by.is_none();
            if !is_outdone && !is_over {
                let open_ns = openings.overlap_ns(&(account.at..placed.usage.at));
                let stretch = account.advance(placed, openings);
                self.open_ns = self.open_ns.saturating_add(open_ns);
                self.left_out_ns =
                    self.left_out_ns.saturating_add(if stretch.is_none() { open_ns } else { 0 });
                stretches.extend(stretch);
            }
        }
        if !self.all.is_empty() {
            let known = census.known_pids();
            self.all.retain(|account| known.contains(&account.pid));
        }
        stretches
    }

    fn account_of(&mut self, placed: &PlacedUsage) -> &mut Account {
        let (pid, born) = (placed.usage.pid, placed.image_start);
        let new = Account {
            pid,
            born,
            at: born,
            totals: [Some(0); TOTALS.len()],
            may_lag: false,
            has_exited: false,
        };
        let index = self.all.partition_point(|account| account.pid < pid);
        match self.all.get_mut(index).filter(|account| account.pid == pid) {
            None => self.all.insert(index, new),
            // The pid has gone to another process.
            Some(old) if !placed.is_executed && born > old.born || old.has_exited && born > old.at => {
                *old = new
            }
            Some(_) => {}
        }
        &mut self.all[index]
    }
}

impl Account {
    fn advance(&mut self, placed: PlacedUsage, openings: &Openings) -> Option<Stretch> {
        let PlacedUsage { usage, origin, has_ended_threads, .. } = placed;
        let is_exact = usage.noted_by.is_some();
        let times = self.at..usage.at.max(self.at);
        let is_recorded = openings.cover(&times);
        let reading = |metric, value: u64| Reading { metric, dimensions: None, value: value as f64 };
        let mut readings = Vec::from_iter(usage.rss.map(|rss| reading(Metric::Rss, rss)));
        for (index, (known, now)) in self.totals.iter_mut().zip(usage.totals).enumerate() {
            if let Some((known, now)) = known.zip(now)
                && !(self.may_lag && is_exact && is_summed_from_threads(index))
            {
                readings.push(reading(TOTALS[index], now.saturating_sub(known)));
            }
            // What is read from outside may be behind what the program has noted before.
            *known = if now.is_none() && !is_recorded { None } else { now.max(*known) };
        }
        self.may_lag = !is_exact && (self.may_lag || !is_recorded && has_ended_threads);
        (self.at, self.has_exited) = (times.end, self.has_exited || usage.is_exit);
        is_recorded.then_some(Stretch { origin, device: None, times, readings })
    }
}

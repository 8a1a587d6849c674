//! Remembers recent launches until their work comes back from the device, which knows only their ids.

use crate::os;
use crate::syncs::{Backlog, Queue, Syncs};
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};
use wakeline_spool::plugin::{OpenCall, Recorder};
use wakeline_spool::{Channel, Ticks};

/// Four mebibytes. At the fastest launch rate it lasts some seven flushes.
const CAPACITY: usize = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Launch {
    pub correlation: i64,
    pub tid: u32,
    pub is_wanted: bool,
    /// The start of its call.
    pub began: Ticks,
    /// Zero until it has.
    pub returned: Ticks,
    /// Whether the call waited for its own work.
    pub is_blocking: bool,
}

impl Launch {
    /// The one that this thread has just entered.
    pub fn of(recorder: &Recorder, call: &OpenCall, correlation: i64) -> Self {
        Self {
            correlation,
            tid: os::tid(),
            // If the call found no room, its work must still be recorded or counted as lost.
            is_wanted: call.place != 0 || (recorder.records)(Channel::Gpu),
            began: recorder.start_of(call),
            returned: Ticks(0),
            is_blocking: false,
        }
    }
}

pub struct Launches {
    newest_correlation: i64,
    /// By correlation. One stays after it was looked up, because a graph's work all has one correlation.
    entries: VecDeque<Launch>,
    pub syncs: Syncs,
}

pub fn lock() -> MutexGuard<'static, Launches> {
    static LAUNCHES: Mutex<Launches> = Mutex::new(Launches::new());
    crate::lock(&LAUNCHES)
}

impl Launches {
    const fn new() -> Self {
        Self { newest_correlation: 0, entries: VecDeque::new(), syncs: Syncs::new() }
    }

    /// Makes CUPTI's id unique in the process. It has 32 bits, which back-to-back launches use up in
    /// eight hours.
    pub fn correlation(&mut self, id: u32) -> i64 {
        let distance = id.wrapping_sub(self.newest_correlation as u32) as i32;
        let nearest = self.newest_correlation + i64::from(distance);
        let correlation = if nearest < 0 { id.into() } else { nearest };
        self.newest_correlation = self.newest_correlation.max(correlation);
        correlation
    }

    pub fn remember(&mut self, launch: Launch) {
        if self.entries.len() == CAPACITY {
            self.entries.pop_front();
        }
        // Threads can overtake each other between getting an id and arriving here.
        let older = self.entries.iter().rposition(|older| older.correlation < launch.correlation);
        self.entries.insert(older.map_or(0, |older| older + 1), launch);
    }

    pub fn has_returned(&mut self, correlation: i64, at: Ticks, is_blocking: bool) {
        let mut not_older =
            self.entries.iter_mut().rev().take_while(|launch| launch.correlation >= correlation);
        if let Some(launch) = not_older.find(|launch| launch.correlation == correlation) {
            (launch.returned, launch.is_blocking) = (at, is_blocking);
        }
    }

    pub fn find(&self, correlation: i64) -> Option<Launch> {
        let place = self.entries.binary_search_by_key(&correlation, |launch| launch.correlation);
        self.entries.get(place.ok()?).copied()
    }

    /// When work that is known `now` to be over was first seen to be.
    pub fn observed(&self, launch: &Launch, queues: [Queue; 2], now: Ticks) -> Ticks {
        let backlogs = queues.map(|queue| Backlog { queue, launched_by: launch.returned });
        let ends = backlogs.into_iter().filter_map(|backlog| self.syncs.first_after(backlog));
        ends.filter(|_| launch.returned != Ticks(0))
            .fold(if launch.is_blocking { launch.returned } else { now }, Ticks::min)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn correlations_keep_rising_when_ids_wrap() {
        let mut launches = Launches::new();
        let ids = [7, 1 << 30, 2 << 30, 3 << 30, u32::MAX, 7, u32::MAX - 1];
        let expected = [7, 1 << 30, 2 << 30, 3 << 30, (1 << 32) - 1, (1 << 32) + 7, (1 << 32) - 2];
        assert_eq!(ids.map(|id| launches.correlation(id)), expected);
    }

    #[test]
    fn the_newest_launches_are_found_in_whatever_order_they_came() {
        let launch = |correlation: i64| Launch {
            correlation,
            tid: correlation as u32 + 1,
            is_wanted: correlation % 3 == 0,
            began: Ticks(1),
            returned: Ticks(0),
            is_blocking: false,
        };
        let mut launches = Launches::new();
        let end = CAPACITY as i64 + 8;
        for correlation in (0..end).map(|number| number ^ 3) {
            launches.remember(launch(correlation));
        }
        for correlation in 0..=end {
            assert_eq!(
                launches.find(correlation),
                (8..end).contains(&correlation).then(|| launch(correlation))
            );
        }
    }
}

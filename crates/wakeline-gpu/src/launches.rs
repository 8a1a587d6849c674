//! Remembers recent launches until their work comes back from the device, which knows only their ids.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A mebibyte. At the fastest launch rate it lasts some seven flushes.
const CAPACITY: usize = 1 << 17;
/// Linux's `PID_MAX_LIMIT` is 2^22.
const TID_BITS: u32 = 22;
const CORRELATION_SHIFT: u32 = TID_BITS + 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Launch {
    pub tid: u32,
    pub is_wanted: bool,
}

pub struct Launches {
    newest_correlation: i64,
    /// Sorted words of a correlation, `is_wanted` and a tid. One stays after it was looked up, because a
    /// graph's work all has one correlation.
    entries: VecDeque<u64>,
}

pub fn lock() -> MutexGuard<'static, Launches> {
    static LAUNCHES: Mutex<Launches> = Mutex::new(Launches::new());
    LAUNCHES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Launches {
    const fn new() -> Self {
        Self { newest_correlation: 0, entries: VecDeque::new() }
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

    pub fn remember(&mut self, correlation: i64, launch: Launch) {
        let entry = (correlation as u64) << CORRELATION_SHIFT
            | u64::from(launch.is_wanted) << TID_BITS
            | u64::from(launch.tid);
        if self.entries.len() == CAPACITY {
            self.entries.pop_front();
        }
        // Threads can overtake each other between getting an id and arriving here.
        let place = self.entries.iter().rposition(|&older| older < entry).map_or(0, |older| older + 1);
        self.entries.insert(place, entry);
    }

    pub fn find(&self, correlation: i64) -> Option<Launch> {
        let place =
            self.entries.binary_search_by_key(&(correlation as u64), |entry| entry >> CORRELATION_SHIFT);
        let entry = *self.entries.get(place.ok()?)?;
        Some(Launch { tid: entry as u32 & ((1 << TID_BITS) - 1), is_wanted: entry >> TID_BITS & 1 == 1 })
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
            tid: (1 << 22) - 1 - correlation as u32,
            is_wanted: correlation % 3 == 0,
        };
        let mut launches = Launches::new();
        let end = CAPACITY as i64 + 8;
        for correlation in (0..end).map(|number| number ^ 3) {
            launches.remember(correlation, launch(correlation));
        }
        for correlation in 0..=end {
            assert_eq!(
                launches.find(correlation),
                (8..end).contains(&correlation).then(|| launch(correlation))
            );
        }
    }
}

//! The gate: whether events are being recorded, for the whole job on a host.
//!
//! It is open when the switch is on and each condition that was asked for holds. The switch follows
//! a schedule, which a stop suspends and a start overrides until its next edge. Whoever first looks after an
//! edge moves the switch, so windows are exact however busy the collector is, and without one.

use crate::Condition;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicU64};

pub const MAX_PERIODS: usize = 16;
pub const NEVER: u64 = u64::MAX;

/// The switch's lowest bit. The others are the monotonic time of its next edge, or zero for none.
const OFF: u64 = 1;
/// An edge that has always passed.
const DUE: u64 = 2;
/// More than the coarse clock ever lags.
const COARSE_LAG_NS: u64 = 20_000_000;

/// Monotonic nanoseconds.
pub trait Now {
    /// Cheap, and up to a tick of the kernel behind.
    fn coarse(&self) -> u64;
    fn exact(&self) -> u64;
}

#[derive(Default)]
#[repr(C)]
pub struct Holders {
    /// The number that hold the condition. One for good if it was not asked for.
    pub count: AtomicI32,
    /// Those of them that have died. Only the collector writes it.
    pub dead: AtomicI32,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Period {
    pub delay_ns: u64,
    /// Zero ends the list.
    pub length_ns: u64,
    pub repeat: u64,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Schedule {
    pub delay_ns: u64,
    pub duration_ns: u64,
    pub periods: [Period; MAX_PERIODS],
}

impl Schedule {
    fn is_empty(&self) -> bool {
        self.delay_ns == 0 && self.duration_ns == NEVER && self.periods[0].length_ns == 0
    }

    fn first_wait(&self) -> u64 {
        self.delay_ns.saturating_add(self.periods[0].delay_ns)
    }

    /// Whether it records `elapsed` after it began, and when that next changes.
    fn at(&self, elapsed: u64) -> (bool, u64) {
        let end = self.delay_ns.saturating_add(self.duration_ns);
        let (is_on, edge) = match elapsed {
            _ if elapsed >= end => return (false, NEVER),
            _ if elapsed < self.delay_ns => (false, self.delay_ns),
            _ if self.periods[0].length_ns == 0 => (true, NEVER),
            _ => self.in_periods(elapsed),
        };
        (is_on, edge.min(end))
    }

    fn in_periods(&self, elapsed: u64) -> (bool, u64) {
        let mut start = self.delay_ns;
        for period in self.periods.iter().take_while(|period| period.length_ns != 0) {
            let cycle = period.delay_ns.saturating_add(period.length_ns).max(1);
            let cycles = elapsed.saturating_sub(start) / cycle;
            if cycles < period.repeat {
                let opens = start.saturating_add(cycles * cycle).saturating_add(period.delay_ns);
                return if elapsed < opens {
                    (false, opens)
                } else {
                    (true, opens.saturating_add(period.length_ns))
                };
            }
            start = start.saturating_add(period.repeat.saturating_mul(cycle));
        }
        (false, NEVER)
    }
}

#[repr(C)]
pub struct Gate {
    switch: AtomicU64,
    /// By [`Condition`].
    pub holders: [Holders; 2],
    /// When the schedule began: at the job's first event, or its first start if it began off.
    began: AtomicU64,
    /// Nonzero once a start has overridden the schedule.
    was_started: AtomicU64,
    schedule: Schedule,
}

impl Gate {
    pub fn new(is_on: bool, schedule: Schedule, holds_at_first: [bool; 2]) -> Self {
        let holders =
            holds_at_first.map(|holds| Holders { count: AtomicI32::new(holds.into()), ..Holders::default() });
        Self {
            switch: AtomicU64::new(if is_on { DUE } else { OFF }),
            holders,
            began: AtomicU64::new(0),
            was_started: AtomicU64::new(0),
            schedule,
        }
    }

    #[inline(always)]
    pub fn is_open(&self, now: &impl Now) -> bool {
        self.is_switched_on(now) && self.holds(Condition::InRegion) && self.holds(Condition::InSteps)
    }

    #[inline(always)]
    pub fn holds(&self, condition: Condition) -> bool {
        let holders = &self.holders[condition as usize];
        holders.count.load(Relaxed) > holders.dead.load(Relaxed)
    }

    #[inline(always)]
    pub fn is_switched_on(&self, now: &impl Now) -> bool {
        match self.switch.load(Relaxed) {
            0 => true,
            OFF => false,
            timed => self.follow_schedule(timed, now),
        }
    }

    /// The time of the schedule's next edge, if the switch waits for one.
    pub fn next_edge(&self) -> Option<u64> {
        Some(self.switch.load(Relaxed) & !OFF).filter(|edge| *edge > DUE)
    }

    /// When a schedule that has begun first records, unless a start has come sooner.
    pub fn first_opening(&self) -> Option<u64> {
        (self.has_begun() && self.was_started.load(Relaxed) == 0)
            .then(|| self.began.load(Relaxed).saturating_add(self.schedule.first_wait()))
    }

    pub fn has_begun(&self) -> bool {
        self.began.load(Relaxed) != 0
    }

    #[inline(never)]
    fn follow_schedule(&self, switch: u64, now: &impl Now) -> bool {
        let edge = switch & !OFF;
        let time = if now.coarse().saturating_add(COARSE_LAG_NS) < edge { 0 } else { now.exact() };
        if time < edge {
            return switch & OFF == 0;
        }
        let moved = self.scheduled(time);
        // If a start or stop has come between, that stands.
        self.switch.compare_exchange(switch, moved, Relaxed, Relaxed).map_or_else(|found| found, |_| moved)
            & OFF
            == 0
    }

    /// The switch as the schedule has it at `time`. The first call begins the schedule.
    fn scheduled(&self, time: u64) -> u64 {
        let began =
            self.began.compare_exchange(0, time, Relaxed, Relaxed).map_or_else(|earlier| earlier, |_| time);
        let (is_on, edge) = if self.schedule.is_empty() {
            (true, NEVER)
        } else {
            self.schedule.at(time.saturating_sub(began))
        };
        began.checked_add(edge).map_or(0, |edge| edge & !OFF) | u64::from(!is_on)
    }

    pub fn start(&self, now: &impl Now) {
        let was_waiting = !self.has_begun() && self.switch.load(Relaxed) == OFF;
        let time = now.exact();
        if self.scheduled(time) == OFF {
            // The schedule is over, and runs again from its first window.
            self.began.store(time.saturating_sub(self.schedule.first_wait()).max(1), Relaxed);
        }
        let scheduled = self.scheduled(time);
        self.was_started.fetch_or((!was_waiting).into(), Relaxed);
        self.switch.store(if was_waiting { scheduled } else { scheduled & !OFF }, Relaxed);
    }

    pub fn stop(&self) {
        self.switch.store(OFF, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// Milliseconds into a test.
    impl Now for u64 {
        fn coarse(&self) -> u64 {
            self.exact() / (10 * MS) * (10 * MS)
        }

        fn exact(&self) -> u64 {
            (1003 + self) * MS
        }
    }

    fn gate(is_on: bool, delay: u64, duration: u64, periods: &[[u64; 3]]) -> Gate {
        let mut schedule = Schedule {
            delay_ns: delay * MS,
            duration_ns: duration.saturating_mul(MS),
            periods: Default::default(),
        };
        for (slot, [delay, length, repeat]) in schedule.periods.iter_mut().zip(periods) {
            *slot = Period { delay_ns: delay * MS, length_ns: length * MS, repeat: *repeat };
        }
        Gate::new(is_on, schedule, [true; 2])
    }

    fn open_at(gate: &Gate, times: std::ops::Range<u64>) -> Vec<u64> {
        times.filter(|time| gate.is_open(time)).collect()
    }

    #[test]
    fn periods_follow_each_other_between_the_delay_and_the_end() {
        let gate = gate(true, 100, 65, &[[5, 2, 2], [0, 1, 1], [23, 2, NEVER]]);
        assert_eq!(open_at(&gate, 0..400), [105, 106, 112, 113, 114, 138, 139, 163, 164]);
    }

    #[test]
    fn a_schedule_that_starts_off_counts_from_the_first_start() {
        let gate = gate(false, 0, 3, &[]);
        gate.stop();
        assert_eq!(open_at(&gate, 0..50), []);
        gate.start(&50);
        assert_eq!(open_at(&gate, 50..90), [50, 51, 52]);
        gate.start(&90);
        assert_eq!(open_at(&gate, 90..200), [90, 91, 92]);
    }

    #[test]
    fn a_start_lasts_until_the_next_edge_and_a_stop_until_a_start() {
        let gate = gate(true, 0, NEVER, &[[10, 3, NEVER]]);
        assert_eq!(open_at(&gate, 0..8), []);
        gate.start(&8);
        assert_eq!(open_at(&gate, 8..24), [8, 9, 10, 11, 12, 23]);
        gate.stop();
        assert_eq!(open_at(&gate, 24..50), []);
        gate.start(&50);
        assert_eq!(open_at(&gate, 50..66), [50, 51, 62, 63, 64]);
    }
}

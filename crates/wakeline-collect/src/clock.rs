//! From the spool's ticks to the trace's time.

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use std::fs;
use wakeline_arch::{CYCLES_CLOCK_SOURCE, cycles};
use wakeline_settings::Settings;
use wakeline_spool::{MonotonicNs, Ticks};

const MAX_ANCHORS: usize = 256;

/// Nanoseconds of the monotonic clock, moved once to the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EpochNs(pub i64);

impl EpochNs {
    pub fn since(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0).max(0)
    }

    /// Intervals are counted from the epoch, so that those of all threads and hosts line up.
    pub fn interval_end(self, interval_ns: i64) -> Self {
        Self(self.0.saturating_add(interval_ns - self.0.rem_euclid(interval_ns)))
    }
}

/// The edges of `--interval` on the monotonic clock.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Grid {
    pub interval_ns: u64,
    pub monotonic_to_unix_ns: i64,
}

impl Grid {
    pub fn new(settings: &Settings, clock: &Clock) -> Self {
        Self {
            interval_ns: settings.interval.nanoseconds().max(1_000_000),
            monotonic_to_unix_ns: clock.monotonic_to_unix_ns,
        }
    }

    pub fn end_after(self, time: u64) -> u64 {
        let unix = EpochNs(self.monotonic_to_unix_ns.wrapping_add_unsigned(time));
        time + unix.interval_end(self.interval_ns.try_into().unwrap_or(i64::MAX)).since(unix) as u64
    }
}

/// Both clocks at one instant.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Anchor {
    ticks: u64,
    ns: u64,
}

impl Anchor {
    /// How many nanoseconds it lies off the line between its neighbours.
    fn bend(self, before: Self, after: Self) -> u128 {
        let since = |anchor: Self| {
            [anchor.ticks.wrapping_sub(before.ticks), anchor.ns.wrapping_sub(before.ns)].map(u128::from)
        };
        let ([ticks, ns], [all_ticks, all_ns]) = (since(self), since(after));
        (ticks * all_ns / all_ticks.max(1)).abs_diff(ns)
    }
}

/// The line between two anchors.
#[derive(Clone, Copy, Debug, Default)]
struct Segment {
    ticks: u64,
    length: u64,
    epoch_ns: i64,
    /// Nanoseconds a tick, times 2^32.
    slope: u64,
}

/// Ticks are interpolated between readings of both clocks, so no frequency is assumed and the
/// result follows the kernel's own corrections.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clock {
    pub counts_cycles: bool,
    pub monotonic_to_unix_ns: i64,
    /// After a reboot, neither clock says anything about an old spool.
    boot: String,
    anchors: Vec<Anchor>,
    #[serde(skip)]
    is_running: bool,
    #[serde(skip)]
    segment: Segment,
}

impl Clock {
    pub fn start() -> Self {
        // The kernel uses the cycle counter only if it is steady and the same on every core.
        let source = fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
        let mut clock = Self {
            counts_cycles: source.is_ok_and(|name| name.trim_ascii_end() == CYCLES_CLOCK_SOURCE),
            monotonic_to_unix_ns: unix_ns() - read(ClockId::Monotonic) as i64,
            boot: boot_id(),
            anchors: Vec::new(),
            is_running: true,
            segment: Segment::default(),
        };
        clock.anchor();
        clock
    }

    /// For a clock that another process has saved. Says whether the host is still in that boot.
    pub fn resume(&mut self) -> bool {
        self.is_running = self.boot == boot_id();
        self.is_running
    }

    pub fn now(&self) -> EpochNs {
        self.at_monotonic(MonotonicNs(read(ClockId::Monotonic)))
    }

    pub fn at_monotonic(&self, time: MonotonicNs) -> EpochNs {
        EpochNs(self.monotonic_to_unix_ns.saturating_add_unsigned(time.0))
    }

    #[inline(always)]
    pub fn at(&mut self, ticks: Ticks) -> EpochNs {
        if ticks.0.wrapping_sub(self.segment.ticks) >= self.segment.length {
            self.choose_segment(ticks.0);
        }
        let elapsed =
            (u128::from(ticks.0.saturating_sub(self.segment.ticks)) * u128::from(self.segment.slope)) >> 32;
        EpochNs(self.segment.epoch_ns.saturating_add_unsigned(elapsed as u64))
    }

    pub fn anchor(&mut self) {
        if !self.is_running {
            return;
        }
        let readings = [(); 3].map(|()| {
            let (before, ns, after) = (self.ticks(), read(ClockId::Monotonic), self.ticks());
            (after.wrapping_sub(before), Anchor { ticks: before.midpoint(after), ns })
        });
        // The quickest reading was not interrupted.
        let (_, anchor) =
            readings.into_iter().fold(readings[0], |best, next| if next.0 < best.0 { next } else { best });
        self.add(anchor);
    }

    fn add(&mut self, anchor: Anchor) {
        if self.anchors.last().is_none_or(|last| last.ticks < anchor.ticks && last.ns <= anchor.ns) {
            self.anchors.push(anchor);
        }
        if self.anchors.len() > MAX_ANCHORS {
            // Of the older half, drop the one that says least. Those stay at which the kernel changed its rate.
            let older =
                self.anchors[..MAX_ANCHORS / 2].windows(3).map(|three| three[1].bend(three[0], three[2]));
            if let Some((before, _)) = older.enumerate().min_by_key(|(_, bend)| *bend) {
                self.anchors.remove(before + 1);
            }
        }
    }

    fn ticks(&self) -> u64 {
        if self.counts_cycles { cycles() } else { read(ClockId::Monotonic) }
    }

    #[cold]
    fn choose_segment(&mut self, ticks: u64) {
        if !self.counts_cycles {
            self.segment =
                Segment { ticks: 0, length: u64::MAX, epoch_ns: self.monotonic_to_unix_ns, slope: 1 << 32 };
            return;
        }
        if self.anchors.last().is_none_or(|last| last.ticks <= ticks) && ticks < self.ticks() {
            self.anchor();
        }
        let after = self.anchors.partition_point(|anchor| anchor.ticks <= ticks);
        let (from, to) = match self.anchors[..] {
            [] => return,
            // Outside the anchors, the longest line is the truest.
            [first, .., last] if after == 0 || after == self.anchors.len() => (first, last),
            [only] => (only, only),
            _ => (self.anchors[after - 1], self.anchors[after]),
        };
        let length = to.ticks.saturating_sub(from.ticks);
        let slope =
            (u128::from(to.ns.saturating_sub(from.ns)) << 32).checked_div(length.into()).unwrap_or(0) as u64;
        let is_between = (from.ticks..to.ticks).contains(&ticks) && after != 0;
        let epoch_ns = self.at_monotonic(MonotonicNs(from.ns)).0;
        self.segment =
            Segment { ticks: from.ticks, length: if is_between { length } else { 0 }, epoch_ns, slope };
    }
}

pub fn monotonic_ns() -> u64 {
    read(ClockId::Monotonic)
}

pub fn own_cpu_ns() -> i64 {
    read(ClockId::ThreadCPUTime) as i64
}

/// Through the C library, so that a preloaded one can set a test's hosts apart.
fn unix_ns() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}

pub fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_each_stretch_and_extends_the_whole() {
        let anchors =
            [(1000, 0), (3000, 1000), (7000, 2000)].map(|(ticks, ns)| Anchor { ticks, ns }).to_vec();
        let mut clock = Clock {
            counts_cycles: true,
            monotonic_to_unix_ns: 50,
            anchors,
            is_running: false,
            ..Clock::start()
        };
        let times = [2000, 5000, 3000, 13_000, 2000, 10].map(|ticks| clock.at(Ticks(ticks)).0);
        assert_eq!(times, [550, 1550, 1050, 4049, 550, 50]);
    }

    #[test]
    fn old_ticks_agree_with_the_monotonic_clock_after_hours_of_corrections() {
        let mut clock = Clock {
            counts_cycles: true,
            monotonic_to_unix_ns: 0,
            anchors: Vec::new(),
            is_running: false,
            ..Clock::start()
        };
        // Four hours at a reading a second. The rate changes by up to 100 ppm every five minutes.
        let (mut truth, mut ns) = (Vec::new(), 0);
        for second in 0..4 * 3600u64 {
            ns += 1_000_000_000 + second / 300 * 37 % 100 * 1000;
            let ticks = second * 3_000_000_000;
            clock.add(Anchor { ticks, ns: ns + second * 7919 % 40 });
            truth.push((ticks, ns as i64));
        }
        let worst = truth.iter().map(|(ticks, ns)| clock.at(Ticks(*ticks)).0.abs_diff(*ns)).max();
        assert!(clock.anchors.len() <= MAX_ANCHORS && worst < Some(1000), "{worst:?}");
    }
}

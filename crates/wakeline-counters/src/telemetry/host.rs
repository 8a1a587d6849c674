//! The host as a whole.

use super::cgroup::Throttling;
use super::devices::{Disks, Interfaces};
use super::energy::Energy;
use super::frequency::Frequency;
use super::source::{Source, Total, number_after};
use super::{Kind, Metric, Reading};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use wakeline_proc::{numbers, tick_ns, value_of};

pub struct Host {
    cpu: Source,
    memory: Source,
    pressures: [(Metric, Source); 3],
    disks: Disks,
    interfaces: Interfaces,
    throttling: Throttling,
    energy: Energy,
    frequency: Frequency,
    before: HashMap<(Metric, Option<Arc<str>>), u64>,
}

impl Host {
    /// `root` holds `proc` and `sys`. Counts begin now.
    pub fn open(root: &Path) -> Self {
        let pressures =
            [(Metric::CpuPressure, "cpu"), (Metric::MemoryPressure, "memory"), (Metric::IoPressure, "io")];
        let mut host = Self {
            cpu: Source::open(root.join("proc/stat")),
            memory: Source::open(root.join("proc/meminfo")),
            pressures: pressures
                .map(|(metric, file)| (metric, Source::open(root.join("proc/pressure").join(file)))),
            disks: Disks::open(root),
            interfaces: Interfaces::open(root),
            throttling: Throttling::open(root),
            energy: Energy::open(root),
            frequency: Frequency::open(root),
            before: HashMap::new(),
        };
        host.read_counts(0);
        host
    }

    /// The levels, and the counts' increases since the last reading, which was `elapsed_ns` ago.
    pub fn read(&mut self, elapsed_ns: u64) -> Vec<Reading> {
        let mut levels = Vec::new();
        read_memory(self.memory.read_start(), &mut levels);
        levels.extend(self.frequency.read().map(|hertz| (Metric::Frequency, None, hertz)));
        self.read_counts(elapsed_ns).into_iter().chain(levels.into_iter().map(reading)).collect()
    }

    pub(super) fn is_denied_energy(&self) -> bool {
        self.energy.is_denied
    }

    fn read_counts(&mut self, elapsed_ns: u64) -> Vec<Reading> {
        let mut totals = Vec::new();
        read_cpu(self.cpu.read_start(), &mut totals);
        for (metric, source) in &mut self.pressures {
            totals.extend(stalled_ns(source.read_start()).map(|total| (*metric, None, total)));
        }
        self.disks.read(&mut totals);
        self.interfaces.read(&mut totals);
        self.throttling.read(&mut totals);
        self.energy.read(elapsed_ns, &mut totals);
        let now = totals.iter().map(|(metric, dimensions, total)| ((*metric, dimensions.clone()), *total));
        let before = std::mem::replace(&mut self.before, now.collect());
        // A total that is new, or has fallen because its device was reset, has no known increase.
        let increase = |(metric, dimensions, total): Total| {
            debug_assert_eq!(metric.kind(), Kind::Count);
            let increase = total.checked_sub(*before.get(&(metric, dimensions.clone()))?)?;
            Some(reading((metric, dimensions, increase)))
        };
        totals.into_iter().filter_map(increase).collect()
    }
}

fn reading((metric, dimensions, value): Total) -> Reading {
    Reading { metric, dimensions, value: value as f64 / if metric == Metric::Energy { 1e6 } else { 1.0 } }
}

fn read_cpu(stat: &[u8], totals: &mut Vec<Total>) {
    let ticks: Vec<u64> = numbers(value_of(stat, "cpu ").unwrap_or_default()).collect();
    // The columns of guests follow, and are part of the first two already.
    let [user, nice, system, idle, iowait, interrupts, soft_interrupts, steal, ..] = ticks[..] else {
        return;
    };
    let sums = [
        (Metric::HostUser, user + nice),
        (Metric::HostSystem, system + interrupts + soft_interrupts),
        // The kernel moves time between these two afterwards, so only their sum is sound.
        (Metric::HostIdle, idle + iowait),
        (Metric::HostSteal, steal),
    ];
    // Some sandboxes show a line of zeros.
    if ticks.iter().any(|ticks| *ticks > 0) {
        totals.extend(sums.map(|(metric, ticks)| (metric, None, ticks.saturating_mul(tick_ns()))));
    }
}

fn read_memory(meminfo: &[u8], levels: &mut Vec<Total>) {
    let bytes = |key| number_after(meminfo, key)?.checked_mul(1024);
    let used = |all, free| bytes(all)?.checked_sub(bytes(free)?);
    let found = [
        (Metric::MemoryUsed, used("MemTotal:", "MemAvailable:")),
        (Metric::MemoryAvailable, bytes("MemAvailable:")),
        (Metric::SwapUsed, used("SwapTotal:", "SwapFree:")),
    ];
    levels.extend(found.into_iter().filter_map(|(metric, bytes)| Some((metric, None, bytes?))));
}

fn stalled_ns(pressure: &[u8]) -> Option<u64> {
    let microseconds = value_of(pressure, "some ")?.rsplit(|byte| *byte == b'=').next()?;
    numbers::<u64>(microseconds).next()?.checked_mul(1000)
}

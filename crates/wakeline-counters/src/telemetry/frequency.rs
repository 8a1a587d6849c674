//! The CPUs' mean frequency.

use super::source::{entries, number_in};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A large host's policies are read in turns.
const MOST_AT_ONCE: usize = 16;
/// Older kernels interrupt the CPU to answer, and may sleep.
const PATIENCE: Duration = Duration::from_millis(1);

pub struct Frequency {
    /// Each with its latest kilohertz.
    policies: Vec<(PathBuf, Option<u64>)>,
    next: usize,
}

impl Frequency {
    pub fn open(root: &Path) -> Self {
        let policies = entries(&root.join("sys/devices/system/cpu/cpufreq"), "policy").into_iter();
        Self { policies: policies.map(|policy| (policy.join("scaling_cur_freq"), None)).collect(), next: 0 }
    }

    /// In hertz.
    pub fn read(&mut self) -> Option<u64> {
        let (began, count) = (Instant::now(), self.policies.len());
        for _ in 0..count.min(MOST_AT_ONCE) {
            let (path, latest) = &mut self.policies[self.next];
            *latest = number_in(path).filter(|kilohertz| *kilohertz > 0);
            self.next = (self.next + 1) % count;
            if began.elapsed() > PATIENCE {
                break;
            }
        }
        let known = self.policies.iter().filter_map(|(_, latest)| *latest);
        (known.clone().sum::<u64>() * 1000).checked_div(known.count() as u64)
    }
}

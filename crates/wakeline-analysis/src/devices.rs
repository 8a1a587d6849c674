//! How long each GPU had work, and how much of its memory was in use.

use crate::gpu_counters::{Gpu, gpu_of, peak_memory};
use crate::merge::Merge;
use crate::ordered::{by_runs, visit_in_order};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use wakeline_trace::{Result, Table, Trace};

#[derive(Serialize, Deserialize)]
pub struct Device {
    pub gpu: Gpu,
    /// With at least one kernel, copy or fill running.
    pub busy_ns: i64,
    /// The rest of the time from its first work to its last.
    pub idle_ns: i64,
    /// The most that one process had allocated on it.
    pub peak_bytes: Option<i64>,
}

impl Device {
    pub fn busy_share(&self) -> f64 {
        self.busy_ns as f64 / (self.busy_ns as f64 + self.idle_ns as f64).max(1.0)
    }
}

impl Merge for Device {
    fn merge(&mut self, later: Self) {
        self.busy_ns.merge(later.busy_ns);
        self.idle_ns.merge(later.idle_ns);
        self.peak_bytes = self.peak_bytes.max(later.peak_bytes);
    }
}

pub(crate) fn devices(trace: &Trace) -> Result<BTreeMap<Gpu, Device>> {
    let mut numbers = BTreeMap::new();
    let mut timelines: Vec<Timeline> = Vec::new();
    visit_in_order(
        || trace.scan(Table::Gpu, &["host", "device", "start_ns", "dur_ns"]),
        |rows, labels| {
            let (host, device) = (rows.texts("host"), rows.integers("device"));
            let number = |row| {
                let next = numbers.len();
                *numbers.entry(gpu_of(rows, row)).or_insert(next)
            };
            labels.extend(rows.indices().map(by_runs(|row| (host.key(row), device.get(row)), number)));
        },
        |span| {
            if timelines.len() <= span.label {
                timelines.resize(span.label + 1, Timeline::default());
            }
            timelines[span.label].add(span.start, span.end);
        },
    )?;
    let peaks = peak_memory(trace)?;
    // A device may have memory in use and no work.
    for gpu in peaks.keys() {
        numbers.entry(gpu.clone()).or_insert(usize::MAX);
    }
    let devices = numbers.into_iter().map(|(gpu, number)| {
        let Timeline { busy_ns, idle_ns, .. } = timelines.get(number).copied().unwrap_or_default();
        (gpu.clone(), Device { peak_bytes: peaks.get(&gpu).copied(), gpu, busy_ns, idle_ns })
    });
    Ok(devices.collect())
}

#[derive(Clone, Copy, Default)]
struct Timeline {
    busy_until: Option<i64>,
    busy_ns: i64,
    idle_ns: i64,
}

impl Timeline {
    fn add(&mut self, start: i64, end: i64) {
        let until = self.busy_until.unwrap_or(start);
        self.idle_ns = self.idle_ns.saturating_add(start.saturating_sub(until).max(0));
        self.busy_ns = self.busy_ns.saturating_add(end.saturating_sub(until.max(start)).max(0));
        self.busy_until = Some(until.max(end));
    }
}

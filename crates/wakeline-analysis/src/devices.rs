//! How long each GPU had work, and how much of its memory was in use.

use crate::gpu_counters::{Gpu, gpu_of, peak_memory};
use crate::merge::Merge;
use crate::ordered::{Union, by_runs, visit_in_order};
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
    // By each device's number, when its first work began and how long it had any.
    let mut work: Vec<(i64, Union)> = Vec::new();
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
            if work.len() <= span.label {
                work.resize(span.label + 1, (i64::MAX, Union::EMPTY));
            }
            let (first, busy) = &mut work[span.label];
            *first = span.start.min(*first);
            busy.add(span.start, span.end);
        },
    )?;
    let peaks = peak_memory(trace)?;
    // A device may have memory in use and no work.
    for gpu in peaks.keys() {
        numbers.entry(gpu.clone()).or_insert(usize::MAX);
    }
    let devices = numbers.into_iter().map(|(gpu, number)| {
        let (busy_ns, idle_ns) = work.get(number).map_or((0, 0), |&(first, Union { until, time_ns })| {
            (time_ns, until.saturating_sub(first).max(0) - time_ns)
        });
        (gpu.clone(), Device { peak_bytes: peaks.get(&gpu).copied(), gpu, busy_ns, idle_ns })
    });
    Ok(devices.collect())
}

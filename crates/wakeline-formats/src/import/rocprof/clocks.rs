//! rocprofv3 counts time from each host's boot, so the hosts of one job may seem days apart.

use crate::import::Sink;
use foldhash::HashMap;
use wakeline_trace::Text;

/// Later times count from the Unix epoch, as those of our own export do.
const LONGEST_UPTIME_NS: i64 = 1_000_000_000_000_000_000;
/// Hosts that begin closer than this are left as they are.
const LEAST_SHIFT_NS: i64 = 60_000_000_000;
const MOST_LISTED: usize = 8;

#[derive(Default)]
pub struct Clocks {
    first_ns: Option<i64>,
    shifts: HashMap<Text, i64>,
}

impl Clocks {
    /// What to add to a host's times, so that the first one asked about meets that of the first host.
    pub fn shift(&mut self, host: &Text, time: i64) -> i64 {
        if time >= LONGEST_UPTIME_NS {
            return 0;
        }
        let shift = *self.first_ns.get_or_insert(time) - time;
        *self.shifts.entry(host.clone()).or_insert(if shift.abs() < LEAST_SHIFT_NS { 0 } else { shift })
    }

    pub fn report(self, sink: &mut Sink) {
        let moved = self.shifts.iter().filter(|(_, shift)| **shift != 0);
        let mut moved: Vec<_> = moved
            .map(|(host, shift)| format!("{} by {shift:+} ns", host.get().unwrap_or_default()))
            .collect();
        moved.sort();
        if !moved.is_empty() {
            let listed = moved[..moved.len().min(MOST_LISTED)].join(", ");
            let message = format!(
                "Each host counts from its own boot, so times were moved for the hosts to begin together, such as those of {listed}. Do not trust the order of events on different hosts."
            );
            sink.diagnose("warning", "import_hosts_aligned", Some(moved.len() as i64), message);
        }
    }
}

//! Reading the host and the running processes at each interval.

use super::Openings;
use crate::clock::{Clock, EpochNs};
use crate::decode::{Census, Pid, Selection, Usage};
use foldhash::HashMap;
use rustix::time::{ClockId, clock_gettime};
use std::ops::Range;
use std::path::Path;
use wakeline_counters::telemetry::{Host, Process, Reading};
use wakeline_proc::{Task, own_namespace};
use wakeline_settings::Settings;

/// Readings are put off so that they take at most one part in so many of a core.
const THRIFT: i64 = 33;
/// More than the collector sleeps, so that one reading falls just inside a window's end.
const BEFORE_EDGE_NS: i64 = 15_000_000;

pub struct Poller {
    selection: Selection,
    host: Host,
    host_read_at: EpochNs,
    /// By image. `None` for one in another namespace that was not found.
    processes: HashMap<u64, Option<Process>>,
    not_before: EpochNs,
}

impl Poller {
    pub fn new(settings: &Settings, clock: &Clock) -> Self {
        let (selection, host) = (Selection::new(settings), Host::open(Path::new("/")));
        Self {
            selection,
            host,
            host_read_at: clock.now(),
            processes: HashMap::default(),
            not_before: EpochNs(0),
        }
    }

    pub fn is_due(&self, now: EpochNs, openings: &Openings) -> bool {
        let Some(opened) = openings.open_since() else { return false };
        let last_call = openings.next_edge.map(|edge| EpochNs(edge.0.saturating_sub(BEFORE_EDGE_NS)));
        let mut moments =
            [self.selection.interval_end(self.host_read_at), opened].into_iter().chain(last_call);
        now >= self.not_before && moments.any(|moment| self.host_read_at < moment && moment <= now)
    }

    /// Leaves the processes' totals with the census, and gives the host's readings.
    pub fn read(&mut self, clock: &Clock, census: &mut Census) -> (Range<EpochNs>, Vec<Reading>) {
        let (began, cpu_before) = (clock.now(), own_cpu_ns());
        let host = self.read_host(clock);
        let (mut before, mut foreign) = (std::mem::take(&mut self.processes), None);
        for (pid, image) in census.measured_processes() {
            let mut process =
                before.remove(&image).unwrap_or_else(|| match pid.namespace == own_namespace() {
                    true => Some(Process::new(pid.number)),
                    false => foreign.get_or_insert_with(foreign_pids).get(&pid).copied().map(Process::new),
                });
            if let Some((totals, rss)) = process.as_mut().and_then(Process::read) {
                // Timed afterwards, so that nothing from after the gate has shut passes for earlier.
                let at = clock.now();
                census.usages.waiting.push(Usage { pid, at, totals, rss, noted_by: None, is_exit: false });
            }
            self.processes.insert(image, process);
        }
        self.not_before = EpochNs(began.0 + (own_cpu_ns() - cpu_before) * THRIFT);
        host
    }

    pub fn read_host(&mut self, clock: &Clock) -> (Range<EpochNs>, Vec<Reading>) {
        let readings = self.host.read(clock.now().since(self.host_read_at) as u64);
        let now = clock.now();
        (std::mem::replace(&mut self.host_read_at, now)..now, readings)
    }
}

/// Our numbers for the processes in namespaces below ours.
fn foreign_pids() -> HashMap<Pid, u32> {
    let identify = |ours| {
        let task = Task::process(ours);
        let namespace = task.namespace().filter(|namespace| *namespace != own_namespace())?;
        Some((Pid { namespace, number: task.own_number()? }, ours))
    };
    wakeline_proc::processes().into_iter().filter_map(identify).collect()
}

fn own_cpu_ns() -> i64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

//! Reading the host and the running processes at each interval.

use super::Pace;
use crate::clock::{Clock, EpochNs, own_cpu_ns};
use crate::decode::{Census, Pid, Usage};
use foldhash::HashMap;
use std::ops::Range;
use std::path::Path;
use wakeline_counters::telemetry::{Host, Process, Reading};
use wakeline_proc::{Task, own_namespace};
use wakeline_settings::Settings;

const THRIFT: i64 = 33;

pub struct Poller {
    pub pace: Pace,
    host: Host,
    /// By image. `None` for one in another namespace that was not found.
    processes: HashMap<u64, Option<Process>>,
}

impl Poller {
    pub fn new(settings: &Settings, clock: &Clock) -> Self {
        let host = Host::open(Path::new("/"));
        Self { pace: Pace::new(settings, clock.now()), host, processes: HashMap::default() }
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
        self.pace.note_cost(began, own_cpu_ns() - cpu_before, THRIFT);
        host
    }

    pub fn read_host(&mut self, clock: &Clock) -> (Range<EpochNs>, Vec<Reading>) {
        let readings = self.host.read(clock.now().since(self.pace.read_at) as u64);
        let now = clock.now();
        (std::mem::replace(&mut self.pace.read_at, now)..now, readings)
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

//! Reading the counters of every thread at each interval.

use super::groups::{Counts, Groups};
use super::inbox::Letter;
use crate::decode::{process_has_ended, thread_is_gone};
use foldhash::HashMap;
use std::ops::Range;
use wakeline_proc::{Task, own_namespace};
use wakeline_spool::counters::{Event, Handover, occasion};

const SEARCH_NS: u64 = 50_000_000;
/// More CPU time than a thread needs to hand its counters over.
const HANDOVER_NS: u64 = 2_000_000;

/// What a process's threads have counted, in a stretch of the monotonic clock.
pub struct Interval {
    pub namespace: u32,
    pub pid: u32,
    pub times: Range<u64>,
    /// Those that have run, each with its tid and when its part of the stretch began.
    pub threads: Vec<(u32, u64, Counts)>,
}

struct Thread {
    groups: Groups,
    since: u64,
    read: Counts,
    /// From counters that have been replaced since.
    unreported: Counts,
}

#[derive(Default)]
struct Process {
    /// A process of our own namespace that lives about as long.
    sender: u32,
    threads: HashMap<u32, Thread>,
    /// Threads that had handed nothing over at the last look.
    strangers: Vec<u32>,
    searched: u64,
    /// As in an [`Interval`].
    unreported: Vec<(u32, u64, Counts)>,
}

pub struct Meter {
    events: Vec<Event>,
    /// By namespace and pid.
    processes: HashMap<(u32, u32), Process>,
    pub is_recording: bool,
    pub intervals: Vec<Interval>,
    /// Threads that are counted late, or not at all.
    pub uncounted: u64,
}

impl Meter {
    pub fn new(events: Vec<Event>, is_recording: bool) -> Self {
        Self { events, processes: HashMap::default(), is_recording, intervals: Vec::new(), uncounted: 0 }
    }

    fn attach(&mut self, pid: u32, tid: u32, now: u64) -> bool {
        let thread =
            Handover { monotonic_ns: now, namespace: own_namespace(), pid, tid, occasion: occasion::SPAWNED };
        let letter =
            Groups::open(&self.events, tid).map(|groups| Letter { thread, sender: pid, events: groups.0 });
        letter.map(|letter| self.receive(letter, now)).is_ok()
    }

    pub fn receive(&mut self, Letter { thread, sender, events }: Letter, now: u64) {
        let Handover { monotonic_ns, namespace, pid, tid, occasion } = thread;
        let (key, groups, since) = ((namespace, pid), Groups(events), monotonic_ns.min(now));
        if groups.0.len() != self.events.len() {
            self.uncounted += 1;
            return;
        }
        let process = self.processes.entry(key).or_default();
        match (process.threads.get_mut(&tid), occasion) {
            (Some(_), occasion::SPAWNED) => return,
            (Some(old), _) => {
                // Both have counted since the new ones were opened, unless the tid has been reused.
                let total = old.groups.read(&self.events).unwrap_or_default();
                let shared = groups
                    .read(&self.events)
                    .filter(|_| occasion != occasion::NEW_THREAD)
                    .unwrap_or_default();
                let (unshared, reported) = (total.since(&shared), std::mem::take(&mut old.read));
                old.unreported.add(&unshared.clone().since(&reported));
                (old.groups, old.read) = (groups, reported.since(&unshared));
            }
            (None, _) => {
                process.threads.insert(
                    tid,
                    Thread { groups, since, read: Counts::default(), unreported: Counts::default() },
                );
            }
        }
        process.sender = sender;
        if occasion == occasion::EXEC {
            self.end_image(key, since);
        }
    }

    /// Reports what the program before an `exec` has counted, so that it is not taken for the new one's.
    fn end_image(&mut self, key @ (_, pid): (u32, u32), at: u64) {
        let Some(process) = self.processes.get_mut(&key) else { return };
        let gone = process.threads.extract_if(|tid, _| *tid != pid);
        let mut threads: Vec<_> =
            gone.map(|(tid, mut thread)| (tid, thread.since, thread.take(&self.events, at))).collect();
        threads.append(&mut process.unreported);
        if let Some(first) = process.threads.get_mut(&pid) {
            threads.push((
                pid,
                std::mem::replace(&mut first.since, at),
                std::mem::take(&mut first.unreported),
            ));
        }
        self.report(key, threads, at);
    }

    fn report(&mut self, (namespace, pid): (u32, u32), mut threads: Vec<(u32, u64, Counts)>, now: u64) {
        let start = threads.iter().map(|(_, since, _)| *since).min().filter(|_| self.is_recording);
        threads.retain(|(.., counts)| counts.has_run());
        self.intervals.extend(start.map(|start| Interval {
            namespace,
            pid,
            times: start..now.max(start),
            threads,
        }));
    }

    /// Reads the threads that have ended, and reports the processes that have. With `all`, the rest too.
    pub fn read(&mut self, now: u64, all: bool) {
        for (key @ (namespace, pid), mut process) in std::mem::take(&mut self.processes) {
            // Asked before the reading, so that a thread's last one is whole.
            let is_local = namespace == own_namespace();
            let has_ended = process_has_ended(if is_local { pid } else { process.sender });
            process.threads.retain(|tid, thread| {
                let is_gone = has_ended || is_local && thread_is_gone(pid, *tid);
                if is_gone || all {
                    process.unreported.push((*tid, thread.since, thread.take(&self.events, now)));
                }
                !is_gone
            });
            if all || process.threads.is_empty() {
                self.report(key, std::mem::take(&mut process.unreported), now);
            }
            if !process.threads.is_empty() {
                let overdue = if is_local { process.overdue_threads(pid, now) } else { Vec::new() };
                self.processes.insert(key, process);
                self.uncounted +=
                    overdue.into_iter().filter(|tid| self.attach(pid, *tid, now)).count() as u64;
            }
        }
    }
}

impl Process {
    /// Those that pass none of our hooks, as in a static program.
    fn overdue_threads(&mut self, pid: u32, now: u64) -> Vec<u32> {
        if now < self.searched + SEARCH_NS {
            return Vec::new();
        }
        // A thread that is new may still be waiting for its first turn on a CPU.
        let has_run = |tid: &u32| {
            Task::thread(pid, *tid).run_and_delay_ns().is_none_or(|(run_ns, _)| run_ns > HANDOVER_NS)
        };
        let unknown = Task::process(pid).threads().into_iter().filter(|tid| !self.threads.contains_key(tid));
        let overdue;
        (overdue, self.strangers) = unknown.filter(has_run).partition(|tid| self.strangers.contains(tid));
        self.searched = now;
        overdue
    }
}

impl Thread {
    fn take(&mut self, events: &[Event], now: u64) -> Counts {
        let mut counts = std::mem::take(&mut self.unreported);
        if let Some(total) = self.groups.read(events) {
            counts.add(&total.clone().since(&self.read));
            self.read = total;
        }
        self.since = now;
        counts
    }
}

//! The tree of tracks. Each is described when it is first used.

use super::lanes::Lanes;
use super::packets::{Packets, Thread};
use super::proto::{CounterDescriptor, ProcessDescriptor, ThreadDescriptor, TrackDescriptor};
use crate::Result;
use crate::ids::Ids;
use crate::lanes::Track;
use foldhash::HashMap;

/// A process as Perfetto knows it: the images that ran under one pid.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Process {
    host: usize,
    pid: i64,
}

/// Where slices go. With no process, it is the job's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Thread(Process, i64),
    UnderThread(Process, i64, &'static str),
    Stream { process: Option<Process>, device: Option<i64>, stream: Option<i64> },
    Named(Option<Process>, &'static str),
}

/// What a counter track goes under.
#[derive(PartialEq, Eq, Hash)]
pub enum Owner {
    Thread(Process, i64),
    Process(Process),
    Host(String),
}

#[derive(Default)]
pub struct Tracks {
    hosts: HashMap<String, usize>,
    pub process_names: HashMap<Process, String>,
    pub ranks: HashMap<Process, i32>,
    pub thread_names: HashMap<(Process, i64), String>,
    ids: Ids<Process>,
    processes: HashMap<Process, u64>,
    threads: HashMap<(Process, i64), Thread>,
    places: HashMap<Place, Lanes>,
    host_tracks: HashMap<String, u64>,
    /// By name and unit.
    counters: HashMap<(Owner, String, Option<String>), u64>,
}

impl Tracks {
    pub fn process(&mut self, host: Option<&str>, pid: Option<i64>) -> Option<Process> {
        let (name, next) = (host.unwrap_or_default(), self.hosts.len());
        let known = self.hosts.get(name).copied();
        let host = known.unwrap_or_else(|| *self.hosts.entry(name.into()).or_insert(next));
        Some(Process { host, pid: pid? })
    }

    pub fn lanes(&mut self, packets: &mut Packets, place: Place) -> Result<&mut Lanes> {
        if !self.places.contains_key(&place) {
            let lanes = match place {
                Place::Thread(process, tid) => Lanes::on_thread(self.thread(packets, process, tid)?.track),
                Place::UnderThread(process, tid, name) => {
                    Lanes::named(Some(self.thread(packets, process, tid)?.track), name.into())
                }
                Place::Named(process, name) => {
                    Lanes::named(self.process_track(packets, process)?, name.into())
                }
                Place::Stream { process, device, stream } => Lanes::named(
                    self.process_track(packets, process)?,
                    Track::Stream { device, stream }.name(),
                ),
            };
            self.places.insert(place, lanes);
        }
        Ok(self.places.get_mut(&place).expect("inserted above"))
    }

    pub fn counter(
        &mut self,
        packets: &mut Packets,
        owner: Owner,
        name: &str,
        unit: Option<String>,
    ) -> Result<u64> {
        let key = (owner, name.to_owned(), unit);
        if let Some(&track) = self.counters.get(&key) {
            return Ok(track);
        }
        let parent_uuid = match key.0 {
            Owner::Thread(process, tid) => Some(self.thread(packets, process, tid)?.track),
            Owner::Process(process) => self.process_track(packets, Some(process))?,
            Owner::Host(ref host) => Some(match self.host_tracks.get(host) {
                Some(&track) => track,
                None => {
                    let track = packets.named_track(None, format!("host {host}"))?;
                    *self.host_tracks.entry(host.clone()).or_insert(track)
                }
            }),
        };
        let descriptor = TrackDescriptor {
            parent_uuid,
            name: Some(name.into()),
            counter: Some(CounterDescriptor { unit_name: key.2.clone() }),
            ..Default::default()
        };
        Ok(*self.counters.entry(key).or_insert(packets.track(descriptor)?))
    }

    fn process_track(&mut self, packets: &mut Packets, process: Option<Process>) -> Result<Option<u64>> {
        let Some(process) = process else { return Ok(None) };
        if !self.processes.contains_key(&process) {
            let (pid, process_name) =
                (self.ids.of(process, process.pid), self.process_names.remove(&process));
            let descriptor = Some(ProcessDescriptor { pid, process_name });
            // A launcher, which has no rank, comes after the ranks.
            let last = (!self.ranks.is_empty()).then_some(i32::MAX);
            let sibling_order_rank = self.ranks.get(&process).copied().or(last);
            let track = packets.track(TrackDescriptor {
                process: descriptor,
                sibling_order_rank,
                ..Default::default()
            })?;
            self.processes.insert(process, track);
        }
        Ok(Some(self.processes[&process]))
    }

    pub fn thread(&mut self, packets: &mut Packets, process: Process, real_tid: i64) -> Result<Thread> {
        let key = (process, real_tid);
        if let Some(&thread) = self.threads.get(&key) {
            return Ok(thread);
        }
        self.process_track(packets, Some(process))?;
        let (pid, tid) = (self.ids.of(process, process.pid), self.ids.of(process, real_tid));
        let thread = Some(ThreadDescriptor { pid, tid, thread_name: self.thread_names.remove(&key) });
        let track = packets.track(TrackDescriptor { thread, ..Default::default() })?;
        Ok(*self.threads.entry(key).or_insert(Thread { track, pid, tid }))
    }
}

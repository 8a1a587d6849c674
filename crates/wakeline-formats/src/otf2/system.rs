//! The tree of hosts, processes and devices that locations hang from.

use super::archive::Archive;
use crate::Result;
use crate::images::Images;
use crate::spans::Origin;
use foldhash::HashMap;

/// A host's node in the tree, and a pid on it. The images that ran under one pid are one process.
pub type Process = (u32, Option<i64>);

pub struct System {
    images: Images,
    root: u32,
    hosts: HashMap<String, u32>,
    /// The last image of each process, and the names of its threads.
    last_images: HashMap<Process, usize>,
    thread_names: HashMap<(Process, i64), String>,
    processes: HashMap<Process, u32>,
    devices: HashMap<(Process, Option<i64>), u32>,
}

impl System {
    pub fn new(archive: &mut Archive, mut images: Images) -> Result<Self> {
        let root = archive.system_node("job", "machine", None)?;
        let (hosts, last_images, thread_names, processes, devices) = Default::default();
        let mut system =
            Self { images: Images::default(), root, hosts, last_images, thread_names, processes, devices };
        for (number, image) in images.all.iter_mut().enumerate() {
            let origin = Origin { host: image.host.as_deref(), pid: image.pid, process: image.process };
            let process = system.process(archive, origin)?;
            system.last_images.insert(process, number);
            let threads = std::mem::take(&mut image.threads);
            system.thread_names.extend(threads.into_iter().map(|(tid, name)| ((process, tid), name)));
        }
        Ok(Self { images, ..system })
    }

    pub fn process(&mut self, archive: &mut Archive, origin: Origin) -> Result<Process> {
        let host = origin.host.unwrap_or("(unknown)");
        if !self.hosts.contains_key(host) {
            self.hosts.insert(host.into(), archive.system_node(host, "node", Some(self.root))?);
        }
        Ok((self.hosts[host], origin.pid))
    }

    pub fn thread_name(&self, process: Process, tid: i64) -> Option<&str> {
        self.thread_names.get(&(process, tid)).map(String::as_str)
    }

    pub fn group(&mut self, archive: &mut Archive, process: Process) -> Result<u32> {
        if !self.processes.contains_key(&process) {
            let name = match (self.last_images.get(&process), process.1) {
                (Some(&number), _) => self.images.title(&self.images.all[number]),
                (None, Some(pid)) => format!("pid {pid}"),
                (None, None) => "whole host".into(),
            };
            self.processes.insert(process, archive.location_group(&name, process.0, None)?);
        }
        Ok(self.processes[&process])
    }

    pub fn device_group(
        &mut self,
        archive: &mut Archive,
        process: Process,
        device: Option<i64>,
    ) -> Result<u32> {
        if !self.devices.contains_key(&(process, device)) {
            let name = device.map_or("GPU".into(), |device| format!("GPU {device}"));
            let creator = self.group(archive, process)?;
            self.devices.insert((process, device), archive.location_group(&name, process.0, Some(creator))?);
        }
        Ok(self.devices[&(process, device)])
    }

    /// For a process of which the trace has nothing.
    pub fn absent_group(&self, archive: &mut Archive, name: &str) -> Result<u32> {
        archive.location_group(name, self.root, None)
    }
}

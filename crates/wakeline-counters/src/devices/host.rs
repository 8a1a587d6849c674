//! Sockets and NUMA nodes.

use super::{Device, field, numbered, read};
use std::collections::BTreeMap;
use std::path::Path;

fn out_of_reach(cpus: &[u32]) -> Option<String> {
    let allowed = rustix::thread::sched_getaffinity(None).ok()?;
    let is_allowed =
        |cpu: &u32| (*cpu as usize) < rustix::thread::CpuSet::MAX_CPU && allowed.is_set(*cpu as usize);
    (!cpus.is_empty() && !cpus.iter().any(is_allowed))
        .then(|| "none of its CPUs is in this process's affinity; see `taskset -p $$`".into())
}

pub fn sockets(root: &Path) -> Vec<Device> {
    let (folder, mut sockets) = (root.join("sys/devices/system/cpu"), BTreeMap::<u32, Vec<u32>>::new());
    for cpu in numbered(&folder, "cpu") {
        // One that is offline has no topology.
        if let Some(socket) = read(folder.join(format!("cpu{cpu}/topology/physical_package_id"))) {
            sockets.entry(socket.parse().unwrap_or(0)).or_default().push(cpu);
        }
    }
    let about = read(root.join("proc/cpuinfo")).unwrap_or_default();
    let socket = |(index, cpus): (u32, Vec<u32>)| Device {
        kind: "cpu",
        index,
        vendor: field(&about, "vendor_id").map(Into::into),
        name: field(&about, "model name").map(Into::into),
        problem: out_of_reach(&cpus),
        cpus: Some(cpus),
        memory_bytes: None,
    };
    sockets.into_iter().map(socket).collect()
}

pub fn nodes(root: &Path) -> Vec<Device> {
    let folder = root.join("sys/devices/system/node");
    let node = |index| {
        let folder = folder.join(format!("node{index}"));
        let (cpus, memory) = (numbered(&folder, "cpu"), read(folder.join("meminfo")).unwrap_or_default());
        let kib = field(&memory, &format!("Node {index} MemTotal"))
            .and_then(|size| size.strip_suffix(" kB")?.parse().ok());
        let (problem, memory_bytes) = (out_of_reach(&cpus), kib.map(|kib: u64| kib << 10));
        Device { kind: "numa", index, cpus: Some(cpus), memory_bytes, problem, ..Device::default() }
    };
    numbered(&folder, "node").into_iter().map(node).collect()
}

//! Disks and network interfaces, chosen so that no byte is counted twice.

use super::Metric;
use super::source::{Source, Total, dimension, entries};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wakeline_proc::numbers;

/// Whatever a disk's own sectors are.
const SECTOR_BYTES: u64 = 512;
/// Containers come and go with interfaces of new names.
const MAX_NAMES: usize = 1 << 14;

/// The dimensions of each device that has been met, or `None` for one that is left out.
#[derive(Default)]
struct Chosen(HashMap<String, Option<Arc<str>>>);

impl Chosen {
    fn get(&mut self, key: &str, name: &str, is_wanted: impl FnOnce() -> bool) -> Option<Arc<str>> {
        if let Some(known) = self.0.get(name) {
            return known.clone();
        }
        if self.0.len() == MAX_NAMES {
            self.0.clear();
        }
        self.0.entry(name.into()).or_insert(is_wanted().then(|| dimension(key, name))).clone()
    }
}

pub struct Disks {
    statistics: Source,
    folder: PathBuf,
    chosen: Chosen,
}

impl Disks {
    pub fn open(root: &Path) -> Self {
        let statistics = Source::open(root.join("proc/diskstats"));
        Self { statistics, folder: root.join("sys/block"), chosen: Chosen::default() }
    }

    pub fn read(&mut self, totals: &mut Vec<Total>) {
        for line in String::from_utf8_lossy(self.statistics.read()).lines() {
            let Some(name) = line.split_ascii_whitespace().nth(2) else { continue };
            let is_wanted = || is_real_disk(&self.folder.join(name.replace('/', "!")));
            let Some(disk) = self.chosen.get("disk", name, is_wanted) else { continue };
            let columns: Vec<u64> = numbers(line.as_bytes()).skip(2).collect();
            let [_, _, read, _, _, _, written, _, _, busy_ms, ..] = columns[..] else { continue };
            let found = [
                (Metric::DiskRead, read.saturating_mul(SECTOR_BYTES)),
                (Metric::DiskWritten, written.saturating_mul(SECTOR_BYTES)),
                (Metric::DiskBusy, busy_ms.saturating_mul(1_000_000)),
            ];
            totals.extend(found.map(|(metric, total)| (metric, Some(disk.clone()), total)));
        }
    }
}

/// A partition has no such folder. Device-mapper, RAID and loop devices have no `device`. An NVMe
/// subsystem's disk has one, but stands for paths that are listed too.
fn is_real_disk(folder: &Path) -> bool {
    folder.join("device").exists()
        && !fs::read_link(folder).is_ok_and(|place| place.iter().any(|part| part == "nvme-subsystem"))
}

pub struct Interfaces {
    statistics: Source,
    folder: PathBuf,
    /// In a container, the way out is itself virtual.
    has_hardware: bool,
    chosen: Chosen,
}

impl Interfaces {
    pub fn open(root: &Path) -> Self {
        let (statistics, folder) = (Source::open(root.join("proc/net/dev")), root.join("sys/class/net"));
        let has_hardware = entries(&folder, "").iter().any(|interface| interface.join("device").exists());
        Self { statistics, folder, has_hardware, chosen: Chosen::default() }
    }

    pub fn read(&mut self, totals: &mut Vec<Total>) {
        for line in String::from_utf8_lossy(self.statistics.read()).lines() {
            let Some((name, columns)) = line.trim_start().rsplit_once(':') else { continue };
            let is_wanted =
                || name == "lo" || !self.has_hardware || self.folder.join(name).join("device").exists();
            let Some(interface) = self.chosen.get("interface", name, is_wanted) else { continue };
            let bytes = numbers(columns.as_bytes()).step_by(8);
            let found = [Metric::NetworkReceived, Metric::NetworkSent].into_iter().zip(bytes);
            totals.extend(found.map(|(metric, total)| (metric, Some(interface.clone()), total)));
        }
    }
}

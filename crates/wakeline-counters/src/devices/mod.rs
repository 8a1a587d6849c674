//! The host's CPUs, NUMA nodes and GPUs.

mod amd;
mod host;
mod nvidia;

pub use nvidia::cupti;

use serde::Serialize;
use std::path::Path;

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Device {
    /// `cpu` (a socket), `numa` or `gpu`.
    pub kind: &'static str,
    pub index: u32,
    pub vendor: Option<String>,
    pub name: Option<String>,
    /// The logical CPUs in it.
    pub cpus: Option<Vec<u32>>,
    pub memory_bytes: Option<u64>,
    /// Why this process cannot use it, and what would fix that.
    pub problem: Option<String>,
}

pub fn all() -> Vec<Device> {
    let root = Path::new("/");
    [host::sockets(root), host::nodes(root), nvidia::gpus(root), amd::gpus()].into_iter().flatten().collect()
}

fn read(path: impl AsRef<Path>) -> Option<String> {
    std::fs::read_to_string(path).ok().map(|text| text.trim().into())
}

/// The numbers that follow `prefix` in the names of a folder's entries, in order.
pub(crate) fn numbered(folder: &Path, prefix: &str) -> Vec<u32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut numbers: Vec<u32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

/// The rest of the first line that begins with `key`, after its colon if it has one.
pub(crate) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let rest = text
        .lines()
        .find_map(|line| line.strip_prefix(key).filter(|rest| rest.starts_with([' ', '\t', ':'])))?;
    Some(rest.trim_start().trim_start_matches(':').trim())
}

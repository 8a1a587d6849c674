//! The JSON files of a trace: `wakeline.json` for the job, and `host-NAME.json` for each host, so
//! that no two collectors ever write one file.

use crate::write::replace_file;
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

pub const FORMAT_VERSION: u32 = 1;
pub const MANIFEST_FILE: &str = "wakeline.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    pub wakeline_version: String,
    /// Empty for a job recorded without a launcher.
    pub command: Vec<String>,
    pub created_unix_ns: i64,
    /// The value of each setting, by its name.
    #[serde(default)]
    pub settings: Map<String, Value>,
    /// How many ranks were launched, if `wakeline run` stood inside the launcher.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ranks: Option<u32>,
    /// The scheduler's names for their hosts, where it tells.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    /// Another tool recorded it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
}

impl Manifest {
    /// The sources of `regions` whose ranges nest without saying how deep.
    pub fn sources_nested_by_time(&self) -> &'static [&'static str] {
        // A recorded operator lacks a depth only if it ended on another thread.
        if self.imported { &["chrome", "dftracer", "torch"] } else { &["chrome", "dftracer"] }
    }

    pub fn new(command: Vec<String>, created_unix_ns: i64, settings: Map<String, Value>) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            wakeline_version: env!("CARGO_PKG_VERSION").into(),
            command,
            created_unix_ns,
            settings,
            ranks: None,
            nodes: Vec::new(),
            imported: false,
        }
    }

    pub fn read(trace: &Path) -> Result<Self> {
        /// All that a later format is sure to share with this one.
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
        }

        let not_a_trace = |cause: String| Error::NotATrace { path: trace.into(), cause };
        fs::read_dir(trace).map_err(|error| not_a_trace(error.to_string()))?;
        let json = fs::read(trace.join(MANIFEST_FILE))
            .map_err(|error| not_a_trace(format!("cannot read {MANIFEST_FILE}: {error}")))?;
        let invalid = |error| not_a_trace(format!("{MANIFEST_FILE} is not as Wakeline wrote it: {error}"));
        let Version { format_version: found } = serde_json::from_slice(&json).map_err(invalid)?;
        if found > FORMAT_VERSION {
            return Err(Error::NewerFormat { path: trace.into(), found });
        }
        serde_json::from_slice(&json).map_err(invalid)
    }

    pub fn write(&self, trace: &Path) -> Result<()> {
        write_json(&trace.join(MANIFEST_FILE), self)
    }
}

/// One host's share of a trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostState {
    pub host: String,
    /// False while the job runs, and after a crash until `wakeline collect` has run.
    pub complete: bool,
    /// The spool's folder on that host, until the trace is complete.
    pub spool: Option<PathBuf>,
    /// Every time in this host's rows is its monotonic clock plus this. An imported trace does not say.
    pub monotonic_to_unix_ns: Option<i64>,
    /// Once complete, the number of its parts in each table.
    #[serde(default)]
    pub parts: BTreeMap<String, usize>,
    /// Those that `wakeline run` started here, if it stood inside the launcher.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<u32>,
    /// Its name among the manifest's `nodes`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// How many CPUs the job could use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpus: Option<u32>,
    /// The CPU time that Wakeline took beside the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collector_cpu_ns: Option<i64>,
    /// The mount points of network file systems.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub network_mounts: Vec<String>,
}

/// What a job had and its trace has not.
#[derive(Default)]
pub struct Absent {
    pub ranks: Vec<RangeInclusive<u32>>,
    pub nodes: Vec<String>,
}

impl Absent {
    pub fn from(manifest: &Manifest, hosts: &[HostState]) -> Self {
        let seen: BTreeSet<_> = hosts.iter().filter_map(|host| host.node.as_ref()).collect();
        Self {
            nodes: manifest.nodes.iter().filter(|node| !seen.contains(node)).cloned().collect(),
            ..Self::of_ranks(manifest.ranks.unwrap_or(0), hosts.iter().flat_map(|host| host.ranks.clone()))
        }
    }

    pub fn of_ranks(size: u32, seen: impl Iterator<Item = u32>) -> Self {
        let (mut ranks, mut next) = (Vec::new(), 0);
        for rank in seen.filter(|rank| *rank < size).chain([size]).collect::<BTreeSet<_>>() {
            ranks.extend((next < rank).then(|| next..=rank - 1));
            next = rank.saturating_add(1);
        }
        Self { ranks, nodes: Vec::new() }
    }

    pub fn count(&self) -> u32 {
        self.ranks.iter().map(|ranks| ranks.end() - ranks.start() + 1).sum()
    }

    /// As in `3 of 8 ranks (2, 6-7)`.
    pub fn describe(&self, size: u32) -> String {
        const SHOWN: usize = 8;
        let text = |ranks: &RangeInclusive<u32>| match (ranks.start(), ranks.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        let more = (self.ranks.len() > SHOWN).then(|| "…".into());
        let list: Vec<_> = self.ranks.iter().take(SHOWN).map(text).chain(more).collect();
        format!("{} of {size} ranks ({})", self.count(), list.join(", "))
    }
}

impl HostState {
    pub fn imported(host: String, parts: BTreeMap<String, usize>) -> Self {
        let (spool, ranks, node, cpus, collector_cpu_ns, network_mounts) = Default::default();
        Self {
            host,
            complete: true,
            spool,
            monotonic_to_unix_ns: None,
            parts,
            ranks,
            node,
            cpus,
            collector_cpu_ns,
            network_mounts,
        }
    }

    /// `None` if the trace has nothing of that host.
    pub fn read(trace: &Path, host: &str) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::path(trace, host)).ok()?).ok()
    }

    pub fn path(trace: &Path, host: &str) -> PathBuf {
        trace.join(format!("host-{}.json", file_name_of(host)))
    }

    pub fn read_all(trace: &Path) -> Result<Vec<Self>> {
        let mut hosts: Vec<Self> = Vec::new();
        for entry in fs::read_dir(trace).map_err(|error| Error::damaged(trace, error))?.flatten() {
            let name = entry.file_name();
            if name.to_str().is_some_and(|name| name.starts_with("host-") && name.ends_with(".json")) {
                let path = entry.path();
                let json = fs::read(&path).map_err(|error| Error::damaged(&path, error))?;
                hosts.push(serde_json::from_slice(&json).map_err(|error| Error::damaged(&path, error))?);
            }
        }
        hosts.sort_by(|a, b| a.host.cmp(&b.host));
        Ok(hosts)
    }

    pub fn write(&self, trace: &Path) -> Result<()> {
        write_json(&Self::path(trace, &self.host), self)
    }
}

/// A host's name as it stands in the names of its files.
pub fn file_name_of(host: &str) -> String {
    host.replace(|character: char| !character.is_ascii_alphanumeric() && !"-.".contains(character), "+")
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    replace_file(path, |file| {
        let mut json = serde_json::to_vec_pretty(value)?;
        json.push(b'\n');
        Ok(file.write_all(&json)?)
    })
}

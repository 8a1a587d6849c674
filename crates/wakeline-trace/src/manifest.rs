//! The JSON files of a trace: `wakeline.json` for the job, and `host-NAME.json` for each host, so
//! that no two collectors ever write one file.

use crate::write::replace_file;
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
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
}

impl Manifest {
    pub fn new(command: Vec<String>, created_unix_ns: i64, settings: Map<String, Value>) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            wakeline_version: env!("CARGO_PKG_VERSION").into(),
            command,
            created_unix_ns,
            settings,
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
    /// Every time in this host's rows is its monotonic clock plus this.
    pub monotonic_to_unix_ns: i64,
    /// Once complete, the number of its parts in each table.
    #[serde(default)]
    pub parts: BTreeMap<String, usize>,
}

impl HostState {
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
        write_json(&trace.join(format!("host-{}.json", file_name_of(&self.host))), self)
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

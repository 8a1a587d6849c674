//! Finding and opening the trace that a command reads.

use crate::progress;
use anyhow::{Result, anyhow};
use std::fs;
use std::path::{Path, PathBuf};
use wakeline_trace::Trace;
use wakeline_trace::manifest::{MANIFEST_FILE, Manifest};

#[derive(clap::Args)]
pub struct TraceArgument {
    /// The trace's folder [default: the newest trace in the current folder]
    trace: Option<PathBuf>,
}

impl TraceArgument {
    pub fn open(self) -> Result<Trace> {
        let path = self.trace.or_else(newest_trace).ok_or_else(|| {
            anyhow!("there is no trace in the current folder\nhint: name one, or record one with `wakeline run -- COMMAND`")
        })?;
        open(&path)
    }
}

/// If the job is still running here, its collector first seals what it has. Progress is shown from
/// now until the first output.
pub fn open(path: &Path) -> Result<Trace> {
    progress::start();
    wakeline_collect::refresh(path);
    Ok(Trace::open(path)?)
}

fn newest_trace() -> Option<PathBuf> {
    let folders = fs::read_dir(".").ok()?.flatten().map(|entry| PathBuf::from(entry.file_name()));
    let inside_one = Path::new(MANIFEST_FILE).exists().then(|| ".".into());
    folders
        .filter_map(|folder| Some((created_unix_ns(&folder)?, folder)))
        .max()
        .map(|newest| newest.1)
        .or(inside_one)
}

/// A trace that cannot be read still counts, so that an older one is never shown in its place.
fn created_unix_ns(folder: &Path) -> Option<i64> {
    let written = fs::metadata(folder.join(MANIFEST_FILE)).ok()?.modified().ok()?;
    let written_ns = written.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_nanos() as i64;
    // An import's manifest has the time of the other tool's run.
    let recorded = Manifest::read(folder).ok().filter(|manifest| !manifest.imported);
    Some(recorded.map_or(written_ns, |manifest| manifest.created_unix_ns))
}

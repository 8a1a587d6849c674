//! The files of rocprofv3 and rocprof. [`walk`] turns a trace into their records, one process at a
//! time, and each format is a [`Writer`] of those.

mod cells;
mod csv;
mod files;
mod json;
mod record;
mod results;
mod rocpd;
mod stats;
mod summary;
mod walk;

pub use csv::{AgentNames, CsvWriter};
pub use files::Files;
pub use json::JsonWriter;
pub use record::{Detail, Domain, Kernel, Process, Record};
pub use results::Results;
pub use rocpd::RocpdWriter;
pub use summary::{Summaries, SummaryWriter};
pub use walk::{Selection, Writer, walk};

use crate::{Error, Result, Window};
use std::fs;
use std::path::{Path, PathBuf};
use wakeline_trace::Trace;
use wakeline_trace::manifest::file_name_of;

/// Writes `PID_TABLE.csv` into `folder`, or into a folder there for each of several hosts.
pub fn export_csv(trace: &Trace, window: Window, folder: &Path, replace: bool) -> Result<u64> {
    let earlier = tables_in(folder, trace);
    if let (Some(table), false) = (earlier.first(), replace) {
        return Err(Error::Occupied(table.clone()));
    }
    let files = Files::default();
    files.make_folder(folder)?;
    let prefix = |process: &Process| {
        let host = if trace.spans_hosts { file_name_of(&process.host) } else { String::new() };
        folder.join(host).join(process.pid.unwrap_or(0).to_string())
    };
    let mut writer = CsvWriter::new(&files, AgentNames::Numbered, true);
    let records = walk(trace, &Selection::all(window, &prefix), &mut [&mut writer])?;
    let written = files.publish()?;
    for stale in earlier.iter().filter(|table| !written.contains(*table)) {
        fs::remove_file(stale).map_err(|error| files::unwritable(stale, error))?;
    }
    Ok(records)
}

/// What an earlier export has left where this one writes.
fn tables_in(folder: &Path, trace: &Trace) -> Vec<PathBuf> {
    let hosts = trace.hosts().iter().filter(|_| trace.spans_hosts);
    let folders = hosts.map(|state| folder.join(file_name_of(&state.host))).chain([folder.into()]);
    let entries = folders.filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_str().is_some_and(csv::is_table))
        .map(|entry| entry.path())
        .collect()
}

/// Writes one database for all processes.
pub fn export_rocpd(trace: &Trace, window: Window, path: &Path, replace: bool) -> Result<u64> {
    if !replace && path.is_file() {
        return Err(Error::Occupied(path.into()));
    }
    let files = Files::default();
    let mut writer = RocpdWriter::shared(&files, path)?;
    let records = walk(trace, &Selection::all(window, &|_| PathBuf::new()), &mut [&mut writer])?;
    files.publish()?;
    Ok(records)
}

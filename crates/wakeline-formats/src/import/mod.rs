//! Reads other tools' traces into ours. A file is known by its content, not by its name.

mod error;
mod events;
mod input;
mod rocprof;
mod scratch;
mod sink;

pub use error::{Error, Result};

use input::Input;
use sink::Sink;
use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use wakeline_trace::Table;
use wakeline_trace::manifest::MANIFEST_FILE;

pub struct Imported {
    pub events: u64,
    /// What was left out or missing. Each is the severity and message of a row of `diagnostics`.
    pub notes: Vec<(&'static str, String)>,
}

/// The trace appears whole or not at all.
pub fn import(files: &[PathBuf], trace: &Path, replace: bool) -> Result<Imported> {
    let unwritable = |error| {
        Error::new(trace, None, error, "check that its folder exists, and its permissions and free space")
    };
    check_place(files, trace, replace)?;
    let beside = trace.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let hidden = tempfile::Builder::new()
        .prefix(".wakeline-import")
        .permissions(Permissions::from_mode(0o777))
        .tempdir_in(beside)
        .map_err(|error| unwritable(error.kind().into()))?;
    Table::ALL
        .iter()
        .try_for_each(|table| fs::create_dir(hidden.path().join(table.name())))
        .map_err(unwritable)?;

    let mut sink = Sink::new(hidden.path());
    read(files, &mut sink)?;
    let events = sink.events();
    if events == 0 {
        let cause =
            if files.len() > 1 { "neither it nor the others have events" } else { "it has no events" };
        return Err(Error::new(&files[0], None, cause, FORMATS));
    }
    let notes = sink.finish()?;
    if trace.join(MANIFEST_FILE).exists() {
        fs::remove_dir_all(trace).map_err(unwritable)?;
    }
    fs::rename(hidden.path(), trace).map_err(unwritable)?;
    Ok(Imported { events, notes })
}

const FORMATS: &str =
    "give DFTracer's .pfw, Chrome's or torch.profiler's JSON, or rocprofv3's CSV or rocpd files";

fn check_place(files: &[PathBuf], trace: &Path, replace: bool) -> Result<()> {
    let refuse = |cause, hint| Err(Error::new(trace, None, cause, hint));
    let holds = |file: &PathBuf| matches!((file.canonicalize(), trace.canonicalize()), (Ok(file), Ok(trace)) if file.starts_with(&trace));
    match () {
        _ if !trace.exists() || fs::read_dir(trace).is_ok_and(|mut entries| entries.next().is_none()) => {
            Ok(())
        }
        _ if !trace.join(MANIFEST_FILE).exists() => {
            refuse("it exists, and is not a trace", "give another name with -o")
        }
        _ if files.iter().any(holds) => refuse("it holds a file to import", "give another name with -o"),
        _ if !replace => {
            refuse("it holds a trace already", "pass --force to replace it, or give another name with -o")
        }
        _ => Ok(()),
    }
}

fn read(files: &[PathBuf], sink: &mut Sink) -> Result<()> {
    let (mut tables, mut databases, mut documents) = (Vec::new(), Vec::new(), Vec::new());
    let mut seen = HashSet::new();
    for path in files {
        let file = fs::metadata(path).map_err(|error| Error::unreadable(path, None, error))?;
        if !file.is_file() {
            return Err(Error::new(
                path,
                None,
                "it is not a regular file",
                "name the files themselves, as in FOLDER/*.pfw.gz",
            ));
        }
        if !seen.insert((file.dev(), file.ino())) {
            continue;
        }
        match Input::open(path)?.head(path)?.trim_ascii_start() {
            head if head.starts_with(b"SQLite format 3") => databases.push(path.as_path()),
            head @ ([] | [b'{' | b'[', ..]) => documents.push((events::first_time(head), path.as_path())),
            head if head.contains(&0) => {
                return Err(Error::new(path, None, "it is not text, nor a database", FORMATS));
            }
            _ => tables.push(path.as_path()),
        }
    }
    // A job's files refer to each other.
    events::import(documents, sink)?;
    rocprof::import_rocpd(&databases, sink)?;
    rocprof::import_csv(&tables, sink)
}

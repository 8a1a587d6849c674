//! rocprofv3's SQLite databases. Each process has a set of tables whose names end alike, and a merged file has several.

mod database;
mod index;
mod run;

use super::recorder::{Guesses, Recorder};
use crate::import::{Error, Result, Sink};
use database::Database;
use std::path::Path;

const SCHEMA_VERSION: &str = "3";

pub fn import_rocpd(paths: &[&Path], sink: &mut Sink) -> Result<()> {
    let mut guesses = Guesses::default();
    paths.iter().try_for_each(|path| import_one(path, sink, &mut guesses))?;
    guesses.report(sink);
    Ok(())
}

fn import_one(path: &Path, sink: &mut Sink, guesses: &mut Guesses) -> Result<()> {
    let database = Database::open(path)?;
    let suffixes: Vec<_> =
        database.tables.iter().filter_map(|name| name.strip_prefix("rocpd_info_process")).collect();
    if suffixes.is_empty() && !database.is_cut {
        return Err(database.refuse(format_args!(
            "it has no table rocpd_info_process, so it is not a rocpd database of schema version {SCHEMA_VERSION}"
        )));
    }
    let (mut other_version, mut left_out) = (None, 0);
    for suffix in suffixes {
        database.scan(&format!("rocpd_metadata{suffix}"), &["tag", "value"], |row| {
            let version = row.text("value").filter(|_| row.text("tag") == Some("schema_version"));
            if let Some(version) = version.filter(|version| version.split('.').next() != Some(SCHEMA_VERSION))
            {
                other_version = Some(version.chars().take(20).collect::<String>());
            }
            Ok(())
        })?;
        left_out += run::import(&database, suffix, Recorder::new(sink, guesses)?)
            .map_err(|error| with_version(error, other_version.as_deref()))?;
    }
    let name = path.display();
    if let Some(version) = other_version {
        let message = format!(
            "{name} has schema version {version}, and was read as version {SCHEMA_VERSION}. What is new in it is left out."
        );
        sink.diagnose("warning", "import_version", None, message);
    }
    if left_out > 0 {
        let message =
            format!("{name}: {left_out} counter values are left out, since they are of no kernel or sample.");
        sink.diagnose("info", "import_left_out", Some(left_out), message);
    }
    if database.is_cut {
        sink.note_cut(path);
    }
    Ok(())
}

fn with_version(mut error: Error, version: Option<&str>) -> Error {
    if let (Error::Refused { cause, .. }, Some(version)) = (&mut error, version) {
        let version = wakeline_trace::printable(version);
        *cause = format!("{cause}. Its schema version is {version}, and only {SCHEMA_VERSION} is known");
    }
    error
}

//! The tools of `--tool`. The collector never loads one: each gets a process of its own, which first
//! checks it and then feeds it the pieces that checkpoints make. Whatever happens there is a diagnostic.

mod link;
mod load;
mod records;
mod server;

pub use server::{Lister, serve};

use crate::diagnostics::Diagnostic;
use crate::spool::SpoolFolder;
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use link::Link;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use wakeline_spool::tool::{LINK_SUFFIX, MAX_TOOLS};
use wakeline_trace::Table;

pub const TOOL_COMMAND: &str = "serve-tool";

/// Once the job is over: for a tool to take its next records or to finish, and for all that is left.
const PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_IN_ALL: Duration = Duration::from_secs(60);

/// What a tool's process says, as lines of JSON. It is sent frames: a table's number, a length of
/// eight bytes, and that much Parquet. The first is empty, and starts the tool.
#[derive(Serialize, Deserialize)]
enum Reply {
    Checked(Checked),
    /// With its cause and its hint.
    Refused(String),
    /// With the tables that it wants.
    Started(Vec<Table>),
    Took(Table, u64),
    Failed(String),
    Finished,
}

#[derive(Serialize, Deserialize)]
struct Checked {
    /// Absolute, since the job may change its folder and its library path.
    path: OsString,
    is_in_program: bool,
    is_in_collector: bool,
}

pub type Note = (Diagnostic, Option<u64>, String);

#[derive(Default)]
pub struct Tools {
    in_program: Vec<OsString>,
    links: Vec<Link>,
}

impl Tools {
    /// Before any `perf_event` is opened for the job to inherit. A tool that is named twice runs once.
    pub fn check(libraries: &[PathBuf]) -> Result<Self> {
        ensure!(
            libraries.len() <= MAX_TOOLS,
            "--tool names more than {MAX_TOOLS} libraries\nhint: run the others another time"
        );
        let (mut tools, mut seen) = (Self::default(), Vec::new());
        for library in libraries {
            let (link, checked) = Link::open(library)?;
            if !seen.contains(&checked.path) {
                tools.in_program.extend(checked.is_in_program.then(|| checked.path.clone()));
                tools.links.extend(checked.is_in_collector.then_some(link));
                seen.push(checked.path);
            }
        }
        Ok(tools)
    }

    /// For a collector that takes over, and must go on whatever has become of them.
    pub fn reopen(paths: &[OsString]) -> (Self, Vec<Note>) {
        let (mut tools, mut notes) = (Self::default(), Vec::new());
        for path in paths {
            match Link::open(path.as_ref()) {
                Ok((link, _)) => tools.links.push(link),
                Err(error) => {
                    let cause = error.to_string().lines().next().unwrap_or_default().to_owned();
                    notes.push((Diagnostic::ToolFailed, Some(1), format!("The collector {cause}")));
                }
            }
        }
        (tools, notes)
    }

    pub fn paths_in_collector(&self) -> Vec<OsString> {
        self.links.iter().map(|link| link.path.clone().into()).collect()
    }

    /// Tells the job's processes which to load, and gives their number.
    pub fn offer_to_program(&self, folder: &SpoolFolder) -> Result<u16> {
        for (number, path) in self.in_program.iter().enumerate() {
            let mut link = folder.spool_path().into_os_string();
            link.push(format!("{LINK_SUFFIX}{number}"));
            std::os::unix::fs::symlink(path, &link)
                .map_err(|error| anyhow::anyhow!("{error}\nhint: name a local folder with --spool-dir"))
                .with_context(|| format!("cannot make the link {}", link.display()))?;
        }
        Ok(self.in_program.len() as u16)
    }

    pub fn start(&mut self) {
        self.feed(Table::ALL[0], 0, &Bytes::new());
    }

    pub fn feed(&mut self, table: Table, rows: usize, parquet: &Bytes) {
        self.links.iter_mut().for_each(|link| link.feed(table, rows, parquet));
    }

    /// Sends and hears what it can without waiting.
    pub fn attend(&mut self) -> Vec<Note> {
        let mut notes = Vec::new();
        self.links.retain_mut(|link| link.attend(&mut notes));
        notes
    }

    /// Lets them take the rest and finish, and ends those that do not.
    pub fn finish(&mut self) -> Vec<Note> {
        let (began, mut notes) = (Instant::now(), Vec::new());
        self.links.iter_mut().for_each(Link::close);
        while !self.links.is_empty() {
            std::thread::sleep(Duration::from_millis(1));
            notes.extend(self.attend());
            let is_overdue = |link: &mut Link| link.silence() > PATIENCE || began.elapsed() > PATIENCE_IN_ALL;
            self.links.extract_if(.., is_overdue).for_each(|link| link.give_up(&mut notes));
        }
        notes
    }
}

//! Parquet in, columns out. A [`Scan`] holds one row group's share of the columns it was asked for,
//! so memory does not grow with the trace.

mod extent;
mod guard;
mod hosts;
mod listing;
mod part;
mod rows;
mod scan;
mod shared_file;

pub use listing::Listing;
pub use rows::{Numbers, Rows, Texts, Value};
pub use scan::{Scan, rows_scanned};

use crate::clocks::Clocks;
use crate::manifest::{HostState, Manifest};
use crate::{Error, Result, Table};
use foldhash::HashMap;
use part::Part;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A trace with the parts it had when it was opened.
#[derive(Clone)]
pub struct Trace {
    pub path: PathBuf,
    pub manifest: Manifest,
    hosts: Vec<HostState>,
    parts: HashMap<Table, Arc<[PathBuf]>>,
    clocks: Arc<Clocks>,
    /// The job ran on several hosts, even if this is the view of one.
    pub spans_hosts: bool,
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self> {
        let manifest = Manifest::read(path)?;
        // Before the parts: a host that is complete by now has no part still to come.
        let hosts = HostState::read_all(path)?;
        let parts = Table::ALL.iter().map(|&table| Ok((table, parts_in(&path.join(table.name()))?)));
        let parts: HashMap<_, _> = parts.collect::<Result<_>>()?;
        let mut names = parts.values().flat_map(|parts| parts.iter()).filter_map(|part| scan::host_of(part));
        let spans_hosts = names.next().is_some_and(|first| names.any(|name| name != first));
        Ok(Self { path: path.into(), manifest, hosts, parts, clocks: Arc::default(), spans_hosts })
    }

    /// The same trace, whose scans give times on one time line.
    pub fn aligned(&self, clocks: Clocks) -> Self {
        Self { clocks: clocks.into(), ..self.clone() }
    }

    /// The host of its first part, as the part's name spells it.
    pub fn first_host(&self) -> Option<&str> {
        scan::host_of(Table::ALL.iter().find_map(|table| self.parts[table].first())?)
    }

    /// False while the job runs, after a collector died, and if parts have gone missing.
    pub fn is_complete(&self) -> bool {
        !self.hosts.is_empty() && self.incomplete_hosts().next().is_none() && self.missing_parts() == 0
    }

    /// How many fewer parts it has than its collectors left.
    pub fn missing_parts(&self) -> usize {
        let left =
            |table: &Table| self.hosts.iter().filter_map(|host| host.parts.get(table.name())).sum::<usize>();
        self.parts.iter().map(|(table, found)| left(table).saturating_sub(found.len())).sum()
    }

    pub fn hosts(&self) -> &[HostState] {
        &self.hosts
    }

    pub fn incomplete_hosts(&self) -> impl Iterator<Item = &str> {
        self.hosts.iter().filter(|state| !state.complete).map(|state| state.host.as_str())
    }

    /// Reads `columns`, and no others, of every row of `table`.
    pub fn scan(&self, table: Table, columns: &[&str]) -> Scan {
        let mut wanted = table.columns();
        wanted.retain(|column| columns.contains(&column.name));
        debug_assert_eq!(wanted.len(), columns.len(), "{table:?} lacks one of {columns:?}");
        Scan::new(self.parts[&table].clone(), wanted, self.clocks.clone())
    }

    /// Reads only the parts' footers.
    pub fn count_rows(&self, table: Table) -> Result<i64> {
        let counts = self.parts[&table]
            .iter()
            .map(|path| Ok(Part::open(path, &[])?.map_or(0, |part| part.count_rows())));
        counts.sum()
    }
}

fn parts_in(folder: &Path) -> Result<Arc<[PathBuf]>> {
    let missing =
        |error: std::io::Error| Error::MissingTable { path: folder.into(), cause: error.to_string() };
    let mut parts = Vec::new();
    for entry in fs::read_dir(folder).map_err(missing)? {
        let name = entry.map_err(missing)?.file_name();
        let bytes = name.as_encoded_bytes();
        if bytes.ends_with(b".parquet") && !bytes.starts_with(b".") {
            parts.push(folder.join(name));
        }
    }
    parts.sort();
    Ok(parts.into())
}

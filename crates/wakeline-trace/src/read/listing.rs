//! A view of a trace, as it is sent to another machine. That one then reads the very same parts,
//! and a thousand such readers do not each list the folders of a shared file system.

use super::Trace;
use crate::manifest::{HostState, Manifest};
use crate::{Error, Result, Table};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

#[derive(Serialize, Deserialize)]
pub struct Listing {
    created_unix_ns: i64,
    hosts: Vec<HostState>,
    spans_hosts: bool,
    /// File names, by table.
    parts: BTreeMap<String, Vec<OsString>>,
}

impl Trace {
    pub fn listing(&self) -> Listing {
        let parts = self.parts.iter().map(|(table, parts)| {
            (table.name().into(), parts.iter().filter_map(|part| Some(part.file_name()?.into())).collect())
        });
        Listing {
            created_unix_ns: self.manifest.created_unix_ns,
            hosts: self.hosts.clone(),
            spans_hosts: self.spans_hosts,
            parts: parts.collect(),
        }
    }

    pub fn open_listed(path: &Path, listing: Listing) -> Result<Self> {
        let unshared = |cause: String| Error::NotShared { path: path.into(), cause };
        let manifest = Manifest::read(path).map_err(|error| match error {
            Error::NotATrace { cause, .. } => unshared(cause),
            other => other,
        })?;
        if manifest.created_unix_ns != listing.created_unix_ns {
            return Err(unshared("another trace is there".into()));
        }
        let parts = Table::ALL.iter().map(|&table| {
            let names = listing.parts.get(table.name()).into_iter().flatten();
            (table, names.map(|name| path.join(table.name()).join(name)).collect())
        });
        let (parts, Listing { hosts, spans_hosts, .. }) = (parts.collect(), listing);
        let trace =
            Self { path: path.into(), manifest, parts, hosts, clocks: Default::default(), spans_hosts };
        // A scan passes over a part that is gone, since a job that still runs may delete it.
        let mut parts = trace.parts.values().flat_map(|parts| parts.iter());
        if trace.incomplete_hosts().next().is_none()
            && let Some(part) = parts.find(|part| part.symlink_metadata().is_err())
        {
            return Err(unshared(format!("{} is missing", part.display())));
        }
        drop(parts);
        Ok(trace)
    }
}

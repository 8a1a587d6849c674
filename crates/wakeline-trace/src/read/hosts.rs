//! A trace, one host at a time.

use super::Trace;
use super::scan::host_of;
use crate::Table;
use crate::manifest::file_name_of;
use std::collections::BTreeMap;
use std::path::PathBuf;

impl Trace {
    /// A view of each host's parts, in the order of their names. There is always at least one:
    /// if another tool has named some part, any host's rows may be in it, and the whole is one view.
    pub fn by_host(&self) -> Vec<Self> {
        let Some(hosts) = self.parts_by_host().filter(|hosts| hosts.len() > 1) else {
            return vec![self.clone()];
        };
        let mut states: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for state in &self.hosts {
            states.entry(file_name_of(&state.host)).or_default().push(state.clone());
        }
        let views = hosts.into_iter().map(|(host, mut parts)| {
            let parts =
                Table::ALL.iter().map(|&table| (table, parts.remove(&table).unwrap_or_default().into()));
            Self {
                path: self.path.clone(),
                manifest: self.manifest.clone(),
                hosts: states.remove(host).unwrap_or_default(),
                parts: parts.collect(),
                clocks: self.clocks.clone(),
                spans_hosts: true,
            }
        });
        views.collect()
    }

    fn parts_by_host(&self) -> Option<BTreeMap<&str, foldhash::HashMap<Table, Vec<PathBuf>>>> {
        let mut hosts: BTreeMap<_, foldhash::HashMap<_, Vec<_>>> = BTreeMap::new();
        for (&table, parts) in &self.parts {
            for part in parts.iter() {
                let host = host_of(part)?;
                hosts.entry(host).or_default().entry(table).or_default().push(part.clone());
            }
        }
        Some(hosts)
    }
}

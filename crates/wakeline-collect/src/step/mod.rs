//! A job step: the runs that one launcher has started, a rank each, on any number of hosts.
//!
//! They exchange no message. The launcher's variables tell each which step it is in. Those of one
//! host find each other at a `meeting` and write to their collector by `post`, and the hosts agree
//! on a trace through its `claim`.

pub mod claim;
mod hostlist;
mod launchers;
pub mod meeting;
pub mod post;

pub use launchers::size_told_to;

use serde::{Deserialize, Serialize};
use std::hash::{DefaultHasher, Hash, Hasher};

/// As one of its runs sees it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    /// The same in all its runs.
    pub key: String,
    /// False if an earlier job may well have had this key.
    pub is_key_unique: bool,
    /// For the default name of its trace.
    pub label: String,
    pub rank: u32,
    /// `None` if it is not known, or if the trace is not meant to hold them all.
    pub size: Option<u32>,
    /// How many of its ranks are on this host.
    pub local_size: Option<u32>,
    /// The scheduler's names for this host and for all.
    pub node: Option<String>,
    pub nodes: Vec<String>,
}

impl Step {
    /// `process` keys from here on belong to the spool that this rank has made. The census uses 33 bits.
    pub fn first_process(&self) -> Option<u64> {
        Some(u64::from(self.rank) << 33).filter(|_| self.rank < 1 << 20)
    }
}

/// Equal in all processes of one executable.
fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

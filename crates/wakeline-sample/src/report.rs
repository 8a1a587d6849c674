//! What the sampler tells the collector.

use crate::{Share, Stack};
use std::ops::Range;
use std::sync::Arc;

/// A thread, by the numbers that it sees itself.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct ThreadId {
    pub namespace: u32,
    pub pid: u32,
    pub tid: u32,
    /// Zero if it is in another namespace.
    pub parent_pid: u32,
    pub name: Arc<[u8]>,
}

pub enum Report {
    Share(Arc<ThreadId>, Share),
    /// The thread had this stack at some time within the range. It comes well before its share.
    Sighting(Arc<ThreadId>, Range<u64>, Arc<Stack>),
    /// From the thread's birth or `exec` to its death or `exec`, where those were seen.
    Life(Arc<ThreadId>, Range<u64>),
    /// With a count, if it is known, and the cause.
    Trouble(Trouble, Option<u64>, String),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Trouble {
    PerfRefused,
    StacksRefused,
    PythonUnsupported,
    RecordsLost,
    Astray,
    Unavailable,
}

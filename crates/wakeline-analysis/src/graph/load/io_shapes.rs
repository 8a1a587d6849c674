//! What kind of call a row of `io` is. The rows of a loop have a few shapes, each worked out once.

use crate::graph::timeline::{ActorId, IoClass};
use wakeline_trace::read::{Numbers, Rows, Texts};

const SMALL_BYTES: i64 = 4 << 10;
const SMALL_NETWORK_BYTES: i64 = 64 << 10;
/// No system call is over as soon.
const BUFFERED_NS: i64 = 200;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Op {
    Read,
    Write,
    Open,
    Close,
    Sync,
    Seek,
    Rename,
    Meta,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    File,
    NetworkFile,
    Stream,
}

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub actor: ActorId,
    pub count: i64,
    pub op: Op,
    pub is_mpi: bool,
    is_stdio: bool,
    has_failed: bool,
    /// The run that took the last such row.
    pub last_run: usize,
}

impl Shape {
    pub const COLUMNS: &[&str] =
        &["process", "tid", "site", "site_file", "site_line", "layer", "name", "op", "errno", "count"];

    #[inline(always)]
    pub fn class(&self, place: Place, bytes: i64, dur_ns: i64) -> IoClass {
        let small = if place == Place::NetworkFile { SMALL_NETWORK_BYTES } else { SMALL_BYTES };
        let is_small = bytes < small.saturating_mul(self.count);
        let is_buffered = self.is_stdio && dur_ns < BUFFERED_NS.saturating_mul(self.count);
        match self.op {
            Op::Read if is_buffered => IoClass::BufferedRead,
            Op::Write | Op::Sync if is_buffered => IoClass::BufferedWrite,
            Op::Read if is_small => IoClass::SmallRead,
            Op::Read => IoClass::Read,
            Op::Write if is_small => IoClass::SmallWrite,
            Op::Write => IoClass::Write,
            // A flush is the write of what was buffered.
            Op::Sync if self.is_stdio => IoClass::SmallWrite,
            Op::Sync => IoClass::Sync,
            Op::Seek => IoClass::Seek,
            _ if place == Place::Stream => IoClass::Seek,
            _ if self.has_failed => IoClass::FailedLookup,
            Op::Open => IoClass::Open,
            Op::Rename => IoClass::Rename,
            Op::Close | Op::Meta => IoClass::Metadata,
        }
    }
}

pub(super) struct Shapes<'a> {
    texts: [Texts<'a>; 3],
    numbers: [Numbers<'a, i64>; 2],
}

impl<'a> Shapes<'a> {
    pub fn new(rows: &'a Rows) -> Self {
        Self {
            texts: ["layer", "op", "name"].map(|name| rows.texts(name)),
            numbers: ["count", "errno"].map(|name| rows.integers(name)),
        }
    }

    #[inline(never)]
    pub fn of(&self, row: usize, actor: ActorId) -> Shape {
        let [layer, op, name] = self.texts.map(|texts| texts.get(row).unwrap_or_default());
        let [count, errno] = self.numbers.map(|numbers| numbers.get(row).unwrap_or(0));
        let op = match op {
            "read" => Op::Read,
            "write" => Op::Write,
            "open" => Op::Open,
            "close" => Op::Close,
            "sync" => Op::Sync,
            "seek" => Op::Seek,
            _ if name.starts_with("rename") => Op::Rename,
            _ => Op::Meta,
        };
        let (is_mpi, is_stdio) = (layer == "mpiio", layer == "stdio");
        Shape {
            actor,
            count: count.max(1),
            op,
            is_mpi,
            is_stdio,
            has_failed: errno != 0,
            last_run: usize::MAX,
        }
    }
}

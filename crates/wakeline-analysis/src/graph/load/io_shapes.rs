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
    /// By whether a row is on a stream, is too quick for a system call, and is small. A `match` for each
    /// row would be an indirect jump, which some virtual machines never predict.
    classes: [[[IoClass; 2]; 2]; 2],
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
        let is_quick = dur_ns < BUFFERED_NS.saturating_mul(self.count);
        self.classes[usize::from(place == Place::Stream)][usize::from(is_quick)][usize::from(is_small)]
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
        let is_stdio = layer == "stdio";
        let class = |is_stream: bool, is_quick: bool, is_small: bool| match op {
            Op::Read if is_stdio && is_quick => IoClass::BufferedRead,
            Op::Write | Op::Sync if is_stdio && is_quick => IoClass::BufferedWrite,
            Op::Read if is_small => IoClass::SmallRead,
            Op::Read => IoClass::Read,
            Op::Write if is_small => IoClass::SmallWrite,
            Op::Write => IoClass::Write,
            // A flush is the write of what was buffered.
            Op::Sync if is_stdio => IoClass::SmallWrite,
            Op::Sync => IoClass::Sync,
            Op::Seek => IoClass::Seek,
            _ if is_stream => IoClass::Seek,
            _ if errno != 0 => IoClass::FailedLookup,
            Op::Open => IoClass::Open,
            Op::Rename => IoClass::Rename,
            Op::Close | Op::Meta => IoClass::Metadata,
        };
        let both = [false, true];
        let classes = both.map(|stream| both.map(|quick| both.map(|small| class(stream, quick, small))));
        Shape { actor, count: count.max(1), op, is_mpi: layer == "mpiio", classes, last_run: usize::MAX }
    }
}

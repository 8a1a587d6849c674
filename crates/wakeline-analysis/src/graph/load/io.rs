//! Folds the rows of `io` into runs. On a pipe or socket they are also waits and signals.

use super::{Batch, Loader, Meanings, ORIGIN, SITE, cost};
use crate::graph::keys::{self, Flow};
use crate::graph::timeline::{ActorId, IoClass, IoRun, Need, Signal, Wait};
use foldhash::{HashMap, HashSet};
use wakeline_trace::messages::{mix, text_id};
use wakeline_trace::read::Rows;
use wakeline_trace::{Result, Table};

const SMALL_BYTES: i64 = 4 << 10;
const SMALL_NETWORK_BYTES: i64 = 64 << 10;
/// No system call is over as soon.
const BUFFERED_NS: i64 = 200;
/// A call on a pipe that is over sooner has waited for nobody.
const LEAST_BLOCKED_NS: i64 = 20_000;
const RUN_GAP_NS: i64 = 1_000_000;
const LONGEST_RUN_NS: i64 = 10_000_000;
const CLASSES: usize = 16;
const MOST_FILES: usize = 20_000;

#[derive(Clone, Copy, PartialEq)]
enum Op {
    Read,
    Write,
    Open,
    Close,
    Sync,
    Seek,
    Meta,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    File,
    NetworkFile,
    Stream,
}

/// What lasts from one batch of rows to the next.
#[derive(Default)]
struct Memory {
    files: HashSet<u64>,
    /// Only those that the job made itself can be told from files.
    fifos: HashSet<String>,
    /// The last signal, so that a flood of them can be thinned.
    signalled: (ActorId, u64, i64),
}

impl Loader<'_> {
    pub(super) fn io(&mut self) -> Result<()> {
        let span: &[&str] = &["start_ns", "dur_ns", "finished", "count"];
        let details: &[&str] = &["layer", "name", "op", "path", "bytes", "errno"];
        let mut memory = Memory::default();
        self.read(Table::Io, &[ORIGIN, SITE, span, details], |loader, rows| {
            loader.add_io(rows, &mut memory)
        })?;
        self.timeline.hosts[0].files = memory.files.len() as i64;
        Ok(())
    }

    fn place_of(&self, path: &str, memory: &Memory) -> Place {
        let is_under = |mount: &String| path.strip_prefix(mount).is_some_and(|rest| rest.starts_with('/'));
        match () {
            _ if ["pipe:", "socket:", "anon_inode:", "/dev/tty", "/dev/pts/"]
                .iter()
                .any(|kind| path.starts_with(kind)) =>
            {
                Place::Stream
            }
            _ if memory.fifos.contains(path) => Place::Stream,
            _ if self.timeline.hosts[0].network_mounts.iter().any(is_under) => Place::NetworkFile,
            _ => Place::File,
        }
    }

    fn add_io(&mut self, rows: &Rows, memory: &mut Memory) {
        let mut batch = Batch::new(rows);
        let [counts, sizes, errors] = ["count", "bytes", "errno"].map(|name| rows.integers(name));
        let (paths, finished) = (rows.texts("path"), rows.booleans("finished"));
        let (mut layers, mut ops) = (Meanings::of(rows, "layer"), Meanings::of(rows, "op"));
        let (mut names, mut places) = (Meanings::of(rows, "name"), Meanings::of(rows, "path"));
        let (mut counted, mut keys) = (Meanings::of(rows, "path"), Meanings::of(rows, "path"));
        let makes_fifo = |name: &str| matches!(name, "mkfifo" | "mkfifoat");
        if rows.texts("name").entries().any(makes_fifo) {
            let fifos = rows.indices().filter(|&row| rows.texts("name").get(row).is_some_and(makes_fifo));
            memory.fifos.extend(fifos.filter_map(|row| paths.get(row)).map(String::from));
        }
        let mut open_runs = HashMap::default();
        // A loop's calls take turns, so each class remembers its last.
        let mut last_runs = [(None, 0); CLASSES];
        for row in rows.indices() {
            let Some((start, end)) = batch.span(row) else { continue };
            let (actor, count) = (batch.thread(self, row), counts.get(row).unwrap_or(1).max(1));
            self.saw(actor, start, end, cost::CALL.saturating_mul(count));
            let [is_mpi, is_stdio] =
                layers.get(row, |layer| [layer == Some("mpiio"), layer == Some("stdio")]);
            if is_mpi || finished(row) && !self.timeline.windows.touches(start, end) {
                continue;
            }
            let op = ops.get(row, op_of);
            let place = places.get(row, |path| self.place_of(path.unwrap_or_default(), memory));
            if place == Place::Stream && matches!(op, Op::Read | Op::Write | Op::Sync | Op::Close) {
                let (id, is_of_host) = keys.get(row, |path| {
                    let path = path.unwrap_or_default();
                    (
                        text_id(path),
                        keys::is_shared_on_host(path).then(|| keys::host(rows.texts("host").get(row))),
                    )
                });
                let key = mix(id, is_of_host.or(batch.processes.get(row)).unwrap_or(0));
                if op != Op::Read && paths.get(row).is_some_and(|path| path.starts_with("socket:")) {
                    self.timeline.sockets.insert(key);
                }
                let flow = if op == Op::Read { Flow::Read } else { Flow::Written };
                self.signal(
                    Signal { key: keys::flowing(key, flow), at: start, actor, is_held: false },
                    memory,
                );
                if op != Op::Close && ((end - start >= LEAST_BLOCKED_NS && count == 1) || !finished(row)) {
                    let wait = Wait {
                        actor,
                        start,
                        end,
                        need: if op == Op::Read { Need::Data } else { Need::Room },
                        key,
                        site: batch.site(self, row),
                        call: self.text(rows.texts("name").get(row)),
                        object: self.text(paths.get(row)),
                        peer: -1,
                        bytes: 0,
                        is_finished: finished(row),
                        is_folded: false,
                    };
                    self.timeline.waits.push(wait);
                    continue;
                }
            }

            let bytes = sizes.get(row).unwrap_or(0).max(0);
            let small = if place == Place::NetworkFile { SMALL_NETWORK_BYTES } else { SMALL_BYTES };
            let is_small = bytes < small.saturating_mul(count);
            let is_buffered = is_stdio && end - start < BUFFERED_NS.saturating_mul(count);
            let class = match op {
                Op::Read if is_buffered => IoClass::BufferedRead,
                Op::Write | Op::Sync if is_buffered => IoClass::BufferedWrite,
                Op::Read if is_small => IoClass::SmallRead,
                Op::Read => IoClass::Read,
                Op::Write if is_small => IoClass::SmallWrite,
                Op::Write => IoClass::Write,
                // A flush is the write of what was buffered.
                Op::Sync if is_stdio => IoClass::SmallWrite,
                Op::Sync => IoClass::Sync,
                Op::Seek => IoClass::Seek,
                _ if place == Place::Stream => IoClass::Seek,
                _ if errors.get(row).is_some_and(|errno| errno != 0) => IoClass::FailedLookup,
                Op::Open => IoClass::Open,
                _ if names.get(row, |name| name.is_some_and(|name| name.starts_with("rename"))) => {
                    IoClass::Rename
                }
                Op::Close | Op::Meta => IoClass::Metadata,
            };
            if matches!(class, IoClass::Open | IoClass::Metadata) && memory.files.len() < MOST_FILES {
                counted.get(row, |path| memory.files.insert(text_id(path.unwrap_or_default())));
            }

            // In one number, since comparing a tuple took a third of this loop's time.
            let [function, file, line] = batch.site_key(row).map(|part| u128::from(part as u32));
            let kind = u128::from(actor) << 96
                | function << 64
                | line << 32
                | (file << 4) as u32 as u128
                | class as u128;
            let last_run = &mut last_runs[class as usize % CLASSES];
            if last_run.0 != Some(kind) {
                *last_run = (Some(kind), open_runs.get(&kind).copied().unwrap_or(usize::MAX));
            }
            let follows = |run: &&mut IoRun| {
                (run.start..run.end.saturating_add(RUN_GAP_NS)).contains(&start)
                    && start - run.start < LONGEST_RUN_NS
            };
            if let Some(run) = self.timeline.io.get_mut(last_run.1).filter(follows) {
                run.end = run.end.max(end);
                run.busy_ns = run.busy_ns.saturating_add(end - start);
                (run.calls, run.bytes) = (run.calls.saturating_add(count), run.bytes.saturating_add(bytes));
            } else {
                let (site, path) = (batch.site(self, row), self.text(paths.get(row)));
                last_run.1 = self.timeline.io.len();
                open_runs.insert(kind, last_run.1);
                let run =
                    IoRun { actor, start, end, busy_ns: end - start, calls: count, bytes, class, site, path };
                self.timeline.io.push(run);
            }
        }
    }

    fn signal(&mut self, signal: Signal, memory: &mut Memory) {
        let (actor, key, at) = memory.signalled;
        if (actor, key) != (signal.actor, signal.key) || signal.at.abs_diff(at) >= LEAST_BLOCKED_NS as u64 / 2
        {
            memory.signalled = (signal.actor, signal.key, signal.at);
            self.timeline.signals.push(signal);
        }
    }
}

fn op_of(op: Option<&str>) -> Op {
    match op {
        Some("read") => Op::Read,
        Some("write") => Op::Write,
        Some("open") => Op::Open,
        Some("close") => Op::Close,
        Some("sync") => Op::Sync,
        Some("seek") => Op::Seek,
        _ => Op::Meta,
    }
}

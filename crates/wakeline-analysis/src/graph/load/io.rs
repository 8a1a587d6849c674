//! Folds the rows of `io` into runs. On a pipe or socket they are also waits and signals.

use super::io_shapes::{Op, Place, Shape, Shapes};
use super::{Batch, Loader, Meanings, ORIGIN, SITE, cost};
use crate::findings::MOST_FILES;
use crate::graph::keys::{self, Flow};
use crate::graph::timeline::{ActorId, IoClass, IoRun, Need, Signal, Wait};
use crate::ranks::is_channel;
use foldhash::{HashMap, HashSet};
use wakeline_trace::messages::{mix, text_id};
use wakeline_trace::read::Rows;
use wakeline_trace::{Result, Table};

/// A call on a pipe that is over sooner has waited for nobody.
const LEAST_BLOCKED_NS: i64 = 20_000;
const RUN_GAP_NS: i64 = 1_000_000;
const LONGEST_RUN_NS: i64 = 10_000_000;
const RECENT_SHAPES: usize = 256;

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
    pub(super) fn io(&mut self, see: &mut dyn FnMut(&Rows)) -> Result<()> {
        let span: &[&str] = &["start_ns", "dur_ns", "finished", "count"];
        let details: &[&str] = &["layer", "name", "op", "path", "bytes", "errno"];
        let mut memory = Memory::default();
        self.read(Table::Io, &[ORIGIN, SITE, span, details], |loader, rows| {
            see(rows);
            loader.add_io(rows, &mut memory)
        })?;
        self.timeline.hosts[0].files = memory.files.len() as i64;
        Ok(())
    }

    fn place_of(&self, path: &str, memory: &Memory) -> Place {
        let is_under = |mount: &String| path.strip_prefix(mount).is_some_and(|rest| rest.starts_with('/'));
        match () {
            _ if is_channel(path) || path.starts_with("/dev/tty") || path.starts_with("/dev/pts/") => {
                Place::Stream
            }
            _ if memory.fifos.contains(path) => Place::Stream,
            _ if self.timeline.hosts[0].network_mounts.iter().any(is_under) => Place::NetworkFile,
            _ => Place::File,
        }
    }

    fn add_io(&mut self, rows: &Rows, memory: &mut Memory) {
        let mut batch = Batch::new(rows);
        let (sizes, paths, finished) =
            (rows.integers("bytes"), rows.texts("path"), rows.booleans("finished"));
        let mut places = Meanings::of(rows, "path");
        let (mut counted, mut keys) = (Meanings::of(rows, "path"), Meanings::of(rows, "path"));
        let makes_fifo = |name: &str| matches!(name, "mkfifo" | "mkfifoat");
        if rows.texts("name").entries().any(makes_fifo) {
            let fifos = rows.indices().filter(|&row| rows.texts("name").get(row).is_some_and(makes_fifo));
            memory.fifos.extend(fifos.filter_map(|row| paths.get(row)).map(String::from));
        }
        let (shapes, mut recent) = (Shapes::new(rows), [None::<(u64, Shape)>; RECENT_SHAPES]);
        let mut open_runs = HashMap::default();
        for (row, hash) in rows.shapes(Shape::COLUMNS).into_iter().enumerate() {
            let Some((start, end)) = batch.span(row) else { continue };
            let shape = match &mut recent[(hash >> 32) as usize % RECENT_SHAPES] {
                Some((known, shape)) if *known == hash => shape,
                slot => &mut slot.insert((hash, shapes.of(row, batch.thread(self, row)))).1,
            };
            let Shape { actor, count, op, .. } = *shape;
            let each =
                if matches!(op, Op::Open | Op::Rename | Op::Meta) { cost::METADATA_CALL } else { cost::CALL };
            self.saw(actor, start, end, each.saturating_mul(count));
            if shape.is_mpi || !self.timeline.windows.touches(start, end) && finished(row) {
                continue;
            }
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
            let class = shape.class(place, bytes, end - start);
            if matches!(class, IoClass::Open | IoClass::Metadata) && memory.files.len() < MOST_FILES {
                counted.get(row, |path| memory.files.insert(text_id(path.unwrap_or_default())));
            }
            let follows = |run: &&mut IoRun| {
                run.class == class
                    && (run.start..run.end.saturating_add(RUN_GAP_NS)).contains(&start)
                    && start - run.start < LONGEST_RUN_NS
            };
            let kind = || (actor, batch.site_key(row), class);
            if self.timeline.io.get_mut(shape.last_run).filter(follows).is_none() {
                shape.last_run = open_runs.get(&kind()).copied().unwrap_or(usize::MAX);
            }
            if let Some(run) = self.timeline.io.get_mut(shape.last_run).filter(follows) {
                run.end = run.end.max(end);
                run.busy_ns = run.busy_ns.saturating_add(end - start);
                (run.calls, run.bytes) = (run.calls.saturating_add(count), run.bytes.saturating_add(bytes));
            } else {
                shape.last_run = self.timeline.io.len();
                open_runs.insert(kind(), shape.last_run);
                let (site, path) = (batch.site(self, row), self.text(paths.get(row)));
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

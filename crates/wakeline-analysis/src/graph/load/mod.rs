//! Reads one host's tables into a [`Timeline`].

mod calls;
mod io;
mod io_shapes;
mod others;
mod regions;

use super::join::{Numbering, Timelines};
use super::timeline::{Actor, ActorId, Host, SiteId, TextId, Timeline};
use super::windows::Windows;
use crate::findings::Party;
use crate::groups::{Site, owned};
use foldhash::HashMap;
use wakeline_trace::read::{Numbers, Rows, Texts};
use wakeline_trace::{Result, Table, Trace};

const ORIGIN: &[&str] = &["host", "process", "pid", "rank", "tid"];
const SITE: &[&str] = &["site", "site_file", "site_line"];

/// What recording adds to the program, in nanoseconds, as `bench/` measures it.
pub(super) mod cost {
    pub const CALL: i64 = 80;
    /// An I/O call that names a file, or asks about one.
    pub const METADATA_CALL: i64 = 150;
    pub const REGION: i64 = 50;
    pub const LAUNCH: i64 = 5_000;
    pub const PROGRAM: i64 = 400_000;
    /// Each context switch, which a wait is likely to be.
    pub const SWITCH: i64 = 2_000;
    /// Of each sample that is taken on a CPU.
    pub const SAMPLE: i64 = 30_000;
}

struct Image {
    program: TextId,
    parent: Option<i64>,
    has_succeeded: bool,
}

struct Loader<'a> {
    trace: &'a Trace,
    timeline: Timeline,
    most_rows: usize,
    sites: Numbering<Site>,
    texts: Numbering<String>,
    images: HashMap<Option<i64>, Image>,
    /// By process, tid and device.
    actors: HashMap<[Option<i64>; 3], ActorId>,
}

impl Timelines {
    pub fn of_all(trace: &Trace, see_io: &mut dyn FnMut(&Rows)) -> Result<Self> {
        let hosts = trace.by_host();
        let windows = Windows::of(trace, hosts.len())?;
        hosts.iter().try_fold(Self(Vec::new()), |mut all, host| {
            all.0.extend(Self::of(host, windows, see_io)?.0);
            Ok(all)
        })
    }

    /// Of one of [`Trace::by_host`]. `see_io` is shown the rows of `io` but for their offsets, which spares a second scan.
    pub fn of(trace: &Trace, windows: Windows, see_io: &mut dyn FnMut(&Rows)) -> Result<Self> {
        let mut timeline = Timeline::new(windows);
        let host = |state: &wakeline_trace::manifest::HostState| Host {
            name: state.host.clone(),
            cpus: state.cpus,
            collector_cpu_ns: state.collector_cpu_ns.unwrap_or(0),
            network_mounts: state.network_mounts.clone(),
            ..Host::default()
        };
        timeline.hosts = trace.hosts().iter().map(host).collect();
        if timeline.hosts.is_empty() {
            timeline.hosts.push(Host::default());
        }
        let mut loader = Loader {
            trace,
            most_rows: windows.rows_a_host,
            sites: Numbering::of(&timeline.sites),
            texts: Numbering::of(&timeline.texts),
            images: HashMap::default(),
            actors: HashMap::default(),
            timeline,
        };
        loader.processes()?;
        loader.threads()?;
        loader.calls()?;
        loader.kernels()?;
        loader.io(see_io)?;
        loader.samples()?;
        loader.regions()?;
        loader.throttling()?;
        Ok(Self(vec![loader.timeline]))
    }
}

impl Loader<'_> {
    fn read(
        &mut self,
        table: Table,
        columns: &[&[&str]],
        mut add: impl FnMut(&mut Self, &Rows),
    ) -> Result<()> {
        for rows in self.trace.scan(table, &columns.concat()) {
            add(self, &rows?);
            if self.timeline.rows() > self.most_rows {
                let mut windows = self.timeline.windows;
                windows.halve();
                self.timeline.keep_only(windows);
                // Rows that no window can shed must not halve it to nothing.
                self.most_rows = self.most_rows.max(self.timeline.rows() / 8 * 9);
            }
        }
        Ok(())
    }

    fn text(&mut self, text: Option<&str>) -> TextId {
        text.map_or(0, |text| self.texts.number(&mut self.timeline.texts, text.into()))
    }

    fn actor(&mut self, rows: &Rows, row: usize, tid: Option<i64>, device: Option<i64>) -> ActorId {
        let [process, pid, rank] = ["process", "pid", "rank"].map(|name| rows.integers(name).get(row));
        let actors = &mut self.timeline.actors;
        let id = *self.actors.entry([process, tid, device]).or_insert_with(|| {
            let (host, image) =
                (owned(rows.texts("host"), row).unwrap_or_default(), self.images.get(&process));
            actors.push(Actor {
                party: Party { host, process, pid, rank, tid, device },
                program: image.map_or(0, |image| image.program),
                parent: image.and_then(|image| image.parent),
                start: i64::MAX,
                end: i64::MIN,
                has_succeeded: image.is_some_and(|image| image.has_succeeded),
                overhead_ns: 0,
            });
            actors.len() as ActorId - 1
        });
        // MPI tells a rank only once it has started.
        let party = &mut actors[id as usize].party;
        party.rank = party.rank.or(rank);
        id
    }

    /// Notes that an actor lived then, and what tracing cost it.
    #[inline]
    fn saw(&mut self, actor: ActorId, start: i64, end: i64, overhead_ns: i64) {
        let actor = &mut self.timeline.actors[actor as usize];
        (actor.start, actor.end) = (actor.start.min(start), actor.end.max(end));
        actor.overhead_ns = actor.overhead_ns.saturating_add(overhead_ns);
    }

    fn processes(&mut self) -> Result<()> {
        let columns = [&ORIGIN[..4], &["parent", "command", "start_ns", "end_ns", "exit_code"]];
        self.read(Table::Processes, &columns, |loader, rows| {
            for row in rows.indices() {
                let number = |name| rows.integers(name).get(row);
                let word = rows.texts("command").get(row).and_then(|command| command.split(' ').next());
                let program = loader.text(word.map(wakeline_trace::file_name));
                let image = Image {
                    program,
                    parent: number("parent"),
                    has_succeeded: number("exit_code") == Some(0),
                };
                loader.images.insert(number("process"), image);
                if let Some(start) = number("start_ns") {
                    let main = loader.actor(rows, row, number("pid"), None);
                    loader.saw(main, start, number("end_ns").unwrap_or(start), cost::PROGRAM);
                }
            }
        })
    }

    fn threads(&mut self) -> Result<()> {
        self.read(Table::Threads, &[ORIGIN, &["start_ns", "end_ns"]], |loader, rows| {
            let [tids, starts, ends] = ["tid", "start_ns", "end_ns"].map(|name| rows.integers(name));
            for (row, start) in rows.indices().filter_map(|row| Some((row, starts.get(row)?))) {
                let actor = loader.actor(rows, row, tids.get(row), None);
                loader.saw(actor, start, ends.get(row).unwrap_or(start), 0);
            }
        })
    }
}

/// The columns that most tables share, with what has been looked up in them so far.
struct Batch<'a> {
    rows: &'a Rows,
    processes: Numbers<'a, i64>,
    tids: Numbers<'a, i64>,
    starts: Numbers<'a, i64>,
    durations: Numbers<'a, i64>,
    functions: Texts<'a>,
    files: Texts<'a>,
    lines: Numbers<'a, i64>,
    last_thread: Option<([Option<i64>; 2], ActorId)>,
    sites: HashMap<[i64; 3], SiteId>,
}

impl<'a> Batch<'a> {
    fn new(rows: &'a Rows) -> Self {
        let [processes, tids, starts, durations, lines] =
            ["process", "tid", "start_ns", "dur_ns", "site_line"].map(|name| rows.integers(name));
        let (functions, files) = (rows.texts("site"), rows.texts("site_file"));
        let (last_thread, sites) = Default::default();
        Self { rows, processes, tids, starts, durations, functions, files, lines, last_thread, sites }
    }

    #[inline(always)]
    fn span(&self, row: usize) -> Option<(i64, i64)> {
        let start = self.starts.get(row)?;
        Some((start, start.saturating_add(self.durations.get(row)?.max(0))))
    }

    #[inline(always)]
    fn thread(&mut self, loader: &mut Loader, row: usize) -> ActorId {
        let thread = [self.processes.get(row), self.tids.get(row)];
        match self.last_thread {
            Some((known, actor)) if known == thread => actor,
            _ => self.last_thread.insert((thread, loader.actor(self.rows, row, thread[1], None))).1,
        }
    }

    #[inline(always)]
    fn site_key(&self, row: usize) -> [i64; 3] {
        [self.functions.key(row), self.files.key(row), self.lines.get(row).unwrap_or(-1)]
    }

    fn site(&mut self, loader: &mut Loader, row: usize) -> SiteId {
        let key = self.site_key(row);
        *self.sites.entry(key).or_insert_with(|| {
            let (function, file) = (owned(self.functions, row), owned(self.files, row));
            loader
                .sites
                .number(&mut loader.timeline.sites, Site { function, file, line: self.lines.get(row) })
        })
    }
}

/// What each distinct text of a column means, worked out once.
struct Meanings<'a, T> {
    texts: Texts<'a>,
    known: Vec<Option<T>>,
}

impl<'a, T: Copy> Meanings<'a, T> {
    fn of(rows: &'a Rows, column: &str) -> Self {
        Self { texts: rows.texts(column), known: Vec::new() }
    }

    #[inline(always)]
    fn get(&mut self, row: usize, meaning: impl FnOnce(Option<&'a str>) -> T) -> T {
        let place = (self.texts.key(row) + 1) as usize;
        if place >= self.known.len() {
            self.known.resize(place + 1, None);
        }
        *self.known[place].get_or_insert_with(|| meaning(self.texts.get(row)))
    }
}

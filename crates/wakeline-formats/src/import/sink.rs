//! Takes imported rows in any order, and writes them as a trace in bounded memory.

use super::{Error, Result};
use bytes::Bytes;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use wakeline_trace::manifest::{HostState, Manifest};
use wakeline_trace::schema::Row;
use wakeline_trace::tables::{
    CallRow, CounterRow, DiagnosticRow, Origin, ProcessRow, RegionRow, Site, Span, ThreadRow,
};
use wakeline_trace::write::{Batch, part_path, write_part};
use wakeline_trace::{Table, Text};

/// For a file that does not name its host.
pub const UNKNOWN_HOST: &str = "unknown";
const GROUP_ROWS: usize = 128 << 10;
const GROUP_TEXT_BYTES: usize = 16 << 20;
const PART_BYTES: usize = 32 << 20;
const MOST_THREADS: usize = 500_000;
const MOST_HOSTS: usize = 20_000;

/// A process of the imported job.
pub struct Image {
    pub origin: Origin,
    host: usize,
    place: usize,
}

/// What a file may tell of a process, at any point.
#[derive(Default)]
pub struct Facts {
    pub command: Text,
    pub parent_pid: Option<i64>,
    pub thread_names: HashMap<i64, Text>,
}

struct Process {
    image: Rc<Image>,
    facts: Facts,
    extent: Option<Range<i64>>,
    threads: BTreeMap<i64, Range<i64>>,
}

#[derive(Default)]
struct Host {
    name: String,
    batches: [Option<Box<Batch>>; Table::ALL.len()],
    groups: [Vec<Bytes>; Table::ALL.len()],
    parts: [u32; Table::ALL.len()],
}

pub struct Sink {
    folder: PathBuf,
    hosts: Vec<Host>,
    host_places: HashMap<String, usize>,
    processes: Vec<Process>,
    process_places: HashMap<(usize, Option<i64>, Option<i64>), usize>,
    threads: usize,
    thread_names: usize,
    texts: HashMap<Box<str>, Text>,
    notes: Vec<(&'static str, &'static str, Option<i64>, String)>,
    left_out: BTreeMap<&'static str, i64>,
    events: u64,
    held_rows: usize,
    held_text_bytes: usize,
    held_group_bytes: usize,
}

impl Sink {
    pub(super) fn new(folder: &Path) -> Self {
        let (hosts, host_places, processes, process_places, texts, notes) = Default::default();
        Self {
            folder: folder.into(),
            hosts,
            host_places,
            processes,
            process_places,
            threads: 0,
            thread_names: 0,
            texts,
            notes,
            left_out: BTreeMap::new(),
            events: 0,
            held_rows: 0,
            held_text_bytes: 0,
            held_group_bytes: 0,
        }
    }

    /// The same three give the same process. With no `pid` it stands for the host itself.
    pub fn image(&mut self, host: &str, pid: Option<i64>, rank: Option<i64>) -> Rc<Image> {
        let key = (self.host(host), pid, rank);
        match self.process_places.get(&key) {
            Some(&place) => self.processes[place].image.clone(),
            None => self.new_image(host, pid, rank),
        }
    }

    /// Another one, though its pid may have been seen before.
    pub fn new_image(&mut self, name: &str, pid: Option<i64>, rank: Option<i64>) -> Rc<Image> {
        let (host, place) = (self.host(name), self.processes.len());
        let origin = Origin { host: name.into(), process: pid.map(|_| place as i64 + 1), pid, rank };
        let image = Rc::new(Image { origin, host, place });
        let (facts, extent, threads) = Default::default();
        self.processes.push(Process { image: image.clone(), facts, extent, threads });
        self.process_places.insert((host, pid, rank), place);
        image
    }

    /// The same process, for the rows that follow its telling its rank.
    pub fn with_rank(&mut self, image: &Image, rank: Option<i64>) -> Rc<Image> {
        let ranked = Rc::new(Image { origin: Origin { rank, ..image.origin.clone() }, ..*image });
        self.processes[image.place].image = ranked.clone();
        ranked
    }

    fn host(&mut self, name: &str) -> usize {
        self.host_places.get(name).copied().unwrap_or_else(|| {
            self.host_places.insert(name.into(), self.hosts.len());
            self.hosts.push(Host { name: name.into(), ..Host::default() });
            self.hosts.len() - 1
        })
    }

    pub fn name_thread(&mut self, image: &Image, tid: i64, name: &str) {
        let name = name.chars().take(200).collect::<String>().into();
        self.thread_names += usize::from(self.facts(image).thread_names.insert(tid, name).is_none());
    }

    pub fn facts(&mut self, image: &Image) -> &mut Facts {
        &mut self.processes[image.place].facts
    }

    /// All text of a row must come from here, or be kept and reused: this is how its size is known.
    pub fn text(&mut self, text: &str) -> Text {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            self.held_text_bytes += text.len();
            self.texts.entry(text.into()).or_insert(text.into()).clone()
        })
    }

    /// Adds an event. Processes and threads last from their first event to their last.
    pub fn push<R: Row>(
        &mut self,
        image: &Image,
        tid: Option<i64>,
        during: Range<i64>,
        row: &R,
    ) -> Result<()> {
        self.saw(image, tid, during)?;
        self.events += 1;
        self.store(image.host, row)
    }

    /// A call of which no site, object or peer is known.
    pub fn call(
        &mut self,
        image: &Image,
        span: Span,
        [api, name, op]: [&str; 3],
        bytes: Option<i64>,
        correlation: Option<i64>,
    ) -> Result<()> {
        let [api, name, op] =
            &[api, name, op].map(|text| if text.is_empty() { Text::NULL } else { self.text(text) });
        let row = CallRow {
            origin: &image.origin,
            span,
            site: &Site::default(),
            api,
            name,
            op,
            object: &Text::NULL,
            peer: None,
            tag: None,
            sequence: None,
            bytes,
            correlation,
        };
        self.push(image, span.tid, during(span), &row)
    }

    pub fn region(
        &mut self,
        image: &Image,
        span: Span,
        [source, name]: [&str; 2],
        depth: Option<i64>,
        args: Option<&str>,
    ) -> Result<()> {
        let [source, name] = &[source, name].map(|text| self.text(text));
        let args = &args.map_or(Text::NULL, |args| self.text(args));
        self.push(
            image,
            span.tid,
            during(span),
            &RegionRow { origin: &image.origin, span, source, name, depth, args },
        )
    }

    /// Notes that a process, or one of its threads, was there at that time.
    pub fn saw(&mut self, image: &Image, tid: Option<i64>, during: Range<i64>) -> Result<()> {
        let widen =
            |known: &mut Range<i64>| *known = known.start.min(during.start)..known.end.max(during.end);
        let process = &mut self.processes[image.place];
        widen(process.extent.get_or_insert(during.clone()));
        if let Some(tid) = tid {
            widen(process.threads.entry(tid).or_insert_with(|| {
                self.threads += 1;
                during.clone()
            }));
        }
        self.check_size()
    }

    pub(super) fn check_size(&self) -> Result<()> {
        if self.threads.max(self.thread_names).max(self.processes.len()) <= MOST_THREADS
            && self.hosts.len() <= MOST_HOSTS
        {
            return Ok(());
        }
        let cause = format!("the files have more than {MOST_THREADS} threads or {MOST_HOSTS} hosts");
        Err(Error::new(Path::new("import"), None, cause, "import fewer files into each trace"))
    }

    /// A row of `diagnostics`. Its code must be in `docs/import.md`.
    pub fn diagnose(
        &mut self,
        severity: &'static str,
        code: &'static str,
        count: Option<i64>,
        message: String,
    ) {
        self.notes.push((severity, code, count, message));
    }

    /// Counts one more of `what`, which gets one row for all the files.
    pub fn leave_out(&mut self, what: &'static str) {
        *self.left_out.entry(what).or_default() += 1;
    }

    pub fn note_cut(&mut self, path: &Path) {
        let message = format!(
            "{} breaks off, as when its job was killed. Its whole events are imported; how many are missing is not known.",
            path.display()
        );
        self.diagnose("loss", "import_cut", None, message);
    }

    pub(super) fn events(&self) -> u64 {
        self.events
    }

    fn store<R: Row>(&mut self, host: usize, row: &R) -> Result<()> {
        self.hosts[host].batches[R::TABLE as usize]
            .get_or_insert_with(|| Batch::new(R::TABLE).into())
            .push(row);
        self.held_rows += 1;
        if self.held_rows >= GROUP_ROWS || self.held_text_bytes >= GROUP_TEXT_BYTES {
            self.encode_groups();
            if self.held_group_bytes >= PART_BYTES {
                self.write_parts(false)?;
            }
        }
        Ok(())
    }

    fn encode_groups(&mut self) {
        for host in &mut self.hosts {
            for (slot, groups) in host.batches.iter_mut().zip(&mut host.groups) {
                // One that is still in use keeps its memory.
                *slot = slot.take().filter(|batch| batch.rows() > 0);
                let group = slot.as_mut().map(|batch| batch.take_parquet());
                self.held_group_bytes += group.as_ref().map_or(0, Bytes::len);
                groups.extend(group);
            }
        }
        self.texts.clear();
        (self.held_rows, self.held_text_bytes) = (0, 0);
    }

    fn write_parts(&mut self, is_last: bool) -> Result<()> {
        for host in &mut self.hosts {
            for &table in Table::ALL {
                let (groups, parts) = (&mut host.groups[table as usize], &mut host.parts[table as usize]);
                if !groups.is_empty() || (is_last && *parts == 0) {
                    write_part(
                        &part_path(&self.folder, table, &host.name, *parts),
                        table,
                        groups.drain(..).map(Ok),
                    )?;
                    *parts += 1;
                }
            }
        }
        self.held_group_bytes = 0;
        Ok(())
    }

    /// Gives the severity and message of each diagnostic.
    pub(super) fn finish(mut self) -> Result<Vec<(&'static str, String)>> {
        for (what, count) in std::mem::take(&mut self.left_out) {
            let message = format!(
                "No table holds {what}: {count} left out. Perfetto shows them in the original files."
            );
            self.diagnose("info", "import_left_out", Some(count), message);
        }
        let processes = std::mem::take(&mut self.processes);
        let lives = || processes.iter().filter_map(|process| Some((process, process.extent.clone()?)));
        let by_pid: HashMap<_, _> = lives()
            .map(|(Process { image, .. }, _)| ((image.host, image.origin.pid), image.origin.process))
            .collect();
        for (Process { image, facts, threads, .. }, life) in
            lives().filter(|(one, _)| one.image.origin.pid.is_some())
        {
            let origin = &image.origin;
            let parent = by_pid.get(&(image.host, facts.parent_pid)).copied().flatten();
            let row = ProcessRow {
                origin,
                parent: parent.filter(|_| parent != origin.process),
                command: &facts.command,
                start_ns: life.start,
                end_ns: Some(life.end),
                exit_code: None,
                signal: None,
            };
            self.store(image.host, &row)?;
            for (&tid, life) in threads {
                let name = facts.thread_names.get(&tid).unwrap_or(&Text::NULL);
                self.store(
                    image.host,
                    &ThreadRow { origin, tid, name, start_ns: life.start, end_ns: Some(life.end) },
                )?;
            }
        }
        let first = lives().min_by_key(|(_, life)| life.start);
        let start_ns = first.as_ref().map_or(0, |(_, life)| life.start);
        let notes = std::mem::take(&mut self.notes);
        let origin = &Origin { host: self.hosts[0].name.as_str().into(), ..Origin::default() };
        for (severity, code, count, message) in &notes {
            let [severity, code, message] = &[*severity, code, message].map(Text::from);
            self.store(
                0,
                &DiagnosticRow { origin, time_ns: start_ns, severity, code, count: *count, message },
            )?;
        }
        self.encode_groups();
        self.write_parts(true)?;
        for host in &self.hosts {
            let parts =
                Table::ALL.iter().map(|&table| (table.name().into(), host.parts[table as usize] as usize));
            HostState::imported(host.name.clone(), parts.collect()).write(&self.folder)?;
        }
        let command = first.and_then(|(process, _)| process.facts.command.get());
        let command = command.into_iter().flat_map(str::split_whitespace).map(String::from).collect();
        Manifest { imported: true, ..Manifest::new(command, start_ns, Default::default()) }
            .write(&self.folder)?;
        Ok(notes.into_iter().map(|(severity, .., message)| (severity, message)).collect())
    }
}

pub fn during(span: Span) -> Range<i64> {
    span.start_ns..span.start_ns + span.dur_ns
}

/// A row with what all readings have.
pub fn reading<'a>(
    image: &'a Image,
    device: Option<i64>,
    time_ns: i64,
    value: Option<f64>,
    [name, kind, scope]: [&'a Text; 3],
) -> CounterRow<'a> {
    const NULL: &Text = &Text::NULL;
    CounterRow {
        origin: &image.origin,
        tid: None,
        device,
        time_ns,
        dur_ns: None,
        name,
        dimensions: NULL,
        value: value.filter(|value| value.is_finite()),
        unit: NULL,
        kind,
        scope,
        correlation: None,
        region: NULL,
        coverage: None,
    }
}

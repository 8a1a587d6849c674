//! DFTracer's events. Version 2 numbers its phases, 1 has letters, and before that names were not hashed.

mod calls;
mod files;
mod names;

pub use names::Names;

use super::event::{Event, object, quoted};
use super::frames::Fault;
use super::rows::{Place, Rows};
use super::{chrome, ours};
use crate::import::sink::{Image, UNKNOWN_HOST};
use crate::import::{Error, Result};
use files::Files;
use foldhash::HashMap;
use std::path::Path;
use std::rc::Rc;
use wakeline_trace::Text;

/// One thread may use a hash just before another has written its text.
const MOST_WAITING_BYTES: usize = 8 << 20;
/// The `type` of an MPI call.
const MPI_TYPE: i64 = 10;

type Outcome<T = ()> = std::result::Result<T, Fault>;

pub struct DfTracer<'a> {
    names: &'a mut Names,
    files: Files,
    layers: [Text; 3],
    is_recognised: bool,
    /// By the host's hash and the pid.
    images: HashMap<(u64, i64), Rc<Image>>,
    last_host: (u64, Rc<str>),
    /// By process.
    starts_ns: HashMap<Option<i64>, i64>,
    waiting: Vec<String>,
    waiting_bytes: usize,
    unnamed: i64,
    /// Its `start` events, less its `end` events.
    unended: i64,
}

impl<'a> DfTracer<'a> {
    pub fn new(names: &'a mut Names) -> Self {
        Self {
            names,
            files: Files::default(),
            layers: ["posix", "stdio", "mpiio"].map(Text::from),
            is_recognised: false,
            images: HashMap::default(),
            last_host: (0, UNKNOWN_HOST.into()),
            starts_ns: HashMap::default(),
            waiting: Vec::new(),
            waiting_bytes: 0,
            unnamed: 0,
            unended: 0,
        }
    }

    pub fn take(&mut self, event: &Event, json: &str, rows: &mut Rows) -> Outcome<bool> {
        self.is_recognised = self.is_recognised || is_dftracers(event, rows);
        match event.ph.bare() {
            _ if !self.is_recognised => return Ok(false),
            "4" | "M" => self.describe(event, rows)?,
            "2" | "C" if event.args.get("dft_cnt").is_none() => {
                chrome::counters(event, None, &self.place(event, rows)?, rows)?
            }
            "1" | "X" | "2" | "C" | "3" => {
                if !self.complete(event, true, rows)? {
                    self.waiting_bytes += json.len();
                    self.waiting.push(json.into());
                }
                if self.waiting_bytes > MOST_WAITING_BYTES {
                    self.stop_waiting(rows)?;
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// An event without arguments is of the host that was named last.
    fn image(&mut self, event: &Event, rows: &mut Rows) -> Outcome<&mut Rc<Image>> {
        let (hash, pid) = (event.args.get("hhash"), rows.id(event.pid)?);
        if let Some(host) =
            hash.or_else(|| event.args.get("hostname")).filter(|host| host.key() != self.last_host.0)
        {
            let name = if hash.is_some() { self.names.get(host.bare())? } else { None };
            self.last_host = (host.key(), name.unwrap_or_else(|| host.text().as_ref().into()));
        }
        let (id, host) = &self.last_host;
        Ok(self.images.entry((*id, pid)).or_insert_with(|| rows.sink.image(host, Some(pid), None)))
    }

    fn place(&mut self, event: &Event, rows: &mut Rows) -> Outcome<Place> {
        let (mut span, image) = (rows.span(event)?, self.image(event, rows)?.clone());
        if let Some(count) = event.dur.map_or_else(|| event.args.integer("dft_cnt"), |_| None) {
            let total = event.args.get("dur_sum").map(|sum| rows.time("dur_sum", sum, 0)).transpose()?;
            let each = event.args.get("dur").map(|each| rows.time("dur", each, 0)).transpose()?;
            // Its time is that of its interval, which may have begun before the process.
            span.start_ns =
                span.start_ns.max(*self.starts_ns.get(&image.origin.process).unwrap_or(&i64::MIN));
            span.count = count.max(1);
            span.dur_ns = total.or(each).unwrap_or(0).max(0);
        }
        Ok(Place { image, span })
    }

    fn describe(&mut self, event: &Event, rows: &mut Rows) -> Outcome {
        let Some((name, value)) = event.args.get("name").map(|name| name.text()).zip(event.args.get("value"))
        else {
            return Ok(());
        };
        match (event.name(), &*name) {
            ("FH" | "SH", _) => self.names.define(value.bare(), &name)?,
            ("HH", _) => {
                self.names.define(value.bare(), &name)?;
                self.last_host = (value.key(), name.as_ref().into());
            }
            ("CM", "time_metric") => {
                let units = [("NS", 1), ("US", 1_000), ("MS", 1_000_000), ("SEC", 1_000_000_000)];
                let unit = units.iter().find(|(unit, _)| value.bare().eq_ignore_ascii_case(unit));
                rows.unit_ns =
                    unit.ok_or_else(|| Fault::Cause("time_metric is none of NS, US, MS and SEC".into()))?.1;
            }
            ("CM", "exporter") => rows.is_ours = value.bare() == "wakeline",
            // DFTracer itself names a thread by its number.
            ("thread_name", _) if name.parse::<i64>().is_err() => {
                let (image, tid) = (self.image(event, rows)?.clone(), rows.id(event.tid)?);
                rows.sink.name_thread(&image, tid, &name);
            }
            ("PR", "rank") => {
                let image = self.image(event, rows)?;
                *image = rows.sink.with_rank(image, value.integer());
            }
            _ => {}
        }
        Ok(())
    }

    /// False if it must wait for a name.
    fn complete(&mut self, event: &Event, may_wait: bool, rows: &mut Rows) -> Outcome<bool> {
        let (place, name) = (self.place(event, rows)?, event.name());
        let layer = match event.category() {
            "dftracer" if matches!(name, "start" | "end") => {
                return self.begin_or_end(event, &place, rows).map(|()| true);
            }
            "POSIX" => match calls::process_op(name) {
                Some(op) => return Ok(rows.call(&place, ["os", name, op], None).map(|()| true)?),
                None => &self.layers[0],
            },
            "STDIO" => &self.layers[1],
            "MPIIO" => &self.layers[2],
            _ if is_mpi(event) && name.starts_with("MPI_File_") && event.args.get("api").is_none() => {
                &self.layers[2]
            }
            _ => return self.other(event, place, rows).map(|()| true),
        };
        self.files.take(event, layer, &place, self.names, may_wait, rows)
    }

    fn other(&mut self, event: &Event, place: Place, rows: &mut Rows) -> Outcome {
        match (ours::foreign_table(event, rows), event.name()) {
            (Some(table), _) => ours::row(event, table, place, rows).map(drop),
            (_, name) if is_mpi(event) => Ok(rows.call(&place, ["mpi", name, calls::mpi_op(name)], None)?),
            _ => self.region(event, &place, rows),
        }
    }

    fn begin_or_end(&mut self, event: &Event, place: &Place, rows: &mut Rows) -> Outcome {
        rows.sink.saw(&place.image, place.span.tid, place.during())?;
        self.starts_ns.entry(place.image.origin.process).or_insert(place.span.start_ns);
        self.unended += if event.name() == "start" { 1 } else { -1 };
        let [command, folder] =
            ["cmd_hash", "cwd"].map(|key| event.args.get(key).map(|hash| self.names.get(hash.bare())));
        let facts = rows.sink.facts(&place.image);
        facts.parent_pid = event.args.integer("ppid").or(facts.parent_pid);
        if let Some(command) = command.transpose()?.flatten() {
            facts.command = command.replace(';', " ").trim_end().into();
        }
        self.files.folders.extend(
            folder.transpose()?.flatten().map(|folder| (place.image.origin.process, (*folder).into())),
        );
        Ok(())
    }

    fn region(&mut self, event: &Event, place: &Place, rows: &mut Rows) -> Outcome {
        let file = event.args.get("fhash").map(|hash| self.names.get(hash.bare())).transpose()?.flatten();
        let (category, file) = (quoted(event.category()), file.map(|file| quoted(&file)));
        // A program's own argument may have the name of one of DFTracer's.
        let has = |key| event.args.get(key).is_some();
        let level_is_depth = has("p_idx") || (rows.is_ours && !has("own_level"));
        let own = event.args.pairs().filter_map(|(key, value)| match key {
            "hhash" | "p_idx" => None,
            "hostname" if !has("hhash") => None,
            "level" if level_is_depth => None,
            "finished" | "own_level" if rows.is_ours => None,
            "cat" => Some(("args.cat", value)),
            _ => Some((key, value)),
        });
        let own = own
            .map(|pair| file.as_deref().filter(|_| pair.0 == "fhash").map_or(pair, |file| ("fname", file)));
        let args = object([("cat", &*category)].into_iter().chain(own));
        let depth = event.args.integer("level").filter(|_| level_is_depth).map(|level| (level - 1).max(0));
        Ok(rows.region(place, ["dftracer", event.name()], depth, args.as_deref())?)
    }

    fn stop_waiting(&mut self, rows: &mut Rows) -> Outcome {
        self.waiting_bytes = 0;
        for json in std::mem::take(&mut self.waiting) {
            let event = serde_json::from_str(&json).expect("it was read before");
            if !self.complete(&event, true, rows)? {
                self.unnamed += 1;
                self.complete(&event, false, rows)?;
            }
        }
        Ok(())
    }

    /// Whether a process began and did not end.
    pub fn finish(mut self, path: &Path, rows: &mut Rows) -> Result<bool> {
        self.stop_waiting(rows).map_err(|fault| match fault {
            Fault::Cause(cause) => Error::new(path, None, cause, "import the file as DFTracer wrote it"),
            Fault::Other(error) => error,
        })?;
        if self.unnamed > 0 {
            let message = format!(
                "{}: {} calls are on files whose names are in no file given. Import all the files of the job together.",
                path.display(),
                self.unnamed
            );
            rows.sink.diagnose("warning", "import_unnamed", Some(self.unnamed), message);
        }
        Ok(self.unended > 0)
    }
}

/// DFTracer writes no document, so in one only its own records show that it was the source.
fn is_dftracers(event: &Event, rows: &Rows) -> bool {
    let is_before_hashes = || {
        matches!(event.category(), "POSIX" | "STDIO")
            || (event.ph.bare() == "X" && event.id.is_some() && event.args.get("hostname").is_some())
    };
    event.category() == "dftracer"
        || event.ph.integer().is_some()
        || event.args.get("hhash").is_some()
        || (event.category() == "POSIX" && event.args.get("fname").is_some())
        || (!rows.header.is_document && is_before_hashes())
}

/// A program may give its own region such a name.
fn is_mpi(event: &Event) -> bool {
    event.name().starts_with("MPI_") && event.writer.is_none_or(|writer| writer.integer() == Some(MPI_TYPE))
}

//! DFTracer's events, one a line. `ph` is a letter, as before DFTracer 2.2: its analyzer takes no
//! file's name from the newer dialect's numbers.

use super::json::Json;
use crate::images::{Image, Images};
use crate::output::{Output, is_gzip};
use crate::spans::{self, Further, Grouping, Origin, Span};
use crate::{Result, Window};
use foldhash::HashSet;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use wakeline_trace::messages::{mix, text_id};
use wakeline_trace::read::Value;
use wakeline_trace::sql::Database;
use wakeline_trace::{Table, Trace};

/// A record's `cat` and `type`.
type Category<'a> = (&'a str, u8);
const TRACER: Category = ("dftracer", 1);
const PAPI: Category = ("papi", 11);

/// The only functions that the analyzer counts as reads and writes.
const TRANSFERS: [&str; 14] = [
    "read",
    "pread",
    "pread64",
    "readv",
    "preadv",
    "preadv64",
    "fread",
    "write",
    "pwrite",
    "pwrite64",
    "writev",
    "pwritev",
    "pwritev64",
    "fwrite",
];
/// Past this, paths are defined again when they are next used.
const MOST_DEFINED: usize = 1 << 20;

/// What DFTracer makes a file's name from.
pub struct PfwProcess<'a> {
    /// 16 hex digits, which no other image of the job has.
    pub hash: &'a str,
    /// It goes on with its parent's program, after a `fork`.
    pub is_fork: bool,
}

/// Writes all processes into one file. Gives the number of events.
pub fn export_pfw(trace: &Trace, window: Window, path: &Path, replace: bool) -> Result<u64> {
    let mut output = Output::create(path, replace, is_gzip(path))?;
    let events = write_images(trace, window, &mut output)?;
    output.finish()?;
    Ok(events)
}

/// Writes a file for each program image that has events, as DFTracer does. A file is compressed if
/// the path that `name` gives ends in `.gz`. Gives the paths.
pub fn export_pfw_by_process(
    trace: &Trace,
    window: Window,
    replace: bool,
    name: impl FnMut(&PfwProcess) -> PathBuf,
) -> Result<Vec<PathBuf>> {
    let mut files = Files { name, replace, paths: Vec::new(), current: None };
    write_images(trace, window, &mut files)?;
    files.current.map_or(Ok(()), Output::finish)?;
    Ok(files.paths)
}

trait Destination {
    fn next_image(&mut self, process: &PfwProcess) -> Result<()>;
    fn line(&mut self, line: &[u8]) -> Result<()>;
}

impl Destination for Output {
    fn next_image(&mut self, _: &PfwProcess) -> Result<()> {
        Ok(())
    }

    fn line(&mut self, line: &[u8]) -> Result<()> {
        self.write(line)
    }
}

struct Files<Name> {
    name: Name,
    replace: bool,
    paths: Vec<PathBuf>,
    current: Option<Output>,
}

impl<Name: FnMut(&PfwProcess) -> PathBuf> Destination for Files<Name> {
    fn next_image(&mut self, process: &PfwProcess) -> Result<()> {
        self.current.take().map_or(Ok(()), Output::finish)?;
        let path = (self.name)(process);
        self.current = Some(Output::create(&path, self.replace, is_gzip(&path))?);
        self.paths.push(path);
        Ok(())
    }

    fn line(&mut self, line: &[u8]) -> Result<()> {
        self.current.as_mut().expect("an image begins before its lines").write(line)
    }
}

fn write_images(trace: &Trace, window: Window, out: &mut dyn Destination) -> Result<u64> {
    let database = Database::new(trace)?;
    let mut images = Images::read(&database)?;
    // Telemetry is left out: only DFTracer's service has any.
    let readings = Further {
        keys: "time_ns + ifnull(dur_ns, 0), 0, 0, -1, 0".into(),
        columns: &["host", "pid", "process", "name", "value", "coverage < 1"],
        from: format!(
            "counters where scope = 'process' and kind = 'count' and name not like 'process.%' and {}",
            window.overlapping("time_ns", "time_ns + ifnull(dur_ns, 0)")
        ),
    };
    let mut writer = Writer { out, json: Json::default(), image: Current::default() };
    let (mut current, mut events) = (None, 0);
    database.prepare(&spans::query(&database, window, Grouping::Image, &[readings]))?.for_each_row(
        |row| {
            let &[time, _, _, _, _, host, pid, process, name, value, is_scaled, ..] = row else {
                unreachable!("the query has these columns")
            };
            let (number, time_ns) =
                (images.number(Origin::new(host, pid, process)), time.integer().unwrap_or(0));
            if current != Some(number) {
                current.replace(number).map_or(Ok(()), |_| writer.end_image())?;
                let image = &images.all[number];
                writer.begin_image(image, images.parent(image), time_ns)?;
            }
            events += 1;
            match Span::of(row) {
                Some(span) => writer.span(&span),
                None => writer.reading(time_ns, name, value, is_scaled),
            }
        },
    )?;
    current.map_or(Ok(()), |_| writer.end_image())?;
    Ok(events)
}

struct Writer<'a> {
    out: &'a mut dyn Destination,
    json: Json,
    image: Current,
}

#[derive(Default)]
struct Current {
    pid: i64,
    host_hash: String,
    end_ns: Option<i64>,
    last_id: u64,
    defined_paths: HashSet<u64>,
    totals: BTreeMap<String, f64>,
}

fn hex(hash: u64) -> String {
    format!("{hash:016x}")
}

impl Writer<'_> {
    fn begin_image(&mut self, image: &Image, parent: Option<&Image>, first_ns: i64) -> Result<()> {
        let (host, pid) = (image.host.as_deref().unwrap_or("(unknown)"), image.pid.unwrap_or(0));
        let forker = parent.filter(|parent| parent.pid != image.pid);
        self.out.next_image(&PfwProcess {
            hash: &hex([pid, image.process.unwrap_or(0)].into_iter().fold(text_id(host), mix)),
            is_fork: forker.is_some_and(|parent| parent.command == image.command),
        })?;
        let host_hash = hex(text_id(host));
        self.image =
            Current { pid, host_hash: host_hash.clone(), end_ns: image.end_ns, ..Current::default() };
        self.metadata("HH", pid, host, &host_hash)?;
        self.metadata("CM", pid, "time_metric", "US")?;
        self.metadata("CM", pid, "exporter", "wakeline")?;
        for (&tid, name) in &image.threads {
            self.metadata("thread_name", tid, name, "thread_name")?;
        }
        if let Some(rank) = image.rank {
            self.metadata("PR", pid, "rank", &rank.to_string())?;
        }
        let command = image.command.as_deref().map(|command| (command, hex(text_id(command))));
        if let Some((command, hash)) = &command {
            self.metadata("SH", pid, command, hash)?;
        }
        let start_ns = image.start_ns.unwrap_or(first_ns);
        self.complete("start", TRACER, pid, start_ns, start_ns)
            .known("ppid", forker.and_then(|parent| parent.pid))
            .known("cmd_hash", command.map(|(_, hash)| hash));
        self.end_line()
    }

    /// As in DFTracer, a process that has not ended has no such record.
    fn end_image(&mut self) -> Result<()> {
        let Current { pid, end_ns: Some(end_ns), last_id, .. } = self.image else { return Ok(()) };
        self.complete("end", TRACER, pid, end_ns, end_ns).field("num_events", last_id);
        self.end_line()
    }

    fn span(&mut self, span: &Span) -> Result<()> {
        match span.table {
            Table::Io => self.io(span)?,
            Table::Regions => self.region(span),
            _ => {
                let category =
                    if span.table == Table::Gpu { "GPU".into() } else { span.category().to_uppercase() };
                let kind = match &*category {
                    "HIP" | "HSA" => 4,
                    "MPI" => 10,
                    "CUDA" | "NCCL" | "GPU" => 14,
                    _ => 2,
                };
                let json = self.begin_span(span, span.label(), (&category, kind));
                for (name, value) in span.details().filter(|(name, _)| !name.starts_with("site")) {
                    json.column(name, value);
                }
            }
        }
        self.json.known("finished", (!span.finished).then_some(false));
        self.end_line()
    }

    fn io(&mut self, span: &Span) -> Result<()> {
        let file_hash = span.text("path").map(|path| self.define_path(path)).transpose()?;
        let (layer, op) = (span.text("layer").unwrap_or("posix"), span.text("op").unwrap_or_default());
        let name = match (layer, op) {
            _ if TRANSFERS.contains(&span.label()) => span.label(),
            ("posix", "read" | "write") => op,
            ("stdio", "read") => "fread",
            ("stdio", "write") => "fwrite",
            _ => span.label(),
        };
        let json =
            self.begin_span(span, name, (&layer.to_uppercase(), if layer == "mpiio" { 10 } else { 3 }));
        let [bytes, offset, errno] = ["bytes", "file_offset", "errno"].map(|column| span.integer(column));
        // MPI's functions return no size.
        let key = if layer == "mpiio" { "ret_len" } else { "ret" };
        if span.count != 1 {
            json.known(&format!("{key}_sum"), bytes);
        } else if layer == "posix" && errno.unwrap_or(0) != 0 && bytes.unwrap_or(0) == 0 {
            json.field(key, -1);
        } else {
            json.known(key, bytes.or(offset.filter(|_| (layer, op) == ("posix", "seek"))))
                .known("count", bytes);
        }
        // `ret` counts items of this size.
        json.known("size", (layer == "stdio" && bytes.is_some()).then_some(1))
            .known("offset", offset)
            .known("errno", errno)
            .known("function", span.name.filter(|&real| real != name))
            .known("fhash", file_hash);
        Ok(())
    }

    /// A region's arguments lie beside the record's own, where the analyzer looks for `epoch` and `step`.
    fn region(&mut self, span: &Span) {
        let parsed = span.text("args").and_then(|text| serde_json::from_str(text).ok());
        let mut arguments: BTreeMap<String, &RawValue> = parsed.unwrap_or_default();
        arguments.retain(|name, _| !["hhash", "fhash", "dft_cnt", "dur_sum", "finished"].contains(&&**name));
        // DFTracer's own annotations keep the category that the program gave them.
        let own = (span.category() == "dftracer").then(|| arguments.remove("cat")).flatten();
        let own: Option<String> = own.and_then(|json| serde_json::from_str(json.get()).ok());
        let has_own_level = arguments.contains_key("level");
        let level = span.integer("depth").filter(|_| !has_own_level);
        let json = self.begin_span(span, span.label(), (own.as_deref().unwrap_or(span.category()), 2));
        json.known("level", level.map(|depth| depth.saturating_add(1)))
            .known("own_level", has_own_level.then_some(true));
        for (name, value) in arguments {
            json.json(&name, value);
        }
    }

    fn reading(&mut self, time_ns: i64, name: Value, value: Value, is_scaled: Value) -> Result<()> {
        let (Some(name), Some(increase)) = (name.text(), value.double()) else { return Ok(()) };
        let total = self.image.totals.entry(name.into()).or_default();
        *total += increase;
        let total = total.round() as i64;
        self.begin("C", name, PAPI, self.image.pid).field("ts", time_ns / 1000);
        self.arguments()
            .field(name, total)
            .field(&format!("{name}_delta"), increase.round() as i64)
            .field("multiplex", is_scaled.integer().unwrap_or(0));
        self.end_line()
    }

    fn define_path(&mut self, path: &str) -> Result<String> {
        if self.image.defined_paths.len() >= MOST_DEFINED {
            self.image.defined_paths.clear();
        }
        let hash = text_id(path);
        if self.image.defined_paths.insert(hash) {
            self.metadata("FH", self.image.pid, path, &hex(hash))?;
        }
        Ok(hex(hash))
    }

    fn metadata(&mut self, record: &str, tid: i64, name: &str, value: &str) -> Result<()> {
        self.begin("M", record, TRACER, tid);
        self.arguments().field("name", name).field("value", value);
        self.end_line()
    }

    /// A folded row becomes an aggregated record.
    fn begin_span(&mut self, span: &Span, name: &str, category: Category) -> &mut Json {
        let tid = span.tid.unwrap_or(self.image.pid);
        if span.count == 1 {
            return self.complete(name, category, tid, span.start_ns, span.end_ns());
        }
        self.begin("C", name, category, tid).field("ts", span.start_ns / 1000);
        self.arguments()
            .field("dft_cnt", span.count)
            .field("dur_sum", span.end_ns() / 1000 - span.start_ns / 1000)
    }

    /// Both ends are cut to microseconds, so spans still nest, and sums of durations have no bias.
    fn complete(
        &mut self,
        name: &str,
        category: Category,
        tid: i64,
        start_ns: i64,
        end_ns: i64,
    ) -> &mut Json {
        self.image.last_id += 1;
        let (id, start) = (self.image.last_id, start_ns / 1000);
        self.begin("X", name, category, tid)
            .field("id", id)
            .field("ts", start)
            .field("dur", end_ns / 1000 - start);
        self.arguments()
    }

    fn begin(&mut self, phase: &str, name: &str, (category, kind): Category, tid: i64) -> &mut Json {
        let json = self.json.begin("").field("name", name).field("cat", category).field("type", kind);
        json.field("pid", self.image.pid).field("tid", tid).field("ph", phase)
    }

    fn arguments(&mut self) -> &mut Json {
        self.json.open("args").field("hhash", &self.image.host_hash)
    }

    fn end_line(&mut self) -> Result<()> {
        self.out.line(self.json.raw("}}\n").bytes())
    }
}

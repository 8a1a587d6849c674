//! The JSON of torch.profiler, as HolisticTraceAnalysis (HTA) reads it: one file for each rank.

use super::file::{self, EventFile, Lane};
use super::json::Json;
use crate::gpu_names::{COPIES, KERNEL_ARGUMENTS};
use crate::images::Images;
use crate::lanes::Track;
use crate::output::{Output, is_gzip, write_folder};
use crate::spans::{self, Grouping, Origin, Span};
use crate::{Result, Window};
use foldhash::{HashMap, HashSet};
use serde_json::value::RawValue;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use wakeline_trace::sql::Database;
use wakeline_trace::{Table, Trace};

/// `path` becomes a folder if there are several ranks, or if it is or names one. Gives the number of spans.
pub fn export_kineto(trace: &Trace, window: Window, path: &Path, replace: bool) -> Result<u64> {
    let database = &Database::new(trace)?;
    let (mut job, gzip) = (Job::read(database, window)?, is_gzip(path));
    if job.ranks.len() <= 1 && !path.is_dir() && !path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return job.write(database, |_| Output::create(path, replace, gzip));
    }
    write_folder(path, replace, is_file_of_rank, |folder| {
        let ending = if gzip { "json.gz" } else { "json" };
        job.write(database, |rank| Output::create(&folder.join(format!("rank-{rank}.{ending}")), false, gzip))
    })
}

fn is_file_of_rank(path: &Path) -> bool {
    let rank =
        || path.file_name()?.to_str()?.trim_end_matches(".gz").strip_prefix("rank-")?.strip_suffix(".json");
    path.is_file() && rank().is_some_and(|rank| rank.parse::<i64>().is_ok())
}

struct Job {
    window: Window,
    base_ns: i64,
    images: Images,
    ranks: BTreeSet<i64>,
    devices: BTreeSet<i32>,
    /// By image: the step in which the window begins.
    first_steps: HashMap<usize, Step>,
}

#[derive(Clone, Copy)]
struct Step {
    number: i64,
    tid: Option<i64>,
    start_ns: i64,
}

impl Job {
    fn read(database: &Database, window: Window) -> Result<Self> {
        let mut images = Images::read(database)?;
        let mut ranks: BTreeSet<_> = images.all.iter().filter_map(|image| image.rank).collect();
        let (mut devices, mut first_steps) = (BTreeSet::new(), HashMap::default());
        database.for_each_row("select distinct rank, device from gpu", |[rank, device]| -> Result<()> {
            ranks.extend(rank.integer());
            devices.extend(device.integer().and_then(|device| i32::try_from(device).ok()));
            Ok(())
        })?;
        let sql = format!(
            "select host, pid, process, count(*), tid, max(start_ns) from regions
            where source = 'wakeline' and name = 'step' and dur_ns = 0 and depth is null and start_ns < {}
            group by 1, 2, 3",
            window.from
        );
        database.for_each_row(&sql, |[host, pid, process, count, tid, start]| -> Result<()> {
            let [number, start_ns] = [count, start].map(|value| value.integer().unwrap_or(0));
            let step = Step { number, tid: tid.integer(), start_ns };
            first_steps.insert(images.number(Origin::new(host, pid, process)), step);
            Ok(())
        })?;
        let base_ns = file::base_ns(spans::earliest_ns(database)?);
        Ok(Self { window, base_ns, images, ranks, devices, first_steps })
    }

    fn write(&mut self, database: &Database, mut create: impl FnMut(i64) -> Result<Output>) -> Result<u64> {
        let only_rank = (self.ranks.len() <= 1).then(|| self.ranks.first().copied().unwrap_or(0));
        let mut current = only_rank.map(|rank| RankFile::begin(self, create(rank)?, rank)).transpose()?;
        let mut events = 0;
        let grouping = if only_rank.is_some() { Grouping::Image } else { Grouping::Rank };
        spans::for_each(database, self.window, grouping, |span| {
            let Some(rank) = only_rank.or(span.rank) else { return Ok(()) };
            let number = self.images.number(span.origin);
            current.take_if(|file| file.rank != rank).map_or(Ok(()), |file| file.finish(self))?;
            let file = match &mut current {
                Some(file) => file,
                None => current.insert(RankFile::begin(self, create(rank)?, rank)?),
            };
            events += 1;
            file.span(self, number, span)
        })?;
        current.map_or(Ok(()), |file| file.finish(self))?;
        Ok(events)
    }
}

struct RankFile {
    file: EventFile,
    rank: i64,
    /// The image whose spans are coming, the end of its last so far, and its open step.
    image: Option<usize>,
    end_ns: i64,
    step: Option<Step>,
    /// HTA joins on the correlation alone, so each image's lie above those of the one before.
    correlation_offset: i64,
    next_correlation: i64,
    /// Devices, and their streams, that have been named.
    named: HashSet<(i64, Option<i64>)>,
}

impl RankFile {
    fn begin(job: &Job, output: Output, rank: i64) -> Result<Self> {
        let images = &job.images.all;
        let host = images.iter().find(|image| image.rank == Some(rank)).or(images.first());
        let world_size = job.ranks.last().map_or(1, |last| last.saturating_add(1));
        let mut file = EventFile::begin(output, job.base_ns, |json| {
            // HTA finds the rank by a pattern that needs the space.
            json.field("schemaVersion", 1).open("distributedInfo").raw(&format!("\"rank\": {rank}"));
            json.field("world_size", world_size).close();
            json.open("otherData").field("exporter", "wakeline").close();
            json.known("host_name", host.and_then(|image| image.host.as_ref()))
                .field("displayTimeUnit", "ms");
        })?;
        // A device's number stands where a process has its pid.
        job.devices.iter().for_each(|&device| file.ids.reserve(device));
        let (image, end_ns, step, correlation_offset, next_correlation, named) = Default::default();
        Ok(Self { file, rank, image, end_ns, step, correlation_offset, next_correlation, named })
    }

    fn finish(mut self, job: &Job) -> Result<()> {
        self.end_last_step(job)?;
        self.file.finish()
    }

    fn span(&mut self, job: &Job, number: usize, span: &Span) -> Result<()> {
        if self.image != Some(number) {
            self.end_last_step(job)?;
            (self.image, self.end_ns, self.step) = (Some(number), 0, job.first_steps.get(&number).copied());
            self.correlation_offset = self.next_correlation;
            self.file.pid(&job.images, number)?;
        }
        self.end_ns = self.end_ns.max(span.end_ns());
        if span.is_mark() && (span.category(), span.name) == ("wakeline", Some("step")) {
            let number = self.step.map_or(0, |step| step.number) + 1;
            self.end_step(job, span.start_ns)?;
            self.step = Some(Step { number, tid: span.tid, start_ns: span.start_ns });
            return Ok(());
        }
        let correlation = span.integer("correlation").map(|own| own.saturating_add(self.correlation_offset));
        self.next_correlation = self.next_correlation.max(correlation.unwrap_or(-1).saturating_add(1));

        let lane = if span.table == Table::Gpu {
            self.work(span, correlation)?
        } else {
            let lane = self.file.place(&job.images, number, span)?;
            let json = self.file.event("X", category_on_host(span), span.label(), lane, span.start_ns);
            json.microseconds("dur", span.dur_ns).open("args").known("correlation", correlation);
            file::columns(json, span, lane, |name| name != "correlation");
            json.close();
            lane
        };
        self.file.end_event()?;
        let Some(correlation) = span.launch().and(correlation) else { return Ok(()) };
        let phase = if span.table == Table::Gpu { "f" } else { "s" };
        let json = self.file.event(phase, "ac2g", "ac2g", lane, span.start_ns);
        json.field("id", correlation).known("bp", (span.table == Table::Gpu).then_some("e"));
        self.file.end_event()
    }

    /// Begins the event of a row of `gpu`. HTA takes one without a stream for the host's.
    fn work(&mut self, span: &Span, correlation: Option<i64>) -> Result<Lane> {
        let [device, stream] = ["device", "stream"].map(|column| span.integer(column).unwrap_or(0));
        let lane = Lane { pid: device, tid: stream };
        if self.named.insert((device, None)) {
            let (name, whole) = (format!("GPU {device}"), Lane { tid: 0, ..lane });
            self.file.metadata("process_name", whole, |json| _ = json.field("name", &name))?;
            self.file.metadata("process_labels", whole, |json| _ = json.field("labels", &name))?;
        }
        if self.named.insert((device, Some(stream))) {
            self.file
                .metadata("thread_name", lane, |json| _ = json.field("name", format!("stream {stream}")))?;
        }
        let known_copy = COPIES.iter().find(|(ours, _)| span.name == Some(ours));
        let (category, name) = match span.category() {
            "copy" => ("gpu_memcpy", known_copy.map_or("Memcpy (Unknown)", |(_, theirs)| theirs)),
            "fill" => ("gpu_memset", "Memset (Device)"),
            _ => ("kernel", span.label()),
        };
        let json = self.file.event("X", category, name, lane, span.start_ns).microseconds("dur", span.dur_ns);
        json.open("args").field("device", device).field("stream", stream).known("correlation", correlation);
        let bytes = span.integer("bytes");
        let bandwidth = bytes.filter(|_| span.dur_ns > 0).map(|bytes| bytes as f64 / span.dur_ns as f64);
        json.known("bytes", bytes).known("memory bandwidth (GB/s)", bandwidth);
        kernel_arguments(json, span);
        json.close();
        Ok(lane)
    }

    fn end_last_step(&mut self, job: &Job) -> Result<()> {
        self.end_step(job, self.end_ns.min(job.window.to))
    }

    fn end_step(&mut self, job: &Job, end_ns: i64) -> Result<()> {
        let (Some(image), Some(step)) = (self.image, self.step.take()) else { return Ok(()) };
        let lane = self.file.lane(&job.images, image, step.tid.map_or(Track::NoThread, Track::Thread), 0)?;
        let name = format!("ProfilerStep#{}", step.number);
        let json = self.file.event("X", "user_annotation", &name, lane, step.start_ns);
        json.microseconds("dur", end_ns.saturating_sub(step.start_ns).max(0)).open("args").close();
        self.file.end_event()
    }
}

/// Kineto has no category for I/O or for other calls, which keep their table's name.
fn category_on_host(span: &Span) -> &'static str {
    match (span.table, span.category()) {
        (Table::Regions, "torch") if !span.label().starts_with("ProfilerStep#") => "cpu_op",
        (Table::Regions, _) => "user_annotation",
        (Table::Calls, "cuda") if !span.label().starts_with("cuda") => "cuda_driver",
        (Table::Calls, "cuda" | "hip" | "hsa") => "cuda_runtime",
        (table, _) => table.name(),
    }
}

fn kernel_arguments(json: &mut Json, span: &Span) {
    let parsed = span.text("args").and_then(|text| serde_json::from_str(text).ok());
    let arguments: BTreeMap<&str, &RawValue> = parsed.unwrap_or_default();
    for (ours, theirs) in KERNEL_ARGUMENTS {
        if let Some(value) = arguments.get(ours) {
            json.json(theirs, value);
        }
    }
}

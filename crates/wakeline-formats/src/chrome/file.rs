//! A JSON file with `traceEvents`, and its processes and threads: what Chrome's and Kineto's share.

use super::json::Json;
use crate::Result;
use crate::ids::Ids;
use crate::images::Images;
use crate::lanes::{Nesting, Track};
use crate::output::Output;
use crate::spans::Span;
use foldhash::HashMap;

const SECOND_NS: i64 = 1_000_000_000;

/// What `ts` counts from. Readers hold it in a double, which could not hold nanoseconds since the epoch.
pub fn base_ns(earliest_ns: i64) -> i64 {
    earliest_ns - earliest_ns % SECOND_NS
}

/// An event's `pid` and `tid`.
#[derive(Clone, Copy)]
pub struct Lane {
    pub pid: i64,
    pub tid: i64,
}

pub struct EventFile {
    output: Output,
    json: Json,
    separator: &'static str,
    base_ns: i64,
    pub ids: Ids<usize>,
    /// Of the images that have been described.
    pids: HashMap<usize, i64>,
    nestings: HashMap<(usize, Track), Nesting>,
    tids: HashMap<(usize, Track, usize), i64>,
}

impl EventFile {
    /// `header` writes the fields that come before the events.
    pub fn begin(mut output: Output, base_ns: i64, header: impl FnOnce(&mut Json)) -> Result<Self> {
        let mut json = Json::default();
        header(json.begin(""));
        output.write(json.field("baseTimeNanoseconds", base_ns).key("traceEvents").raw("[").bytes())?;
        let (ids, pids, nestings, tids) = Default::default();
        Ok(Self { output, json, separator: "\n", base_ns, ids, pids, nestings, tids })
    }

    pub fn finish(mut self) -> Result<()> {
        self.output.write(b"\n]}\n")?;
        self.output.finish()
    }

    /// The image's `pid` in the file. It is described, with its threads, when it is first asked for.
    pub fn pid(&mut self, images: &Images, number: usize) -> Result<i64> {
        if let Some(&pid) = self.pids.get(&number) {
            return Ok(pid);
        }
        let image = &images.all[number];
        let pid = self.ids.of(number, image.pid.unwrap_or(0)).into();
        self.pids.insert(number, pid);
        self.metadata("process_name", Lane { pid, tid: 0 }, |json| {
            json.field("name", images.title(image))
                .known("host", image.host.as_ref())
                .known("pid", image.pid);
            json.known("rank", image.rank).known("command", image.command.as_ref());
        })?;
        if let Some(rank) = image.rank {
            self.metadata("process_sort_index", Lane { pid, tid: 0 }, |json| {
                _ = json.field("sort_index", rank)
            })?;
        }
        for (&real, name) in &image.threads {
            let tid = self.ids.of(number, real).into();
            self.metadata("thread_name", Lane { pid, tid }, |json| {
                json.field("name", name).known("tid", (tid != real).then_some(real));
            })?;
        }
        Ok(pid)
    }

    /// A lane in which the span nests. An image's spans must come by start, longest first.
    pub fn place(&mut self, images: &Images, number: usize, span: &Span) -> Result<Lane> {
        let (track, placing) = span.track();
        let lane =
            self.nestings.entry((number, track)).or_default().place(span.start_ns, span.end_ns(), placing);
        self.lane(images, number, track, lane)
    }

    pub fn lane(&mut self, images: &Images, number: usize, track: Track, lane: usize) -> Result<Lane> {
        let pid = self.pid(images, number)?;
        if let (Track::Thread(real), 0) = (track, lane) {
            return Ok(Lane { pid, tid: self.ids.of(number, real).into() });
        }
        if let Some(&tid) = self.tids.get(&(number, track, lane)) {
            return Ok(Lane { pid, tid });
        }
        let tid = self.ids.spare().into();
        self.tids.insert((number, track, lane), tid);
        self.metadata("thread_name", Lane { pid, tid }, |json| {
            json.field("name", track.lane_name(lane)).field("lane", lane);
        })?;
        Ok(Lane { pid, tid })
    }

    pub fn metadata(&mut self, name: &str, lane: Lane, arguments: impl FnOnce(&mut Json)) -> Result<()> {
        let json = self.json.begin(self.separator).field("ph", "M").field("name", name);
        arguments(json.field("pid", lane.pid).field("tid", lane.tid).open("args"));
        self.json.close();
        self.end_event()
    }

    /// Begins an event, which lasts until [`Self::end_event`].
    pub fn event(&mut self, phase: &str, category: &str, name: &str, lane: Lane, time_ns: i64) -> &mut Json {
        let json =
            self.json.begin(self.separator).field("ph", phase).field("cat", category).field("name", name);
        json.field("pid", lane.pid)
            .field("tid", lane.tid)
            .microseconds("ts", time_ns.saturating_sub(self.base_ns))
    }

    pub fn end_event(&mut self) -> Result<()> {
        self.separator = ",\n";
        self.output.write(self.json.close().bytes())
    }
}

/// The `args` that say what a row has beside its name and times.
pub fn columns(json: &mut Json, span: &Span, lane: Lane, is_wanted: impl Fn(&str) -> bool) {
    for (name, value) in span.details().filter(|(name, _)| is_wanted(name)) {
        json.column(name, value);
    }
    json.known("count", (span.count != 1).then_some(span.count))
        .known("finished", (!span.finished).then_some(false))
        .known("tid", (span.tid != Some(lane.tid)).then_some(span.tid));
}

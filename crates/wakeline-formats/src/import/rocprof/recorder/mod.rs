//! Makes rows of events, and works out what the files leave unsaid: the depth of a region, the thread and
//! region that launched some work, the memory in use, and the kernel of a sample.

mod memory;
mod samples;

use super::clocks::Clocks;
use super::event::{Event, Kernel, What};
use super::names;
use crate::gpu_names;
use crate::import::scratch::Scratch;
use crate::import::sink::{Image, reading};
use crate::import::{Result, Sink};
use foldhash::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;
use wakeline_trace::Text;
use wakeline_trace::tables::{CounterRow, GPU_MEMORY, GpuRow, Site, Span};

const SCHEMA: &str = "
    create table host_events(process, tid, start, end, correlation, source, name, bytes);
    create table launches(process, correlation, tid, region, bytes, primary key(process, correlation)) without rowid;
    create table kernels(process, dispatch, name, device, start, end, primary key(process, dispatch)) without rowid;
    create table memory(process, time, address, device, bytes, is_free);
    create table blocks(process, address, device, bytes, primary key(process, address)) without rowid;
    create table totals(process, device, bytes, primary key(process, device));
    create table samples(process, dispatch, instruction, place, stall, correlation, time);";
const MOST_DEPTH: usize = 1 << 16;

/// What was made up for lack of it in the files, so that one note covers all their folders.
#[derive(Default)]
pub struct Guesses {
    clocks: Clocks,
    untimed_kernels: i64,
    nominal_samples: i64,
}

impl Guesses {
    pub fn report(self, sink: &mut Sink) {
        self.clocks.report(sink);
        if let count @ 1.. = self.untimed_kernels {
            let message = format!(
                "{count} kernels have counters but no times, so their rows last 0 ns. Import the run's kernel_trace.csv with them."
            );
            sink.diagnose("warning", "import_untimed", Some(count), message);
        }
        if let count @ 1.. = self.nominal_samples {
            let message = format!(
                "{count} PC samples belong to no timed kernel, so each weighs 1 µs and may have the wrong device. Import the run's kernel_trace.csv with them."
            );
            sink.diagnose("warning", "import_untimed", Some(count), message);
        }
    }
}

/// Takes calls and regions, is told `end_host_events`, takes kernels, and then the rest.
pub struct Recorder<'a> {
    pub sink: &'a mut Sink,
    guesses: &'a mut Guesses,
    scratch: Rc<Scratch>,
    images: HashMap<Option<i64>, Rc<Image>>,
    hip_users: HashSet<Option<i64>>,
    /// Where an event with no time is put.
    first_ns: Option<i64>,
}

struct Work<'a> {
    kind: &'a str,
    name: &'a str,
    device: Option<i64>,
    stream: Option<i64>,
    bytes: Option<i64>,
    args: Option<String>,
}

type Number = Option<i64>;

fn span(tid: Number, during: &Range<i64>) -> Span {
    Span { tid, start_ns: during.start, dur_ns: during.end - during.start, finished: true, count: 1 }
}

impl<'a> Recorder<'a> {
    pub fn new(sink: &'a mut Sink, guesses: &'a mut Guesses) -> Result<Self> {
        let (images, hip_users) = Default::default();
        Ok(Self { sink, guesses, scratch: Scratch::new(SCHEMA)?.into(), images, hip_users, first_ns: None })
    }

    pub fn add(&mut self, image: &Rc<Image>, mut event: Event) -> Result<()> {
        let process = image.origin.process;
        self.images.entry(process).or_insert_with(|| image.clone());
        self.sink.check_size()?;
        // rocprofv3 writes 0 for none.
        event.tid = event.tid.filter(|&tid| tid != 0);
        event.correlation = event.correlation.filter(|&correlation| correlation != 0);
        if event.during.end > 0 {
            event.during = self.aligned(image, event.during);
            self.first_ns = self.first_ns.into_iter().chain([event.during.start]).min();
        }
        let Range { start, end } = event.during;
        match &event.what {
            What::Call { api, name, bytes } => self.call(image, &event, api, name, *bytes),
            What::Region { source, name, may_nest } if *may_nest && event.tid.is_some() && end > start => {
                let [source, name] = [self.scratch.number(source)?, self.scratch.number(name)?];
                let values = (process, event.tid, start, end, event.correlation, source, name);
                self.scratch
                    .change("insert into host_events values (?, ?, ?, ?, ?, ?, ?, null)", values)
                    .map(drop)
            }
            What::Region { source, name, .. } => {
                self.sink.region(image, span(event.tid, &event.during), [source, name], None, None)
            }
            What::Kernel(kernel) => {
                self.remember(image, kernel, &event.during)?;
                self.kernel(image, &event, kernel, event.during.clone())
            }
            &What::Copy { ref direction, from, to, stream, bytes } => {
                let name = gpu_names::copy_name(direction);
                let (name, device, args) = match (name, from, to) {
                    ("host to host", ..) => (name, None, None),
                    ("host to device", ..) => (name, to, None),
                    ("device to device", Some(from), Some(to)) if from != to => (
                        "peer to peer",
                        Some(from),
                        Some(format!("{{\"from_device\":{from},\"to_device\":{to}}}")),
                    ),
                    _ => (name, from.or(to), None),
                };
                let kind = if name == "fill" { "fill" } else { "copy" };
                self.work(image, &event, start..end, Work { kind, name, device, stream, bytes, args })
            }
            &What::Memory { ref operation, device, address, bytes } => {
                let is_free = operation.ends_with("free");
                if address.is_some() && !operation.starts_with("scratch") && (is_free || device.is_some()) {
                    let values = (process, end, address, device, bytes, is_free);
                    self.scratch.change("insert into memory values (?, ?, ?, ?, ?, ?)", values)?;
                }
                self.call(image, &event, "memory", operation, bytes.filter(|&bytes| bytes != 0))
            }
            What::Counter { name, value, kernel } => self.counter(image, &event, name, *value, kernel),
            What::Sample { dispatch, instruction, place, stall } => {
                let stall = stall.as_deref().map(|stall| self.scratch.number(stall)).transpose()?;
                let [instruction, place] = [self.scratch.number(instruction)?, self.scratch.number(place)?];
                let values = (process, dispatch, instruction, place, stall, event.correlation, start);
                self.scratch.change("insert into samples values (?, ?, ?, ?, ?, ?, ?)", values).map(drop)
            }
        }
    }

    /// `add` does this itself.
    pub fn aligned(&mut self, image: &Image, during: Range<i64>) -> Range<i64> {
        let shift = self.guesses.clocks.shift(&image.origin.host, during.start);
        during.start + shift..during.end + shift
    }

    fn text(&mut self, text: Option<&str>) -> Text {
        text.filter(|text| !text.is_empty()).map_or(Text::NULL, |text| self.sink.text(text))
    }

    fn call(&mut self, image: &Image, event: &Event, api: &str, name: &str, bytes: Number) -> Result<()> {
        let (origin, &Event { tid, correlation, ref during, .. }) = (&image.origin, event);
        if api == "hip" {
            self.hip_users.insert(origin.process);
        }
        // HIP's own calls to HSA would count each wait and launch twice.
        let is_inner = api == "hsa" && self.hip_users.contains(&origin.process);
        let op = if is_inner { "other" } else { gpu_names::op_of(api, name) };
        if op == "launch" && correlation.is_some() {
            let values = (origin.process, tid, during.start, correlation, bytes);
            self.scratch
                .change("insert into host_events values (?, ?, ?, null, ?, null, null, ?)", values)?;
        }
        self.sink.call(image, span(tid, during), [api, name, op], bytes, correlation)
    }

    /// Walks each thread's regions and launches in order of time.
    pub fn end_host_events(&mut self) -> Result<()> {
        let scratch = self.scratch.clone();
        let (mut thread, mut open) = (None, Vec::<(i64, Number)>::new());
        // A launch has no end, so it comes after the regions that start with it.
        scratch.each(
            "select * from host_events order by process, tid, start, end desc, correlation",
            |(process, tid, start, end, correlation, source, name, bytes): (
                Number,
                Number,
                i64,
                Number,
                Number,
                Number,
                Number,
                Number,
            )| {
                if thread.replace((process, tid)) != Some((process, tid)) {
                    open.clear();
                }
                while open.pop_if(|(until, _)| *until <= start).is_some() {}
                let Some(end) = end else {
                    let values = (process, correlation, tid, open.last().and_then(|region| region.1), bytes);
                    return scratch
                        .change("insert or ignore into launches values (?, ?, ?, ?, ?)", values)
                        .map(drop);
                };
                let nests = open.len() < MOST_DEPTH && open.last().is_none_or(|&(until, _)| end <= until);
                let depth = nests.then_some(open.len() as i64);
                open.extend(nests.then_some((end, name)));
                let [source, name] =
                    [scratch.text(source)?, scratch.text(name)?].map(Option::unwrap_or_default);
                self.sink.region(
                    &self.images[&process],
                    span(tid, &(start..end)),
                    [&source, &name],
                    depth,
                    None,
                )
            },
        )
    }

    /// Whether the kernel is new.
    fn remember(&self, image: &Image, kernel: &Kernel, during: &Range<i64>) -> Result<bool> {
        let Some(dispatch) = kernel.dispatch else { return Ok(false) };
        let name = self.scratch.number(names::work_of(&kernel.name).1)?;
        let values = (image.origin.process, dispatch, name, kernel.device, during.start, during.end);
        self.scratch.change("insert or ignore into kernels values (?, ?, ?, ?, ?, ?)", values)
    }

    fn kernel(&mut self, image: &Image, event: &Event, kernel: &Kernel, during: Range<i64>) -> Result<()> {
        let (kind, name) = names::work_of(&kernel.name);
        let args = kernel.args().filter(|_| kind == "kernel");
        let work = Work { kind, name, device: kernel.device, stream: kernel.stream, bytes: None, args };
        self.work(image, event, during, work)
    }

    fn work(&mut self, image: &Image, event: &Event, during: Range<i64>, work: Work) -> Result<()> {
        let launch: Option<(Number, Number, Number)> = self.scratch.find(
            "select tid, region, bytes from launches where process = ? and correlation = ?",
            (image.origin.process, event.correlation),
        )?;
        let (launcher, region, bytes) = launch.unwrap_or_default();
        let (tid, region) = (event.tid.or(launcher), self.scratch.text(region)?);
        let [kind, name, args, region] =
            &[Some(work.kind), Some(work.name), work.args.as_deref(), region.as_deref()]
                .map(|text| self.text(text));
        let row = GpuRow {
            origin: &image.origin,
            span: span(tid, &during),
            device: work.device,
            stream: work.stream,
            kind,
            name,
            bytes: work.bytes.or(bytes.filter(|_| work.kind != "kernel")),
            correlation: event.correlation,
            shift_ns: 0,
            args,
            region,
            site: &Site::default(),
        };
        self.sink.push(image, tid, during, &row)
    }

    fn counter(
        &mut self,
        image: &Image,
        event: &Event,
        name: &str,
        value: Option<f64>,
        kernel: &Kernel,
    ) -> Result<()> {
        let mut during = event.during.clone();
        if during.end == 0 {
            let times = self.scratch.find(
                "select start, end from kernels where process = ? and dispatch = ?",
                (image.origin.process, kernel.dispatch),
            )?;
            let first = self.first_ns.unwrap_or(0);
            during = times.map_or(first..first, |(start, end)| start..end);
        }
        if self.remember(image, kernel, &during)? {
            self.guesses.untimed_kernels += i64::from(event.during.end == 0);
            self.kernel(image, event, kernel, during.clone())?;
        }
        let [name, kind, scope] =
            &[name, names::counter_kind(name), "kernel"].map(|text| self.sink.text(text));
        let row = CounterRow {
            tid: event.tid,
            dur_ns: (!during.is_empty()).then(|| during.end - during.start),
            correlation: event.correlation,
            ..reading(image, kernel.device, during.start, value, [name, kind, scope])
        };
        self.sink.push(image, event.tid, during, &row)
    }

    /// A value at a moment, of a device or else of the process.
    pub fn level(
        &mut self,
        image: &Image,
        device: Number,
        time: i64,
        name: &str,
        value: Option<f64>,
    ) -> Result<()> {
        let is_memory = name == GPU_MEMORY;
        let scope = if device.is_some() && !is_memory { "device" } else { "process" };
        let unit = &self.text(is_memory.then_some("bytes"));
        let [name, kind, scope] = &[name, "level", scope].map(|text| self.sink.text(text));
        let row = CounterRow { unit, ..reading(image, device, time, value, [name, kind, scope]) };
        self.sink.push(image, None, time..time, &row)
    }

    pub fn finish(mut self) -> Result<()> {
        self.add_up_memory()?;
        self.weigh_samples()
    }
}

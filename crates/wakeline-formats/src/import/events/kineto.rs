//! torch.profiler's events. Its work on a device has the device for a pid, so it is joined to its launch.

use super::event::{Event, object};
use super::frames::Fault;
use super::ours;
use super::rows::{Place, Rows};
use crate::gpu_names::{KERNEL_ARGUMENTS, copy_name, op_of};
use crate::import::Result;
use crate::import::sink::Image;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::rc::Rc;
use wakeline_trace::tables::{GpuRow, Site, Span};
use wakeline_trace::{Table, Text};

/// A launch and its work are joined if no more than so many others lie between them in the file.
const REACH: usize = 100_000;
/// Numbers that differ for each event, and mean something only to torch.profiler.
const BOOKKEEPING: &[&str] = &[
    "External id",
    "Record function id",
    "Ev Idx",
    "Sequence number",
    "Fwd thread id",
    "Python id",
    "Python parent id",
];
const PROFILERS_OWN: &str = "torch.profiler's events about itself";
const SEEN_FROM_DEVICE: &str = "the device's copies of the host's ranges and waits";

type Launcher = (Rc<Image>, Option<i64>);

#[derive(Default)]
pub struct Kineto {
    /// The latest, and those before them.
    launches: [HashMap<i64, Launcher>; 2],
    waiting: BTreeMap<Option<i64>, Vec<Work>>,
    waiting_count: usize,
    process: Option<Rc<Image>>,
}

struct Work {
    span: Span,
    device: Option<i64>,
    stream: Option<i64>,
    kind: Text,
    name: Text,
    bytes: Option<i64>,
    correlation: Option<i64>,
    args: Text,
}

impl Kineto {
    pub fn take(&mut self, event: &Event, rows: &mut Rows) -> std::result::Result<bool, Fault> {
        if let Some(table) = ours::foreign_table(event, rows).filter(|_| event.ph.bare() == "X") {
            return ours::row(event, table, rows.place(event)?, rows);
        }
        // Older versions for ROCm give the device and stream only as the pid and tid.
        let is_kinetos = rows.header.is_kinetos;
        let is_on_device =
            || is_kinetos || ["stream", "device"].iter().all(|key| event.args.get(key).is_some());
        let is_profilers = || event.pid.is_some_and(|pid| matches!(pid.bare(), "Spans" | "Traces"));
        match (event.ph.bare(), event.category()) {
            ("X", "kernel" | "Kernel") if is_on_device() => self.work("kernel", event, rows)?,
            ("X", "gpu_memcpy" | "Memcpy") if is_on_device() => self.work("copy", event, rows)?,
            ("X", "gpu_memset" | "Memset") if is_on_device() => self.work("fill", event, rows)?,
            ("X", "cuda_runtime" | "cuda_driver" | "Runtime")
                if event.category() != "Runtime" || event.args.get("correlation").is_some() =>
            {
                self.call(event, rows)?
            }
            ("X", "cpu_op" | "Operator" | "user_annotation" | "python_function") => {
                let place = rows.place(event)?;
                let args = object(event.args.pairs().filter(|(key, _)| !BOOKKEEPING.contains(key)));
                rows.region(&place, ["torch", event.name()], None, args.as_deref())?;
                self.process.get_or_insert(place.image);
            }
            ("X", "gpu_user_annotation" | "cuda_sync") => rows.sink.leave_out(SEEN_FROM_DEVICE),
            ("X", "overhead") if event.pid.is_some_and(|pid| pid.bare() == "-1") => {
                rows.sink.leave_out(PROFILERS_OWN)
            }
            ("X", "Trace") if is_profilers() => rows.sink.leave_out(PROFILERS_OWN),
            ("i", _)
                if event.name() == "Record Window End"
                    || (is_profilers() && event.name().starts_with("Iteration Start")) =>
            {
                rows.sink.leave_out(PROFILERS_OWN)
            }
            ("i", _) if event.name() == "[memory]" => self.memory(event, rows)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn call(&mut self, event: &Event, rows: &mut Rows) -> std::result::Result<(), Fault> {
        let (place, name, correlation) =
            (rows.place(event)?, event.name(), event.args.integer("correlation"));
        let api = if name.contains("hip") { "hip" } else { "cuda" };
        let own_op = event.args.get("op").filter(|_| rows.is_ours);
        let op = own_op.map_or_else(|| op_of(api, name), |op| op.bare());
        if rows.is_ours {
            ours::row(event, Table::Calls, place.clone(), rows)?;
        } else {
            rows.call(&place, [api, name, op], correlation)?;
        }
        let launcher = (place.image, place.span.tid);
        for work in correlation.and_then(|_| self.waiting.remove(&correlation)).unwrap_or_default() {
            self.waiting_count -= 1;
            work.push(&launcher, rows)?;
        }
        self.process.get_or_insert_with(|| launcher.0.clone());
        if self.launches[0].len() >= REACH {
            self.launches[1] = std::mem::take(&mut self.launches[0]);
        }
        self.launches[0]
            .extend(correlation.filter(|_| op == "launch").map(|correlation| (correlation, launcher)));
        Ok(())
    }

    fn work(&mut self, kind: &str, event: &Event, rows: &mut Rows) -> std::result::Result<(), Fault> {
        let name = match kind {
            "kernel" => event.name(),
            "copy" => copy_name(event.name()),
            _ => kind,
        };
        let args = KERNEL_ARGUMENTS
            .iter()
            .filter_map(|(ours, theirs)| Some((*ours, event.args.get(theirs)?.json())));
        let [device, stream] = [("device", event.pid), ("stream", event.tid)]
            .map(|(key, id)| event.args.integer(key).or_else(|| id?.integer()));
        let [bytes, correlation] = ["bytes", "correlation"].map(|key| event.args.integer(key));
        let [kind, name, args] =
            [Some(kind), Some(name), object(args).as_deref()].map(|text| rows.text(text));
        let work = Work { span: rows.span(event)?, device, stream, kind, name, bytes, correlation, args };
        match self.launches.iter().find_map(|launches| launches.get(&correlation?)) {
            Some(launcher) => work.push(launcher, rows)?,
            None => {
                self.waiting.entry(correlation).or_default().push(work);
                self.waiting_count += 1;
            }
        }
        Ok(self.give_up_beyond(REACH, rows)?)
    }

    fn memory(&mut self, event: &Event, rows: &mut Rows) -> std::result::Result<(), Fault> {
        let place = rows.place(event)?;
        let name = match event.args.integer("Device Id") {
            Some(device @ 0..) => format!("torch.allocated.gpu{device}"),
            _ => "torch.allocated.cpu".into(),
        };
        if let Some(bytes) = event.args.get("Total Allocated").and_then(|bytes| bytes.real()) {
            rows.level(&place, &name, None, bytes)?;
        }
        Ok(())
    }

    /// Work whose launch is not found has no thread.
    fn give_up_beyond(&mut self, most: usize, rows: &mut Rows) -> Result<()> {
        while self.waiting_count > most
            && let Some((_, works)) = self.waiting.pop_first()
        {
            self.waiting_count -= works.len();
            let launcher = (self.process.clone().unwrap_or_else(|| rows.image_of(0)), None);
            works.into_iter().try_for_each(|work| work.push(&launcher, rows))?;
        }
        Ok(())
    }

    pub fn finish(mut self, rows: &mut Rows) -> Result<()> {
        self.give_up_beyond(0, rows)
    }
}

impl Work {
    fn push(self, (image, tid): &Launcher, rows: &mut Rows) -> Result<()> {
        let place = Place { image: image.clone(), span: Span { tid: *tid, ..self.span } };
        let Self { device, stream, bytes, correlation, .. } = self;
        let row = GpuRow {
            origin: &image.origin,
            span: place.span,
            device,
            stream,
            kind: &self.kind,
            name: &self.name,
            bytes,
            correlation,
            shift_ns: 0,
            args: &self.args,
            region: &Text::NULL,
            site: &Site::default(),
        };
        rows.sink.push(image, None, place.during(), &row)
    }
}

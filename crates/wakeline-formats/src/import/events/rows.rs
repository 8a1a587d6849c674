//! What the dialects share: whose an event is, when it was, and its row.

use super::event::{Event, Value};
use super::frames::{Fault, Header};
use crate::ids::FIRST_SPARE;
use crate::import::sink::{Image, UNKNOWN_HOST, during, reading};
use crate::import::{Result, Sink};
use foldhash::HashMap;
use std::ops::Range;
use std::rc::Rc;
use wakeline_trace::Text;
use wakeline_trace::tables::{CounterRow, IoRow, Site, Span};

/// Sums and differences of times that are below it cannot overflow.
const LATEST_NS: i64 = 1 << 62;
/// Above any pid of Linux.
const FIRST_MADE_UP_ID: i64 = 1 << 32;
const MOST_MADE_UP_IDS: usize = 100_000;

/// For pids and tids that are names. All the files of a job share them.
pub type MadeUpIds = HashMap<Box<str>, i64>;

pub struct Rows<'a> {
    pub sink: &'a mut Sink,
    /// Of `ts` and `dur`.
    pub unit_ns: i64,
    pub header: &'a Header,
    /// Only in our own exports does an argument such as `finished` stand for a column.
    pub is_ours: bool,
    /// By the file's own pids.
    pub images: HashMap<i64, Rc<Image>>,
    made_up_ids: &'a mut MadeUpIds,
    pub latest_ns: i64,
}

/// Whose event it is, and when.
#[derive(Clone)]
pub struct Place {
    pub image: Rc<Image>,
    pub span: Span,
}

impl Place {
    pub fn during(&self) -> Range<i64> {
        during(self.span)
    }
}

pub struct Io<'a> {
    pub layer: &'a Text,
    pub name: &'a Text,
    pub op: &'a Text,
    pub path: &'a Text,
    pub file_offset: Option<i64>,
    pub bytes: Option<i64>,
    pub errno: Option<i64>,
}

impl<'a> Rows<'a> {
    pub fn new(sink: &'a mut Sink, header: &'a Header, made_up_ids: &'a mut MadeUpIds) -> Self {
        let (images, is_ours) = (HashMap::default(), header.is_ours);
        Self { sink, unit_ns: 1000, header, is_ours, images, made_up_ids, latest_ns: 0 }
    }

    /// A process or thread may have a name in place of a number.
    pub fn id(&mut self, id: Option<Value>) -> std::result::Result<i64, Fault> {
        let Some(id) = id else { return Ok(0) };
        if let Some(number) = id.integer() {
            return Ok(number);
        }
        if self.made_up_ids.len() >= MOST_MADE_UP_IDS {
            return Err(Fault::Cause(format!("more than {MOST_MADE_UP_IDS} pids and tids are not numbers")));
        }
        let next = FIRST_MADE_UP_ID + self.made_up_ids.len() as i64;
        Ok(*self.made_up_ids.entry(id.bare().chars().take(200).collect()).or_insert(next))
    }

    pub fn image_of(&mut self, pid: i64) -> Rc<Image> {
        let host = self.header.host.as_deref().unwrap_or(UNKNOWN_HOST);
        self.images.entry(pid).or_insert_with(|| self.sink.image(host, Some(pid), self.header.rank)).clone()
    }

    pub fn place(&mut self, event: &Event) -> std::result::Result<Place, Fault> {
        let (pid, span) = (self.id(event.pid)?, self.span(event)?);
        let image = self.image_of(pid);
        if let Some(name) =
            event.pid.filter(|_| pid >= FIRST_MADE_UP_ID && self.sink.facts(&image).command.get().is_none())
        {
            self.sink.facts(&image).command = name.text().as_ref().into();
        }
        if let Some((tid, name)) =
            span.tid.zip(event.tid).filter(|(tid, name)| *tid >= FIRST_MADE_UP_ID && name.integer().is_none())
        {
            self.sink.facts(&image).thread_names.entry(tid).or_insert_with(|| name.text().as_ref().into());
        }
        Ok(Place { image, span })
    }

    pub fn span(&mut self, event: &Event) -> std::result::Result<Span, Fault> {
        let ts = event.ts.ok_or_else(|| Fault::Cause("the event has no ts".into()))?;
        let start_ns = self.time("ts", ts, self.header.base_ns)?;
        let dur_ns = event.dur.map(|dur| self.time("dur", dur, 0)).transpose()?.unwrap_or(0);
        self.latest_ns = self.latest_ns.max(start_ns + dur_ns.max(0));
        let tid = self.id(event.tid)?;
        // Our exports move what does not nest to a thread of their own making.
        let real_tid = || event.args.0.iter().find(|(key, _)| key.0 == "tid").map(|(_, tid)| tid.integer());
        let tid = (self.is_ours && tid >= FIRST_SPARE.into()).then(real_tid).flatten().unwrap_or(Some(tid));
        let is_cut_short =
            self.is_ours && event.args.get("finished").is_some_and(|finished| finished.json() == "false");
        // Chrome gives -1 for what had not ended.
        Ok(Span { tid, start_ns, dur_ns: dur_ns.max(0), finished: dur_ns >= 0 && !is_cut_short, count: 1 })
    }

    pub fn time(&self, key: &str, value: Value, base_ns: i64) -> std::result::Result<i64, Fault> {
        let ns = value.nanoseconds(self.unit_ns).and_then(|ns| ns.checked_add(base_ns));
        ns.filter(|ns| (-LATEST_NS / 2..LATEST_NS / 2).contains(ns)).ok_or_else(|| {
            let shown: String = value.json().chars().take(40).collect();
            Fault::Cause(format!(
                "{key} is {shown}, which is no time, or too large for units of {} ns",
                self.unit_ns
            ))
        })
    }

    pub fn text(&mut self, text: Option<&str>) -> Text {
        text.map_or(Text::NULL, |text| self.sink.text(text))
    }

    pub fn io(&mut self, place: &Place, site: &Site, io: Io) -> Result<()> {
        let Io { layer, name, op, path, file_offset, bytes, errno } = io;
        let row = IoRow {
            origin: &place.image.origin,
            span: place.span,
            site,
            layer,
            name,
            op,
            path,
            file_offset,
            bytes,
            errno,
        };
        self.sink.push(&place.image, place.span.tid, place.during(), &row)
    }

    /// `names` are its `api`, `name` and `op`.
    pub fn call(&mut self, place: &Place, names: [&str; 3], correlation: Option<i64>) -> Result<()> {
        self.sink.call(&place.image, place.span, names, None, correlation)
    }

    /// `names` are its `source` and `name`.
    pub fn region(
        &mut self,
        place: &Place,
        names: [&str; 2],
        depth: Option<i64>,
        args: Option<&str>,
    ) -> Result<()> {
        self.sink.region(&place.image, place.span, names, depth, args)
    }

    pub fn level(&mut self, place: &Place, name: &str, series: Option<&str>, value: f64) -> Result<()> {
        let dimensions = series.map(|id| serde_json::json!({ "id": id }).to_string());
        let dimensions = &self.text(dimensions.as_deref());
        let [name, kind, scope] = &[name, "level", "process"].map(|text| self.sink.text(text));
        let row = CounterRow {
            dimensions,
            ..reading(&place.image, None, place.span.start_ns, Some(value), [name, kind, scope])
        };
        self.sink.push(&place.image, None, place.during(), &row)
    }
}

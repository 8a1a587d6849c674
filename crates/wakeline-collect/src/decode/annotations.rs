//! An image's open regions of other tools' APIs, which may overlap and may end in another thread.

use super::thread::OpenRegion;
use crate::clock::EpochNs;
use crate::counting::Counts;
use crate::diagnostics::Diagnostic;
use crate::output::Rows;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use wakeline_spool::Value;
use wakeline_trace::Text;
use wakeline_trace::tables::Origin;

/// Past this, the regions that have ended are written, and if need be the others as unfinished.
const MAX_KEPT: usize = 1 << 15;
const MAX_KEYS: usize = 256;
const MAX_MOMENTS: usize = 2048;

/// A region's keys and values. A key's last value holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Args(Map<String, Json>);

impl Args {
    /// Gives the name, and the values after it, in a record's text.
    pub fn split(text: &[u8]) -> (&[u8], Self) {
        let mut parts = text.splitn(2, |byte| *byte == 0);
        let (name, mut args) = (parts.next().unwrap_or_default(), Self::default());
        let mut packed = parts.next().unwrap_or_default();
        let string = |bytes| Text::escape(bytes).get().unwrap_or_default().to_owned();
        while let Some((key, value)) = Value::take(&mut packed) {
            let value = match value {
                Value::Signed(number) => number.into(),
                Value::Unsigned(number) => number.into(),
                Value::Float(number) => number.into(),
                Value::Address(address) => format!("{address:#x}").into(),
                Value::Text(text) => string(text).into(),
            };
            args.set(string(key), value);
        }
        (name, args)
    }

    pub fn set(&mut self, key: String, value: Json) {
        if self.0.len() < MAX_KEYS || self.0.contains_key(&key) {
            self.0.insert(key, value);
        }
    }

    fn extend(&mut self, later: Self) {
        later.0.into_iter().for_each(|(key, value)| self.set(key, value));
    }

    pub fn text(&self) -> Text {
        let json = (!self.0.is_empty()).then(|| serde_json::to_string(&self.0).ok()).flatten();
        json.map(Text::from).unwrap_or_default()
    }
}

/// What has been read of one region. Other threads' chunks are read in any order.
#[derive(Default, Serialize, Deserialize)]
struct Parts {
    region: Option<OpenRegion>,
    args: Args,
    /// Set only by another thread, whose end may be read before the values that the first has given.
    end: Option<EpochNs>,
}

impl Parts {
    fn push(&self, rows: &mut Rows, origin: &Origin, now: EpochNs) {
        if let Some(region) = &self.region {
            let mut row = OpenRegion {
                source: region.source.clone(),
                label: region.label.clone(),
                baseline: None,
                ..*region
            };
            (row.label.args, row.depth) = (self.args.text(), region.depth.filter(|_| self.end.is_none()));
            row.push(rows, origin, self.end.unwrap_or(now), self.end.is_some());
        }
    }
}

/// The open regions of one source in one thread, from the outermost.
#[derive(Serialize, Deserialize)]
struct Nesting {
    source: Text,
    ids: Vec<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Annotations {
    kept: HashMap<u64, Parts>,
    nestings: HashMap<u32, Vec<Nesting>>,
    pub has_imported_pydftracer: bool,
    pub has_enabled_pydftracer: bool,
}

impl Annotations {
    fn parts(&mut self, id: u64, rows: &mut Rows, origin: &Origin, now: EpochNs) -> &mut Parts {
        if self.kept.len() >= MAX_KEPT && !self.kept.contains_key(&id) {
            let is_over = |_: &u64, parts: &mut Parts| parts.end.is_some() || parts.region.is_none();
            self.kept.extract_if(is_over).for_each(|(_, parts)| parts.push(rows, origin, now));
            if self.kept.len() > MAX_KEPT / 2 {
                self.kept.drain().for_each(|(_, parts)| parts.push(rows, origin, now));
                self.nestings.clear();
            }
        }
        self.kept.entry(id).or_default()
    }

    fn nest(&mut self, id: u64, region: &OpenRegion) -> Option<u16> {
        let nestings = self.nestings.entry(region.tid).or_default();
        let place =
            nestings.iter().position(|nesting| nesting.source == region.source).unwrap_or_else(|| {
                nestings.push(Nesting { source: region.source.clone(), ids: Vec::new() });
                nestings.len() - 1
            });
        let ids = &mut nestings[place].ids;
        let depth = u16::try_from(ids.len()).ok()?;
        ids.push(id);
        Some(depth)
    }

    /// Gives its depth, unless a region that began within it is still open.
    fn unnest(&mut self, id: u64, tid: u32) -> Option<u16> {
        let nestings = self.nestings.get_mut(&tid)?;
        let (depth, is_innermost) = nestings.iter_mut().find_map(|Nesting { ids, .. }| {
            let depth = ids.iter().rposition(|open| *open == id)?;
            ids.remove(depth);
            Some((depth, depth == ids.len()))
        })?;
        if nestings.iter().all(|nesting| nesting.ids.is_empty()) {
            self.nestings.remove(&tid);
        }
        is_innermost.then_some(depth as u16)
    }

    pub fn begin(&mut self, id: u64, mut region: OpenRegion, args: Args, rows: &mut Rows, origin: &Origin) {
        if self.parts(id, rows, origin, region.start).end.is_none() {
            region.depth = self.nest(id, &region);
        }
        let parts = self.kept.entry(id).or_default();
        let later = std::mem::replace(&mut parts.args, args);
        parts.args.extend(later);
        parts.region = Some(region);
    }

    pub fn update(&mut self, id: u64, args: Args, rows: &mut Rows, origin: &Origin, now: EpochNs) {
        self.parts(id, rows, origin, now).args.extend(args);
    }

    /// A region that thread `tid` has begun.
    pub fn own(&mut self, id: u64, tid: u32) -> Option<&mut OpenRegion> {
        self.kept.get_mut(&id)?.region.as_mut().filter(|region| region.tid == tid)
    }

    /// Gives the region, whose row has been pushed, if it is thread `tid`'s own.
    pub fn end(
        &mut self,
        id: u64,
        tid: u32,
        at: EpochNs,
        rows: &mut Rows,
        origin: &Origin,
    ) -> Option<OpenRegion> {
        let parts = self.parts(id, rows, origin, at);
        parts.end = Some(at);
        let starter = parts.region.as_ref()?.tid;
        let depth = self.unnest(id, starter);
        let Parts { region, args, .. } = (starter == tid).then(|| self.kept.remove(&id)).flatten()?;
        let mut region = region?;
        (region.label.args, region.depth) = (args.text(), depth);
        region.push(rows, origin, at, true);
        Some(region)
    }

    pub fn push_rows(&self, rows: &mut Rows, origin: &Origin, now: EpochNs) {
        self.kept.values().for_each(|parts| parts.push(rows, origin, now));
    }

    /// For an image that has ended.
    pub fn diagnose(&self, rows: &mut Rows, origin: &Origin, time: EpochNs) {
        if self.has_imported_pydftracer && !self.has_enabled_pydftracer {
            let cause = "The program imports pydftracer, which does nothing until it is enabled";
            rows.diagnose(origin, time, Diagnostic::PydftracerOff, None, cause);
        }
    }
}

/// A thread's counters at the times that it has been told, of which some are the ends of regions yet to be logged.
#[derive(Default, Serialize, Deserialize)]
pub struct Moments(Vec<(EpochNs, Counts)>);

impl Moments {
    pub fn note(&mut self, time: EpochNs, counts: Counts) {
        if self.0.len() >= MAX_MOMENTS {
            // The oldest are the starts of the outermost regions.
            self.0.drain(MAX_MOMENTS / 2..MAX_MOMENTS / 4 * 3);
        }
        self.0.push((time, counts));
    }

    /// Those at a region's two ends. They and all between them are spent.
    pub fn take(&mut self, start: EpochNs, end: EpochNs) -> Option<[Counts; 2]> {
        let last = self.0.iter().rposition(|(time, _)| *time == end)?;
        let first = self.0[..last].iter().rposition(|(time, _)| *time == start)?;
        let mut spent = self.0.drain(first..=last).map(|(_, counts)| counts);
        Some([spent.next()?, spent.next_back()?])
    }
}

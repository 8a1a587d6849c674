//! A thread, and the calls and regions that it has open.

use super::annotations::Moments;
use super::fold::Folds;
use super::names::Label;
use super::slots::{CallSite, Envelope};
use crate::clock::EpochNs;
use crate::counting::Counts;
use crate::output::Rows;
use serde::{Deserialize, Serialize};
use wakeline_spool::{Family, Op};
use wakeline_trace::Text;
use wakeline_trace::tables::{CallRow, IoRow, Origin, RegionRow, Site, Span, ThreadRow};

/// Many are open only if the program leaves them through `longjmp`, or switches stacks in them.
const MAX_OPEN_CALLS: usize = 1024;

#[inline(always)]
pub fn span(tid: u32, start: EpochNs, end: EpochNs, finished: bool) -> Span {
    Span {
        tid: (tid != 0).then_some(tid.into()),
        start_ns: start.0,
        dur_ns: end.since(start),
        finished,
        count: 1,
    }
}

/// A record's negative numbers are unknown.
#[inline(always)]
pub fn known(value: i64) -> Option<i64> {
    (value >= 0).then_some(value)
}

/// What came of a call.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Outcome {
    pub span: Span,
    pub position: i64,
    pub bytes: i64,
    pub errno: u16,
}

#[inline(always)]
pub fn push_call(rows: &mut Rows, origin: &Origin, call: &CallSite, path: &Text, outcome: Outcome) {
    let CallSite { family, name, op, site, .. } = call;
    let Outcome { span, position, bytes, errno } = outcome;
    let (position, bytes) = (known(position), known(bytes).filter(|_| span.finished));
    if call.is_io {
        let errno = span.finished.then_some(errno.into());
        rows.push(&IoRow {
            origin,
            span,
            site,
            layer: family,
            name,
            op,
            path,
            file_offset: position,
            bytes,
            errno,
        });
    } else {
        let Envelope { peer, tag, sequence } = call.envelope.as_deref().copied().unwrap_or_default();
        let (sequence, correlation) = if call.is_wait { (position, None) } else { (sequence, position) };
        // A barrier's round or a collective's number means nothing for a sum of many.
        let sequence = sequence.filter(|_| span.count == 1);
        rows.push(&CallRow {
            origin,
            span,
            site,
            api: family,
            name,
            op,
            object: path,
            peer,
            tag,
            sequence,
            bytes,
            correlation,
        });
    }
}

#[derive(Serialize, Deserialize)]
pub struct OpenCall {
    /// What its `Return` will carry: the start in ticks and the site's slot.
    pub key: (u64, u8),
    pub site: CallSite,
    pub path: Text,
    pub start: EpochNs,
    pub position: i64,
    /// When the thread began another call. One that it has jumped out of lasted no longer.
    pub left_by: Option<EpochNs>,
    pub sampled_site: Option<Site>,
}

impl OpenCall {
    fn push_unfinished(&self, rows: &mut Rows, origin: &Origin, tid: u32, end: EpochNs) {
        let span = span(tid, self.start, self.left_by.unwrap_or(end), false);
        let site = self.sampled_site.clone().unwrap_or_else(|| self.site.site.clone());
        // A wait's correlation says that the request is complete.
        let is_incomplete = self.site.envelope.is_some() && self.site.op.get() == Some(Op::Wait.name());
        let position = if is_incomplete { -1 } else { self.position };
        push_call(
            rows,
            origin,
            &CallSite { site, ..self.site.clone() },
            &self.path,
            Outcome { span, position, bytes: -1, errno: 0 },
        );
    }
}

#[derive(Serialize, Deserialize)]
pub struct OpenRegion {
    pub tid: u32,
    pub source: Text,
    pub label: Label,
    /// `None` for a range that does not nest.
    pub depth: Option<u16>,
    pub start: EpochNs,
    /// The thread's counters at its start.
    pub baseline: Option<Box<Counts>>,
}

impl OpenRegion {
    #[inline(always)]
    pub fn push(&self, rows: &mut Rows, origin: &Origin, end: EpochNs, finished: bool) {
        let Self { tid, source, label: Label { name, args }, depth, start, .. } = self;
        rows.push(&RegionRow {
            origin,
            span: span(*tid, *start, end, finished),
            source,
            name,
            depth: depth.map(i64::from),
            args,
        });
    }
}

#[derive(Serialize, Deserialize)]
pub struct Thread {
    pub tid: u32,
    pub name: Text,
    pub named_at: EpochNs,
    is_name_chosen: bool,
    pub start: EpochNs,
    pub end: Option<EpochNs>,
    pub last_seen: EpochNs,
    /// When the host saw the last GPU work finished that this thread has recorded.
    pub gpu_work_until: EpochNs,
    /// The kernel no longer has it.
    pub is_gone: bool,
    calls: Vec<OpenCall>,
    /// Returns that were read before their calls, which are in another lane.
    early_returns: Vec<((u64, u8), Outcome)>,
    pub folds: Folds,
    pub moments: Moments,
    /// A stack for each source and domain.
    regions: Vec<(u32, Vec<OpenRegion>)>,
}

impl Thread {
    pub fn new(tid: u32) -> Self {
        let (named_at, start, last_seen) = (EpochNs(0), EpochNs(i64::MAX), EpochNs(0));
        Self {
            tid,
            name: Text::NULL,
            named_at,
            is_name_chosen: false,
            start,
            end: None,
            last_seen,
            gpu_work_until: EpochNs(0),
            is_gone: false,
            calls: Vec::new(),
            early_returns: Vec::new(),
            folds: Folds::default(),
            moments: Moments::default(),
            regions: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn saw(&mut self, time: EpochNs) -> EpochNs {
        (self.start, self.last_seen) = (self.start.min(time), self.last_seen.max(time));
        time
    }

    /// Takes the kernel's name, unless the program has chosen one: NVTX's never reach the kernel.
    pub fn note_kernel_name(&mut self, name: Text, at: EpochNs) {
        if !self.is_name_chosen && at >= self.named_at {
            (self.name, self.named_at) = (name, at);
        }
    }

    pub fn rename(&mut self, name: Text, at: EpochNs) {
        if !self.is_name_chosen || at >= self.named_at {
            (self.name, self.named_at, self.is_name_chosen) = (name, at, true);
        }
    }

    /// Notes that a call has begun at `start`, other than the second half of a copy.
    #[inline(always)]
    pub fn moved_on(&mut self, start: EpochNs, site: &CallSite) {
        for call in self.calls.iter_mut().rev().take_while(|call| call.left_by.is_none()) {
            // A runtime's call goes on while the runtime does I/O.
            if (call.site.is_io || call.site.is_wait)
                && call.site.family.get() != Some(Family::MpiIo.name())
                && call.start < start
                && (call.site.name != site.name || call.site.op == site.op)
            {
                call.left_by = Some(start);
            }
        }
    }

    /// Whether [`Self::moved_on`] has nothing to note.
    #[inline(always)]
    pub fn is_in_no_call(&self) -> bool {
        self.calls.last().is_none_or(|call| call.left_by.is_some())
    }

    pub fn open_call(&mut self, call: OpenCall, rows: &mut Rows, origin: &Origin) {
        if let Some(index) = self.early_returns.iter().position(|(key, _)| *key == call.key) {
            return push_call(rows, origin, &call.site, &call.path, self.early_returns.remove(index).1);
        }
        if self.calls.len() == MAX_OPEN_CALLS {
            self.calls.remove(0).push_unfinished(rows, origin, self.tid, call.start);
        }
        self.calls.push(call);
    }

    pub fn take_call(&mut self, key: (u64, u8)) -> Option<OpenCall> {
        self.calls.iter().rposition(|call| call.key == key).map(|index| self.calls.remove(index))
    }

    /// The objects of the waits that it has open.
    pub fn awaited(&self) -> impl Iterator<Item = &Text> {
        self.calls.iter().filter(|call| call.site.is_wait).map(|call| &call.path)
    }

    /// For a runtime's calls that never return. `seen_since` gives where the thread next was.
    pub fn note_sampled_sites(&mut self, seen_since: impl Fn(EpochNs) -> Option<Site>) {
        for call in self.calls.iter_mut().filter(|call| call.site.is_runtime && call.sampled_site.is_none()) {
            call.sampled_site = seen_since(call.start);
        }
    }

    pub fn return_early(&mut self, key: (u64, u8), outcome: Outcome) {
        if self.early_returns.len() == MAX_OPEN_CALLS {
            self.early_returns.remove(0);
        }
        self.early_returns.push((key, outcome));
    }

    /// Whether no region is open at that depth or deeper.
    #[inline(always)]
    pub fn is_clear_from(&self, stack: u32, depth: u16) -> bool {
        let open = self.regions.iter().find(|(known, _)| *known == stack);
        open.and_then(|(_, open)| open.last()).is_none_or(|innermost| innermost.depth < Some(depth))
    }

    pub fn innermost(&mut self, stack: u32, depth: u16) -> Option<&mut OpenRegion> {
        let (_, open) = self.regions.iter_mut().find(|(known, _)| *known == stack)?;
        open.iter_mut()
            .rfind(|region| region.depth <= Some(depth))
            .filter(|region| region.depth == Some(depth))
    }

    /// The name of the innermost open region that had begun by `time`, of whatever source.
    pub fn region_at(&self, time: EpochNs) -> Text {
        let tops =
            self.regions.iter().filter_map(|(_, open)| open.iter().rfind(|region| region.start <= time));
        tops.max_by_key(|region| region.start).map(|region| region.label.name.clone()).unwrap_or_default()
    }

    /// A stack without the regions at `depth` or deeper, which are pushed as rows. Only one that
    /// `is_end` names is finished; the ends of the others were lost.
    #[inline(always)]
    pub fn unwind(
        &mut self,
        stack: u32,
        depth: u16,
        at: EpochNs,
        is_end: bool,
        rows: &mut Rows,
        origin: &Origin,
    ) -> &mut Vec<OpenRegion> {
        let index = self.regions.iter().position(|(known, _)| *known == stack).unwrap_or_else(|| {
            self.regions.retain(|(_, open)| !open.is_empty());
            self.regions.push((stack, Vec::new()));
            self.regions.len() - 1
        });
        let open = &mut self.regions[index].1;
        while let Some(region) = open.pop_if(|region| region.depth >= Some(depth)) {
            region.push(rows, origin, at, is_end && region.depth == Some(depth));
        }
        open
    }

    /// Pushes its own row and all that it has open. `process_end` is `None` while that runs.
    pub fn push_rows(&self, rows: &mut Rows, origin: &Origin, process_end: Option<EpochNs>, now: EpochNs) {
        if self.last_seen < self.start {
            return;
        }
        let end = self.end.or(process_end).map(|end| end.max(self.last_seen));
        let (tid, name) = (self.tid.into(), &self.name);
        rows.push(&ThreadRow { origin, tid, name, start_ns: self.start.0, end_ns: end.map(|end| end.0) });
        self.folds.push_rows(rows, origin);
        for call in &self.calls {
            call.push_unfinished(rows, origin, self.tid, end.unwrap_or(now));
        }
        for region in self.regions.iter().flat_map(|(_, open)| open) {
            region.push(rows, origin, end.unwrap_or(now), false);
        }
    }
}

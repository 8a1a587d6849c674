//! The short way for the records of a loop: calls and empty regions that repeat an earlier row.

use super::{Reading, stack_of};
use crate::clock::EpochNs;
use crate::decode::slots::Slots;
use crate::decode::thread::known;
use wakeline_spool::Ticks;
use wakeline_spool::record::{Call, Fixed, Record, RegionBegin};
use wakeline_trace::Table;
use wakeline_trace::write::{Echo, Model};

const LEAVES: usize = 16;

/// The latest rows of regions that had no record inside them.
#[derive(Default)]
pub struct Leaves<'a>([Option<(Leaf<'a>, Model)>; LEAVES]);

#[derive(Clone, Copy, PartialEq)]
struct Leaf<'a> {
    stack: u32,
    depth: u16,
    changes: u32,
    text: &'a [u8],
}

impl Reading<'_> {
    /// Takes the calls that come next, as long as each has a precedent.
    #[inline(never)]
    pub(super) fn echo_calls(&mut self, new: &mut &[u8], slots: &mut Slots) {
        if !self.thread.is_in_no_call() {
            return;
        }
        let (io, mut rest) = (self.rows.of(Table::Io), *new);
        let (mut first, mut last) = (EpochNs(i64::MAX), EpochNs(i64::MIN));
        while rest.first() == Some(&Call::KIND)
            && let Some((Record::Call(call), _)) = Record::take(&mut rest)
            && let Some(precedent) = slots.precedent_of(&call).filter(|_| call.end != Ticks(0))
            && let (start, end) = (self.clock.at(call.start), self.clock.at(call.end))
            && end.since(start) <= precedent.longest_ns
            && let Some(path) = slots.path_entry(call.file, io, self.selection)
        {
            let (start_ns, dur_ns, path) = (start.0, end.since(start), Some(path));
            let (file_offset, bytes) = (known(call.position), known(call.bytes));
            io.push_like(precedent.model, Echo { start_ns, dur_ns, path, file_offset, bytes });
            (first, last, *new) = (first.min(start).min(end), last.max(start).max(end), rest);
        }
        if first <= last {
            self.thread.saw(first);
            self.thread.saw(last);
        }
    }

    /// Takes a region's end too, if that comes next.
    #[inline(never)]
    pub(super) fn begin_region<'a>(
        &mut self,
        begin: RegionBegin,
        text: &'a [u8],
        new: &mut &[u8],
        changes: u32,
        leaves: &mut Leaves<'a>,
    ) {
        let (stack, depth, mut rest) = (stack_of(begin.source, begin.domain, self.lane), begin.depth, *new);
        let end = match Record::take(&mut rest) {
            Some((Record::RegionEnd(end), _))
                if (end.source, end.domain, end.depth) == (begin.source, begin.domain, depth) =>
            {
                end.at
            }
            _ => {
                let region = self.region(begin.source, text, Some(depth), begin.at);
                return self.nest(stack, depth, region);
            }
        };
        *new = rest;
        let leaf = Leaf { stack, depth, changes, text };
        let slot = &mut leaves.0[(text.len() + usize::from(text.last().copied().unwrap_or(0))) % LEAVES];
        match *slot {
            Some((known, model)) if known == leaf && self.thread.is_clear_from(stack, depth) => {
                let (start, end) = (self.time(begin.at), self.time(end));
                let echo = Echo { start_ns: start.0, dur_ns: end.since(start), ..Echo::default() };
                self.rows.of(Table::Regions).push_like(model, echo);
            }
            _ => {
                let region = self.region(begin.source, text, Some(depth), begin.at);
                self.nest(stack, depth, region);
                let end = self.time(end);
                self.thread.unwind(stack, depth, end, true, self.rows, &self.image.origin);
                *slot = Some((leaf, self.rows.of(Table::Regions).last()));
            }
        }
    }
}

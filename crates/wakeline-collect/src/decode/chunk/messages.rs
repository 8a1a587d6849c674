//! The records of MPI's calls.

use super::Reading;
use crate::decode::receives::Posted;
use crate::decode::slots::{CallSite, File, Slots, SlotsUsed};
use crate::decode::thread::{OpenCall, Outcome, push_call, span};
use wakeline_spool::record::{Envelope, Message, MessageBegin, MessageEnd, Polls, Record, UNKNOWN};
use wakeline_spool::{NO_SLOT, Op, Ticks};

/// A thread is in one of MPI's calls at a time, so all have one key, which no other call has.
const KEY: (u64, u8) = (0, NO_SLOT);

impl Reading<'_> {
    /// Also takes the call's end off `rest` if that comes next, as it mostly does.
    #[inline(never)]
    pub(super) fn message_begin(
        &mut self,
        begin: MessageBegin,
        rest: &mut &[u8],
        slots: &mut Slots,
    ) -> Option<()> {
        let MessageBegin { site, file, op, start, address, sequence, correlation } = begin;
        let (mut after, mut end, mut bytes) = (*rest, Ticks(0), UNKNOWN);
        if let Some((Record::MessageEnd(record), _)) = Record::take(&mut after) {
            (end, bytes, *rest) = (record.end, i64::from(record.size) - 1, after);
        }
        let is_revision = 0;
        self.message(
            Message { site, file, op, is_revision, start, end, address, sequence, correlation, bytes },
            slots,
        )
    }

    /// With an `end` of zero, it is unfinished.
    #[inline(never)]
    pub(super) fn message(&mut self, message: Message, slots: &mut Slots) -> Option<()> {
        let Message { site, file, op, address, sequence, correlation, bytes, .. } = message;
        let start = self.time(message.start);
        if message.is_revision != 0 {
            self.thread.take_call(KEY);
        }
        let (site, object) = self.resolve(slots, SlotsUsed { site, file, is_hold: false }, start)?;
        self.thread.moved_on(start, site);
        let envelope =
            Envelope { start: message.start, peer: address.peer.into(), tag: address.tag.into(), sequence };
        let site = site.addressed(&envelope, self.selection).doing(self.names.op(op), self.selection);
        if message.end == Ticks(0) {
            let (site, path, position) = (*site, object.path.clone(), correlation);
            let call = OpenCall { key: KEY, site, path, start, position, left_by: None, sampled_site: None };
            self.thread.open_call(call, self.rows, &self.image.origin);
        } else {
            let span = span(self.thread.tid, start, self.time(message.end), true);
            self.message_returned(site, object, Outcome { span, position: correlation, bytes, errno: 0 });
        }
        Some(())
    }

    pub(super) fn message_end(&mut self, record: &MessageEnd) {
        let Some(call) = self.thread.take_call(KEY) else { return };
        let span = span(self.thread.tid, call.start, self.time(record.end), true);
        let outcome = Outcome { span, position: call.position, bytes: i64::from(record.size) - 1, errno: 0 };
        self.message_returned(call.site.into(), &File::new(call.path, self.selection), outcome);
    }

    fn message_returned(&mut self, site: Box<CallSite>, object: &File, outcome: Outcome) {
        let is_awaited = outcome.position >= 0 && outcome.bytes < 0 && site.op == *self.names.op(Op::Receive);
        if !is_awaited {
            return self.fold_or_push(&site, object, outcome);
        }
        let as_sampled = site.is_runtime.then(|| self.as_sampled(&site, &outcome)).flatten();
        let receive = Posted { site: as_sampled.unwrap_or(site), object: object.path.clone(), outcome };
        self.image.receives.post(receive, self.rows, &self.image.origin);
    }

    #[inline(never)]
    pub(super) fn polls(&mut self, polls: &Polls, slots: &mut Slots) -> Option<()> {
        let (start, end) =
            (self.time(polls.start), self.time(Ticks(polls.start.0.saturating_add(polls.ticks))));
        let used = SlotsUsed { site: polls.site, file: NO_SLOT, is_hold: false };
        let (site, nothing) = self.resolve(slots, used, start)?;
        let mut span = span(self.thread.tid, start, end, true);
        span.count = polls.count.into();
        let outcome = Outcome { span, position: UNKNOWN, bytes: UNKNOWN, errno: 0 };
        let as_sampled = site.is_runtime.then(|| self.as_sampled(site, &outcome)).flatten();
        push_call(
            self.rows,
            &self.image.origin,
            as_sampled.as_deref().unwrap_or(site),
            &nothing.path,
            outcome,
        );
        Some(())
    }
}

//! The records of calls, waits and holds.

use super::Reading;
use crate::clock::EpochNs;
use crate::decode::holders::OpenHold;
use crate::decode::slots::{CallSite, File, Precedent, Slots, SlotsUsed};
use crate::decode::thread::{OpenCall, Outcome, push_call, span};
use crate::diagnostics::Diagnostic;
use wakeline_spool::record::{self, UNKNOWN};
use wakeline_spool::{NO_SLOT, Ticks, WaitOutcome};
use wakeline_trace::Table;

impl Reading<'_> {
    #[inline(never)]
    pub(super) fn call(&mut self, call: &record::Call, slots: &mut Slots) -> Option<()> {
        let start = self.time(call.start);
        let end = (call.end != Ticks(0)).then(|| self.time(call.end));
        let envelope = slots.envelope_of(call);
        let (site, file) =
            self.resolve(slots, SlotsUsed { site: call.site, file: call.file, is_hold: false }, start)?;
        let addressed = envelope.map(|envelope| site.addressed(&envelope, self.selection));
        let site = addressed.as_deref().unwrap_or(site);
        self.thread.moved_on(start, site);
        if site.is_ours || (site.is_io && !self.census.filters.paths.note(file.is_kept)) {
            return Some(());
        }
        let record::Call { position, bytes, errno, .. } = *call;
        let Some(end) = end else {
            if site.is_launch {
                self.launch_began(site, position, start);
            }
            let (key, site, path) = ((call.start.0, call.site), site.clone(), file.path.clone());
            self.thread.open_call(
                OpenCall { key, site, path, start, position, left_by: None, sampled_site: None },
                self.rows,
                &self.image.origin,
            );
            return Some(());
        };
        self.image.unknown_paths +=
            i64::from(file.path.get().is_none() && call.file != NO_SLOT && errno == 0 && site.is_io);
        let outcome = Outcome { span: span(self.thread.tid, start, end, true), position, bytes, errno };
        if site.is_gpu {
            self.gpu_call_ended(site, bytes, call.end, end);
        }
        let longest_ns = if site.is_runtime { self.sightings.shortest_ns() - 1 } else { i64::MAX };
        let is_plain = site.is_io && envelope.is_none() && self.selection.fold_under_ns == 0;
        self.fold_or_push(site, file, outcome);
        if is_plain && end.since(start) <= longest_ns {
            slots.set_precedent(call, Precedent { model: self.rows.of(Table::Io).last(), longest_ns });
        }
        Some(())
    }

    #[inline(always)]
    pub(super) fn resolve<'s>(
        &mut self,
        slots: &'s mut Slots,
        used: SlotsUsed,
        at: EpochNs,
    ) -> Option<(&'s CallSite, &'s File)> {
        let (rows, origin) = (&mut *self.rows, &self.image.origin);
        let complain =
            |cause: String| rows.diagnose(origin, at, Diagnostic::SymbolsUnreadable, Some(1), &cause);
        slots.resolve(used, self.names, self.symbols, self.selection, complain)
    }

    #[inline(always)]
    pub(super) fn fold_or_push(&mut self, site: &CallSite, file: &File, outcome: Outcome) {
        let as_sampled = if site.is_runtime { self.as_sampled(site, &outcome) } else { None };
        let site = as_sampled.as_deref().unwrap_or(site);
        if site.is_launch {
            self.launch_returned(site, &outcome);
        }
        let (rows, origin) = (&mut *self.rows, &self.image.origin);
        // Folding a launch would part it from its work on the device.
        if outcome.span.dur_ns < self.selection.fold_under_ns
            && (site.is_io || site.is_wait || outcome.position < 0)
        {
            let interval_end = self.selection.interval_end(EpochNs(outcome.span.start_ns));
            self.thread.folds.add(site, file, outcome, interval_end, rows, origin);
        } else {
            push_call(rows, origin, site, &file.path, outcome);
        }
    }

    #[inline(never)]
    pub(super) fn as_sampled(
        &self,
        call: &CallSite,
        Outcome { span, .. }: &Outcome,
    ) -> Option<Box<CallSite>> {
        let during = EpochNs(span.start_ns)..EpochNs(span.start_ns.saturating_add(span.dur_ns));
        let site = self.sightings.during((self.image.pid.namespace, self.thread.tid), during)?;
        Some(call.called_from(site, self.selection).into())
    }

    fn waited(&self, start: EpochNs, end: EpochNs, position: i64) -> Outcome {
        Outcome { span: span(self.thread.tid, start, end, true), position, bytes: UNKNOWN, errno: 0 }
    }

    pub(super) fn wait_end(&mut self, record: &record::WaitEnd, slots: &mut Slots) {
        let (key, end) = ((record.start.0, record.site), self.time(record.end));
        let Some(call) = self.thread.take_call(key) else {
            let start = self.time(record.start);
            let outcome = self.waited(start, end, UNKNOWN);
            return self.thread.return_early(key, outcome);
        };
        let outcome = self.waited(call.start, end, call.position);
        match record.outcome {
            WaitOutcome::Kept => {
                self.fold_or_push(&call.site, &File::new(call.path, self.selection), outcome)
            }
            WaitOutcome::Renamed => {
                let file = slots.file(record.file, self.symbols, self.selection);
                self.fold_or_push(&call.site, file, outcome);
            }
            WaitOutcome::Withdrawn => {}
        }
    }

    pub(super) fn hold(&mut self, hold: &record::Hold, slots: &mut Slots) -> Option<()> {
        // Its start may be that of another thread's wait, and so say nothing of this thread.
        let (start, end) = (self.clock.at(hold.start), self.time(hold.end));
        let (site, lock) =
            self.resolve(slots, SlotsUsed { site: hold.site, file: hold.file, is_hold: true }, end)?;
        self.image.lock_holders.note(&lock.path, end, None);
        self.fold_or_push(site, lock, self.waited(start, end, UNKNOWN));
        Some(())
    }

    pub(super) fn holder(&mut self, holder: &record::Holder, slots: &mut Slots) -> Option<()> {
        let (start, at) = (self.clock.at(holder.start), self.time(holder.at));
        let (site, lock) =
            self.resolve(slots, SlotsUsed { site: holder.site, file: holder.file, is_hold: true }, at)?;
        let hold =
            OpenHold { tid: holder.tid, is_foreign: holder.is_foreign != 0, site: site.clone(), start };
        self.image.lock_holders.note(&lock.path, at, Some(hold));
        Some(())
    }

    pub(super) fn returned(&mut self, record: &record::Return) {
        let record::Return { site, errno, start, position, bytes, end } = *record;
        let (call, end) = (self.thread.take_call((start.0, site)), self.time(end));
        let began = call.as_ref().map_or_else(|| self.time(start), |call| call.start);
        let outcome = Outcome { span: span(self.thread.tid, began, end, true), position, bytes, errno };
        if let Some(call) = call.as_ref().filter(|call| call.site.is_gpu) {
            self.gpu_call_ended(&call.site, bytes, record.end, end);
        }
        match call {
            Some(call) => self.fold_or_push(&call.site, &File::new(call.path, self.selection), outcome),
            None => self.thread.return_early((start.0, site), outcome),
        }
    }
}

//! Decoding the records of one chunk.

use super::census::Census;
use super::holders::OpenHold;
use super::image::{Birth, Ending, Image, Pid};
use super::names::{Label, Names};
use super::selection::Selection;
use super::slots::{CallSite, File, Slots, SlotsUsed};
use super::thread::{OpenCall, OpenRegion, Outcome, Thread, known, push_call, span};
use crate::clock::{Clock, EpochNs};
use crate::diagnostics::Diagnostic;
use crate::output::Rows;
use crate::samples::Sightings;
use crate::symbols::Symbolizer;
use wakeline_settings::Settings;
use wakeline_spool::record::{self, Record, UNKNOWN};
use wakeline_spool::{GpuKind, NO_SLOT, Owner, Source, Ticks, Trouble, WaitOutcome};
use wakeline_trace::Text;
use wakeline_trace::tables::{CounterRow, GpuRow};

/// What is kept between chunks only to save work.
pub struct Decoder {
    selection: Selection,
    names: Names,
    pub symbols: Symbolizer,
    pub sightings: Sightings,
}

struct Reading<'a> {
    selection: &'a Selection,
    names: &'a mut Names,
    symbols: &'a mut Symbolizer,
    sightings: &'a Sightings,
    clock: &'a mut Clock,
    census: &'a mut Census,
    rows: &'a mut Rows,
    number: u64,
    lane: u32,
    image: Image,
    thread: Thread,
}

impl Decoder {
    pub fn new(settings: &Settings) -> Self {
        Self {
            selection: Selection::new(settings),
            names: Names::default(),
            symbols: Symbolizer::default(),
            sightings: Sightings::default(),
        }
    }

    /// Decodes `bytes` from `new_from` on. `None` means that it met damage and stopped there.
    pub fn decode(
        &mut self,
        owner: &Owner,
        bytes: &[u8],
        new_from: usize,
        clock: &mut Clock,
        census: &mut Census,
        rows: &mut Rows,
    ) -> Option<()> {
        if let Some(rank) = owner.rank_plus_one.checked_sub(1) {
            census.filters.ranks.note(census.keeps_rank(rank.into()));
        }
        let mut image = census.take_image(owner);
        let thread = image.threads.remove(&owner.thread).unwrap_or_else(|| Thread::new(owner.tid));
        let Self { selection, names, symbols, sightings } = self;
        let mut reading = Reading {
            selection,
            names,
            symbols,
            sightings,
            clock,
            census,
            rows,
            number: owner.image.into(),
            lane: owner.lane,
            image,
            thread,
        };
        let result = reading.read(bytes, new_from);
        let Reading { mut image, mut thread, .. } = reading;
        thread.note_python_sites(|since| {
            sightings.during((owner.namespace, owner.tid), since..EpochNs(i64::MAX))
        });
        image.threads.insert(owner.thread, thread);
        census.give_back(owner, image);
        result
    }
}

/// A signal handler's functions may be in another lane, which is read out of order with the first.
fn stack_of(source: Source, domain: u16, lane: u32) -> u32 {
    let domain = if source == Source::Function { lane as u16 } else { domain };
    (source as u32) << 16 | u32::from(domain)
}

impl Reading<'_> {
    fn read(&mut self, bytes: &[u8], new_from: usize) -> Option<()> {
        let mut slots = Slots::new(self.image.origin.process);
        let (mut old, mut new) = bytes.split_at(new_from.min(bytes.len()));
        while !old.is_empty() && !new.is_empty() {
            let (record, text) = Record::take(&mut old)?;
            slots.define(&record, text)?;
        }
        while !new.is_empty() {
            match Record::take(&mut new)? {
                (Record::Call(call), _) => self.call(&call, &mut slots)?,
                (Record::WaitEnd(end), _) => self.wait_end(&end, &mut slots),
                (Record::Hold(hold), _) => self.hold(&hold, &mut slots)?,
                (Record::Holder(holder), _) => self.holder(&holder, &mut slots)?,
                (Record::RegionBegin(begin), text) => {
                    let region = self.region(begin.source, text, Some(begin.depth), begin.at);
                    self.nest(stack_of(begin.source, begin.domain, self.lane), begin.depth, region);
                }
                (Record::CodeBegin(begin), _) => self.code_region(&begin, &mut slots)?,
                (Record::RegionEnd(end), _) => {
                    let at = self.time(end.at);
                    self.thread.unwind(
                        stack_of(end.source, end.domain, self.lane),
                        end.depth,
                        at,
                        true,
                        self.rows,
                        &self.image.origin,
                    );
                }
                (record, text) => {
                    slots.define(&record, text)?;
                    self.other_event(&record, text);
                    self.life_event(&record, text);
                }
            }
        }
        Some(())
    }

    #[inline(always)]
    fn time(&mut self, ticks: Ticks) -> EpochNs {
        self.thread.saw(self.clock.at(ticks))
    }

    #[inline(always)]
    fn call(&mut self, call: &record::Call, slots: &mut Slots) -> Option<()> {
        let start = self.time(call.start);
        let end = (call.end != Ticks(0)).then(|| self.time(call.end));
        let (site, file) =
            self.resolve(slots, SlotsUsed { site: call.site, file: call.file, is_hold: false }, start)?;
        let (rows, origin) = (&mut *self.rows, &self.image.origin);
        self.thread.moved_on(start, site);
        if site.is_ours || (site.is_io && !self.census.filters.paths.note(file.is_kept)) {
            return Some(());
        }
        let record::Call { position, bytes, errno, .. } = *call;
        let Some(end) = end else {
            let (key, site, path) = ((call.start.0, call.site), site.clone(), file.path.clone());
            self.thread.open_call(
                OpenCall { key, site, path, start, position, left_by: None, python_site: None },
                rows,
                origin,
            );
            return Some(());
        };
        self.image.unknown_paths +=
            i64::from(file.path.get().is_none() && call.file != NO_SLOT && errno == 0 && site.is_io);
        let outcome = Outcome { span: span(self.thread.tid, start, end, true), position, bytes, errno };
        self.fold_or_push(site, file, outcome);
        Some(())
    }

    #[inline(always)]
    fn resolve<'s>(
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
    fn fold_or_push(&mut self, site: &CallSite, file: &File, outcome: Outcome) {
        let from_python = if site.is_interpreter { self.in_python(site, &outcome) } else { None };
        let site = from_python.as_deref().unwrap_or(site);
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
    fn in_python(&self, call: &CallSite, Outcome { span, .. }: &Outcome) -> Option<Box<CallSite>> {
        let during = EpochNs(span.start_ns)..EpochNs(span.start_ns.saturating_add(span.dur_ns));
        let site = self.sightings.during((self.image.pid.namespace, self.thread.tid), during)?;
        Some(call.called_from(site, self.selection).into())
    }

    fn waited(&self, start: EpochNs, end: EpochNs, position: i64) -> Outcome {
        Outcome { span: span(self.thread.tid, start, end, true), position, bytes: UNKNOWN, errno: 0 }
    }

    fn wait_end(&mut self, record: &record::WaitEnd, slots: &mut Slots) {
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

    fn hold(&mut self, hold: &record::Hold, slots: &mut Slots) -> Option<()> {
        // Its start may be that of another thread's wait, and so say nothing of this thread.
        let (start, end) = (self.clock.at(hold.start), self.time(hold.end));
        let (site, lock) =
            self.resolve(slots, SlotsUsed { site: hold.site, file: hold.file, is_hold: true }, end)?;
        self.image.lock_holders.note(&lock.path, end, None);
        self.fold_or_push(site, lock, self.waited(start, end, UNKNOWN));
        Some(())
    }

    fn holder(&mut self, holder: &record::Holder, slots: &mut Slots) -> Option<()> {
        let (start, at) = (self.clock.at(holder.start), self.time(holder.at));
        let (site, lock) =
            self.resolve(slots, SlotsUsed { site: holder.site, file: holder.file, is_hold: true }, at)?;
        let hold =
            OpenHold { tid: holder.tid, is_foreign: holder.is_foreign != 0, site: site.clone(), start };
        self.image.lock_holders.note(&lock.path, at, Some(hold));
        Some(())
    }

    #[inline(always)]
    fn region(&mut self, source: Source, text: &[u8], depth: Option<u16>, at: Ticks) -> OpenRegion {
        let (label, start) = (self.names.label(text), self.time(at));
        OpenRegion { tid: self.thread.tid, source: self.names.source(source).clone(), label, depth, start }
    }

    #[inline(always)]
    fn nest(&mut self, stack: u32, depth: u16, region: OpenRegion) {
        self.thread.unwind(stack, depth, region.start, false, self.rows, &self.image.origin).push(region);
    }

    fn code_region(&mut self, begin: &record::CodeBegin, slots: &mut Slots) -> Option<()> {
        let start = self.time(begin.at);
        let (rows, origin) = (&mut *self.rows, &self.image.origin);
        let complain =
            |cause: String| rows.diagnose(origin, start, Diagnostic::SymbolsUnreadable, Some(1), &cause);
        let label = slots.label(begin.site, self.symbols, complain)?.clone();
        let (tid, source) = (self.thread.tid, self.names.source(begin.source).clone());
        let region = OpenRegion { tid, source, label, depth: Some(begin.depth), start };
        self.nest(stack_of(begin.source, 0, self.lane), begin.depth, region);
        Some(())
    }

    #[inline(never)]
    fn other_event(&mut self, record: &Record, text: &[u8]) {
        match *record {
            Record::Return(record::Return { site, errno, start, position, bytes, end }) => {
                let outcome = Outcome {
                    span: span(self.thread.tid, self.time(start), self.time(end), true),
                    position,
                    bytes,
                    errno,
                };
                match self.thread.take_call((start.0, site)) {
                    Some(call) => {
                        let end = self.time(end);
                        let outcome =
                            Outcome { span: span(self.thread.tid, call.start, end, true), ..outcome };
                        self.fold_or_push(&call.site, &File::new(call.path, self.selection), outcome);
                    }
                    None => self.thread.return_early((start.0, site), outcome),
                }
            }
            Record::RangeBegin(begin) => {
                let region = self.region(begin.source, text, None, begin.at);
                self.image.ranges.begin(begin.id, region, self.rows, &self.image.origin);
            }
            Record::RangeEnd(end) => {
                let at = self.time(end.at);
                self.image.ranges.end(end.id, at, self.rows, &self.image.origin);
            }
            Record::Mark(mark) => {
                let region = self.region(mark.source, text, None, mark.at);
                region.push(self.rows, &self.image.origin, region.start, true);
            }
            Record::Step(step) => {
                let mut region = self.region(Source::Wakeline, b"step", None, step.at);
                region.label.args = format!("{{\"step\":{}}}", step.number).into();
                region.push(self.rows, &self.image.origin, region.start, true);
            }
            Record::Counter(counter) => self.counter(&counter, text),
            Record::Gpu(work) => self.gpu_work(&work, text),
            Record::Notice(notice) => {
                let (at, detail) = (self.time(notice.at), String::from_utf8_lossy(text));
                let cause = match notice.trouble {
                    Trouble::AsyncIo => format!("The program calls {detail} to do asynchronous I/O"),
                    Trouble::DeepBinding => format!("A library bypasses the hooks through {detail}"),
                    Trouble::RuntimeUnseen => {
                        format!("A parallel runtime is not recorded because of {detail}")
                    }
                    Trouble::CudaUnavailable | Trouble::GpuRecordsLost => detail.trim_end_matches('.').into(),
                };
                self.rows.diagnose(
                    &self.image.origin,
                    at,
                    notice.trouble.into(),
                    known(notice.count),
                    &cause,
                );
            }
            _ => {}
        }
    }

    fn counter(&mut self, counter: &record::Counter, text: &[u8]) {
        let (time, label) = (self.time(counter.at), self.names.label(text));
        self.rows.push(&CounterRow {
            origin: &self.image.origin,
            tid: Some(self.thread.tid.into()),
            device: None,
            time_ns: time.0,
            dur_ns: None,
            name: &label.name,
            dimensions: &Text::NULL,
            value: Some(counter.value).filter(|value| !value.is_nan()),
            unit: &Text::NULL,
            kind: &self.names.level,
            scope: &self.names.thread,
            correlation: None,
        });
    }

    fn gpu_work(&mut self, work: &record::Gpu, text: &[u8]) {
        let Label { name, args } = &self.names.kernel(text);
        if work.kind == GpuKind::Kernel
            && !self.census.filters.kernels.note(self.selection.keeps_kernel(name))
        {
            return;
        }
        self.rows.push(&GpuRow {
            origin: &self.image.origin,
            span: span(
                work.tid,
                self.clock.at_monotonic(work.start),
                self.clock.at_monotonic(work.end),
                true,
            ),
            device: known(work.device),
            stream: known(work.stream),
            kind: self.names.gpu_kind(work.kind),
            name,
            bytes: known(work.bytes),
            correlation: known(work.correlation),
            shift_ns: 0,
            args,
        });
    }

    /// The starts and ends of processes and threads.
    #[inline(never)]
    fn life_event(&mut self, record: &Record, text: &[u8]) {
        let child = |pid| Pid { number: pid, ..self.image.pid };
        match *record {
            Record::ImageStart(start) => {
                (self.image.start, self.image.parent_pid) = (Some(self.time(start.at)), start.parent_pid);
                if start.forked_from != 0 {
                    (self.image.birth, self.image.parent) = (Birth::Forked, Some(start.forked_from.into()));
                }
            }
            Record::Command(_) => self.image.set_command(text),
            Record::Exec(exec) => {
                let at = self.time(exec.at);
                self.census.cancel_launch(&mut self.image);
                self.image.successor =
                    Some(self.census.launched(self.image.pid, Birth::Executed, Some(self.number), text, at));
            }
            Record::ExecFailed(_) => self.census.cancel_launch(&mut self.image),
            Record::Exit(exit) => {
                self.image.exit = Some(Ending { status: i32::from(exit.code) << 8, at: self.time(exit.at) })
            }
            Record::Spawned(spawned) => {
                let (pid, at) = (child(spawned.pid), self.time(spawned.at));
                self.census.spawned(pid, self.number, text, at);
            }
            Record::Reaped(reaped) => {
                let (pid, since) = (child(reaped.pid), self.time(reaped.since));
                let ending = Ending { status: reaped.status as i32, at: self.time(reaped.at) };
                self.census.reaped(pid, self.number, since, ending);
            }
            Record::Detached(detached) => {
                let at = self.time(detached.at);
                self.rows.diagnose(
                    &self.image.origin,
                    at,
                    Diagnostic::NestedWakeline,
                    Some(1),
                    "The job runs Wakeline, which is not recorded",
                );
            }
            Record::Holding(holding) => {
                let held = &mut self.image.holds[holding.condition as usize];
                *held = held.wrapping_add(holding.change as i32);
            }
            Record::ThreadStart(start) => {
                let at = self.time(start.at);
                self.thread.note_kernel_name(Text::escape(text), at);
            }
            Record::ThreadName(name) => {
                let at = self.time(name.at);
                if name.tid == self.thread.tid {
                    self.thread.rename(Text::escape(text), at);
                } else {
                    self.image.thread_names.insert(name.tid, (Text::escape(text), at));
                }
            }
            Record::ThreadEnd(end) => {
                let at = self.time(end.at);
                self.thread.end = Some(at);
                self.thread.note_kernel_name(Text::escape(text), at);
            }
            _ => {}
        }
    }
}

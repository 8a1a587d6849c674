//! Decoding the records of one chunk.

use super::census::Census;
use super::image::{Birth, Ending, Image, Pid};
use super::names::{Label, Names};
use super::slots::Slots;
use super::thread::{OpenCall, OpenRegion, Outcome, Thread, known, push_call, span};
use crate::clock::{Clock, EpochNs};
use crate::diagnostics::Diagnostic;
use crate::output::Rows;
use crate::symbols::Symbolizer;
use wakeline_spool::record::{self, Record};
use wakeline_spool::{Owner, Source, Ticks, Trouble};
use wakeline_trace::Text;
use wakeline_trace::tables::{CounterRow, GpuRow};

/// What is kept between chunks only to save work.
#[derive(Default)]
pub struct Decoder {
    names: Names,
    symbols: Symbolizer,
}

struct Reading<'a> {
    names: &'a mut Names,
    symbols: &'a mut Symbolizer,
    clock: &'a mut Clock,
    census: &'a mut Census,
    rows: &'a mut Rows,
    number: u64,
    image: Image,
    thread: Thread,
}

impl Decoder {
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
        let mut image = census.take_image(owner);
        let thread = image.threads.remove(&owner.thread).unwrap_or_else(|| Thread::new(owner.tid));
        let (names, symbols) = (&mut self.names, &mut self.symbols);
        let mut reading =
            Reading { names, symbols, clock, census, rows, number: owner.image.into(), image, thread };
        let result = reading.read(bytes, new_from);
        let Reading { mut image, thread, .. } = reading;
        image.threads.insert(owner.thread, thread);
        census.give_back(owner, image);
        result
    }
}

fn stack_of(source: Source, domain: u16) -> u32 {
    (source as u32) << 16 | u32::from(domain)
}

impl Reading<'_> {
    fn read(&mut self, bytes: &[u8], new_from: usize) -> Option<()> {
        let mut slots = Slots::new();
        let (mut old, mut new) = bytes.split_at(new_from.min(bytes.len()));
        while !old.is_empty() && !new.is_empty() {
            let (record, text) = Record::take(&mut old)?;
            slots.define(&record, text)?;
        }
        while !new.is_empty() {
            match Record::take(&mut new)? {
                (Record::Call(call), _) => self.call(&call, &mut slots)?,
                (Record::RegionBegin(begin), text) => {
                    let region = self.region(begin.source, text, Some(begin.depth), begin.at);
                    let stack = stack_of(begin.source, begin.domain);
                    self.thread
                        .unwind(stack, begin.depth, region.start, false, self.rows, &self.image.origin)
                        .push(region);
                }
                (Record::RegionEnd(end), _) => {
                    let at = self.time(end.at);
                    self.thread.unwind(
                        stack_of(end.source, end.domain),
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
        let (rows, origin) = (&mut *self.rows, &self.image.origin);
        let complain =
            |cause: String| rows.diagnose(origin, start, Diagnostic::SymbolsUnreadable, Some(1), &cause);
        let (site, path) = slots.resolve(call, self.names, self.symbols, complain)?;
        self.thread.moved_on(start, site);
        let record::Call { position, bytes, errno, .. } = *call;
        if let Some(end) = end {
            self.image.unknown_paths += i64::from(path.get().is_none() && site.is_io && errno == 0);
            push_call(
                rows,
                origin,
                site,
                path,
                Outcome { span: span(self.thread.tid, start, end, true), position, bytes, errno },
            );
        } else {
            let key = (call.start.0, call.site);
            self.thread.open_call(
                OpenCall { key, site: site.clone(), path: path.clone(), start, position, left_by: None },
                rows,
                origin,
            );
        }
        Some(())
    }

    #[inline(always)]
    fn region(&mut self, source: Source, text: &[u8], depth: Option<u16>, at: Ticks) -> OpenRegion {
        let (label, start) = (self.names.label(text), self.time(at));
        OpenRegion { tid: self.thread.tid, source: self.names.source(source).clone(), label, depth, start }
    }

    #[inline(never)]
    fn other_event(&mut self, record: &Record, text: &[u8]) {
        match *record {
            Record::Return(record::Return { site, errno, start, position, bytes, end }) => {
                let end = self.time(end);
                if let Some(call) = self.thread.take_call((start.0, site)) {
                    let span = span(self.thread.tid, call.start, end, true);
                    push_call(
                        self.rows,
                        &self.image.origin,
                        &call.site,
                        &call.path,
                        Outcome { span, position, bytes, errno },
                    );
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

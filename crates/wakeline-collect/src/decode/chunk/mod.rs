//! Decoding the records of one chunk.

mod annotations;
mod calls;
mod echoes;
mod gpu_counts;
mod gpu_work;
mod life;
mod messages;

use super::census::Census;
use super::image::Image;
use super::names::Names;
use super::selection::Selection;
use super::slots::Slots;
use super::thread::{OpenRegion, Thread, known};
use crate::clock::{Clock, EpochNs};
use crate::counting::{Counts, Scope, Stretch};
use crate::diagnostics::Diagnostic;
use crate::output::Rows;
use crate::samples::Sightings;
use crate::symbols::Symbolizer;
use std::ops::Range;
use wakeline_settings::Settings;
use wakeline_spool::record::{self, Record};
use wakeline_spool::{Owner, Source, Ticks, Trouble};
use wakeline_trace::Text;
use wakeline_trace::tables::CounterRow;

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
        thread.note_sampled_sites(|since| {
            sightings.during((owner.namespace, owner.tid), since..EpochNs(i64::MAX))
        });
        image.threads.insert(owner.thread, thread);
        census.give_back(owner, image);
        result
    }
}

/// If the counters were opened anew meanwhile, each value is unknown.
fn increase(baseline: &Counts, counts: Counts) -> Counts {
    if baseline.0.first() == counts.0.first() { counts.since(baseline) } else { Counts::default() }
}

/// A signal handler's functions may be in another lane, which is read out of order with the first.
fn stack_of(source: Source, domain: u16, lane: u32) -> u32 {
    let domain = if source == Source::Function { lane as u16 } else { domain };
    (source as u32) << 16 | u32::from(domain)
}

impl Reading<'_> {
    fn read(&mut self, bytes: &[u8], new_from: usize) -> Option<()> {
        let mut slots = Slots::new(self.image.origin.process);
        let mut leaves = echoes::Leaves::default();
        let (mut old, mut new) = bytes.split_at(new_from.min(bytes.len()));
        while !old.is_empty() && !new.is_empty() {
            let (record, text) = Record::take(&mut old)?;
            slots.define(&record, text)?;
        }
        while !new.is_empty() {
            match Record::take(&mut new)? {
                (Record::Call(call), _) => {
                    self.call(&call, &mut slots)?;
                    self.echo_calls(&mut new, &mut slots);
                }
                (record @ Record::File(_), text) => {
                    slots.define(&record, text)?;
                    self.annotation(&record, text);
                    self.echo_calls(&mut new, &mut slots);
                }
                (Record::Message(message), _) => self.message(message, &mut slots)?,
                (Record::MessageBegin(begin), _) => self.message_begin(begin, &mut new, &mut slots)?,
                (Record::Polls(polls), _) => self.polls(&polls, &mut slots)?,
                (Record::WaitEnd(end), _) => self.wait_end(&end, &mut slots),
                (Record::Hold(hold), _) => self.hold(&hold, &mut slots)?,
                (Record::Holder(holder), _) => self.holder(&holder, &mut slots)?,
                (Record::GpuCounts(counts), text) => self.gpu_counts(&counts, text)?,
                (Record::RegionBegin(begin), text) => {
                    self.begin_region(begin, text, &mut new, slots.changes, &mut leaves)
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
                    slots.forget_precedents();
                    self.other_event(&record, text);
                    self.life_event(&record, text);
                    self.annotation(&record, text);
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
    fn region(&mut self, source: Source, text: &[u8], depth: Option<u16>, at: Ticks) -> OpenRegion {
        let (label, start) = (self.names.label(text), self.time(at));
        OpenRegion {
            tid: self.thread.tid,
            source: self.names.source(source).clone(),
            label,
            depth,
            start,
            baseline: None,
        }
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
        let region = OpenRegion { tid, source, label, depth: Some(begin.depth), start, baseline: None };
        self.nest(stack_of(begin.source, 0, self.lane), begin.depth, region);
        Some(())
    }

    #[inline(never)]
    fn other_event(&mut self, record: &Record, text: &[u8]) {
        match *record {
            Record::Return(record) => self.returned(&record),
            Record::MessageEnd(end) => self.message_end(&end),
            Record::Delivery(delivery) => {
                self.image.receives.deliver(&delivery, self.rows, &self.image.origin)
            }
            Record::World(world) => {
                (self.image.origin.rank, self.image.world_size) = (Some(world.rank.into()), Some(world.size));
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
            Record::RegionBaseline(record::RegionBaseline { source, domain, depth }) => {
                if let Some(region) = self.thread.innermost(stack_of(source, domain, self.lane), depth) {
                    region.baseline = Some(Counts::from_bytes(text).into());
                }
            }
            Record::RegionCounts(end) => {
                let (stack, at) = (stack_of(end.source, end.domain, self.lane), self.time(end.at));
                self.region_counts(stack, end.depth, at, text);
                self.thread.unwind(stack, end.depth, at, true, self.rows, &self.image.origin);
            }
            Record::Gpu(work) => self.gpu_work(&work, text),
            Record::GpuSample(sample) => self.gpu_sample(&sample, text),
            Record::GpuMemory(memory) => self.gpu_memory(&memory),
            Record::Notice(notice) => {
                let (at, detail) = (self.time(notice.at), String::from_utf8_lossy(text));
                let cause = match notice.trouble {
                    Trouble::AsyncIo => format!("The program calls {detail} to do asynchronous I/O"),
                    Trouble::DeepBinding => format!("A library bypasses the hooks through {detail}"),
                    Trouble::ThreadUncounted => {
                        let cause = std::io::Error::from_raw_os_error(
                            text.first().map_or(0, |errno| i32::from(*errno)),
                        );
                        format!("A thread could not open, keep or hand over its counters: {cause}")
                    }
                    Trouble::RuntimeUnseen => {
                        format!("A parallel runtime is not recorded because of {detail}")
                    }
                    Trouble::CudaUnavailable
                    | Trouble::GpuRecordsLost
                    | Trouble::GpuCountersUnavailable
                    | Trouble::PcSamplesLost
                    | Trouble::MpiUnrecorded
                    | Trouble::MpiUnmatched
                    | Trouble::TorchUnseen
                    | Trouble::ToolFailed
                    | Trouble::PapiUncounted
                    | Trouble::RocmPath
                    | Trouble::RocmUnavailable
                    | Trouble::PcSamplingUnavailable => detail.trim_end_matches('.').into(),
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
        self.rows.note_own_counter(time);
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
            region: &Text::NULL,
            coverage: None,
        });
    }

    fn region_counts(&mut self, stack: u32, depth: u16, end: EpochNs, text: &[u8]) -> Option<()> {
        let region = self.thread.innermost(stack, depth)?;
        let (baseline, name, start) = (region.baseline.take()?, region.label.name.clone(), region.start);
        self.push_counts(&name, start..end, &increase(&baseline, Counts::from_bytes(text)));
        Some(())
    }

    fn push_counts(&mut self, region: &Text, times: Range<EpochNs>, counts: &Counts) {
        let scope = Scope::Region(Some(self.thread.tid), region);
        let stretch = Stretch { origin: &self.image.origin, scope, times };
        self.census.formulas.push_counts(self.rows, &stretch, counts, &mut self.image.totals);
    }
}

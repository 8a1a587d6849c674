//! An image's work on devices, between its records and its rows.
//!
//! Work is held for a while, for two reasons: its launch is in another thread's chunk, which may not
//! have been read; and later work of its stream may yet push it back. What is held is part of every
//! checkpoint, and shows in the trace as provisional rows.

mod launches;
mod moves;
mod repair;
mod store;

use super::names::Label;
use super::thread::{known, span};
use crate::clock::{Clock, EpochNs};
use crate::output::Rows;
use launches::{Launch, Launches};
use moves::Moves;
use repair::{Placed, Timing};
use serde::{Deserialize, Serialize};
use store::{Id, Pool, Recent, saved_as_tuple};
use wakeline_spool::record::Gpu;
use wakeline_spool::{GpuKind, Ticks};
use wakeline_trace::Text;
use wakeline_trace::tables::{GpuRow, Origin, Site};

/// Work is held this long after the host saw it finished, unless much more follows it.
const HOLD_NS: i64 = 10_000_000_000;
/// How much of the newest work is held while the devices' clocks have been sound, and after that.
const HELD_IF_SOUND: usize = 1 << 11;
const HELD_IF_SKEWED: usize = 1 << 15;
/// Past this, work no longer waits for its launch.
const MAX_HELD: usize = 1 << 17;

/// Where work was launched.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Credit {
    pub region: Text,
    pub site: Site,
}

saved_as_tuple! {
    Work {
        timing: Timing,
        device: i64,
        stream: i64,
        kind: u8,
        /// Its name and arguments; `None` if a filter has left it out.
        label: Option<[Id; 2]>,
        bytes: i64,
        correlation: i64,
        /// `None` until its launch is found.
        credit: Option<Id>,
    }
}

impl Work {
    fn look_for_launch(&mut self, launches: &mut Launches) {
        if let Some(launch) = launches.answer(self.correlation) {
            // The same ticks can give another nanosecond later, when the clock has fewer anchors.
            (self.timing.launched, self.timing.tid) = (Some(launch.start), launch.tid);
            self.credit = Some(launch.credit);
        }
    }

    fn awaits_launch(&self) -> bool {
        self.credit.is_none() && self.timing.launched.is_some()
    }

    fn is_older_than(&self, time: i64) -> bool {
        self.timing.observed.unwrap_or(self.timing.start) <= time
    }

    fn stream_key(&self) -> i64 {
        self.device.rotate_right(12) ^ self.stream
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct GpuWork {
    launches: Launches,
    /// By ticks, the ends of calls that may have waited for a device, as their rows have them.
    sync_ends: Recent<i64, 1024>,
    held: Vec<Work>,
    /// How much was still held after the last release.
    left_over: usize,
    /// By stream.
    last_released: Recent<Placed, 1024>,
    texts: Pool<Text>,
    credits: Pool<Credit>,
    moves: Moves,
}

impl GpuWork {
    pub fn launched(&mut self, correlation: i64, tid: u32, start: EpochNs, function: &Text, credit: Credit) {
        self.sweep();
        let is_graph = function.get().is_some_and(|name| name.contains("Graph"));
        let launch = Launch { tid, start: start.0, credit: self.credits.add(credit), is_graph };
        self.launches.note(correlation, launch);
    }

    pub fn launched_nothing(&mut self, correlation: i64) {
        self.launches.expect_no_work(correlation);
    }

    pub fn synchronised(&mut self, ticks: Ticks, end: EpochNs) {
        self.sync_ends.insert(ticks.0 as i64, end.0);
    }

    pub fn arrived(&mut self, record: &Gpu, label: Option<Label>, clock: &mut Clock) {
        let start = clock.at_monotonic(record.start);
        let mut time = |ticks: Ticks| (ticks != Ticks(0)).then(|| clock.at(ticks).0);
        let mut work = Work {
            timing: Timing {
                tid: record.tid,
                start: start.0,
                launched: time(record.launched),
                observed: self.sync_ends.get(record.observed.0 as i64).or_else(|| time(record.observed)),
                dur: clock.at_monotonic(record.end).since(start),
            },
            device: record.device,
            stream: record.stream,
            kind: record.kind as u8,
            label: label.map(|Label { name, args }| [name, args].map(|text| self.texts.add(text))),
            bytes: record.bytes,
            correlation: record.correlation,
            credit: None,
        };
        work.look_for_launch(&mut self.launches);
        self.held.push(work);
    }

    /// Releases all but the newest work, once enough has come to pay for sorting it.
    pub fn release_surplus(&mut self, rows: &mut Rows, origin: &Origin) {
        let kept = if self.moves.count() == 0 { HELD_IF_SOUND } else { HELD_IF_SKEWED };
        if self.held.len() > self.left_over.max(kept) * 3 / 2 {
            let mut starts: Vec<i64> = self.held.iter().map(|work| work.timing.start).collect();
            let last = *starts.select_nth_unstable(self.held.len() - kept).1;
            self.release(|work| work.timing.start <= last, self.held.len() < MAX_HELD, rows, origin);
        }
    }

    /// All that was published before `read_up_to` has been read.
    pub fn release_old(&mut self, read_up_to: EpochNs, rows: &mut Rows, origin: &Origin) {
        let is_old = |work: &Work| work.is_older_than(read_up_to.0.saturating_sub(HOLD_NS));
        if self.held.iter().any(is_old) {
            self.release(is_old, false, rows, origin);
        }
    }

    /// Makes rows of each stream's work up to the last that `is_due`.
    fn release(&mut self, is_due: impl Fn(&Work) -> bool, may_wait: bool, rows: &mut Rows, origin: &Origin) {
        let mut held = std::mem::take(&mut self.held);
        for work in held.iter_mut().filter(|work| work.credit.is_none()) {
            work.look_for_launch(&mut self.launches);
        }
        held.sort_by_key(Work::stream_key);
        let kinds: Vec<Text> = GpuKind::ALL.iter().map(|kind| kind.name().into()).collect();
        for stream in held.chunk_by_mut(|a, b| a.stream_key() == b.stream_key()) {
            repair::sort_as_run(stream, |work| work.timing);
            let due = stream.iter().rposition(&is_due).map_or(0, |last| last + 1);
            let ready = stream[..due].iter().take_while(|work| !(may_wait && work.awaits_launch())).count();
            let (key, timings) =
                (stream[0].stream_key(), Vec::from_iter(stream.iter().map(|work| work.timing)));
            let placed = repair::place(self.last_released.get(key), &timings);
            for (work, placed) in stream[..ready].iter().zip(&placed) {
                self.push_row(work, placed, &kinds, rows, origin);
            }
            placed[..ready].last().inspect(|last| self.last_released.insert(key, **last));
            self.held.extend(&stream[ready..]);
        }
        self.left_over = self.held.len();
        self.sweep();
    }

    fn push_row(&mut self, work: &Work, placed: &Placed, kinds: &[Text], rows: &mut Rows, origin: &Origin) {
        let Some(label) = work.label else { return };
        self.moves.note(work.device, placed);
        let [name, args] = label.map(|id| self.texts.get(id).unwrap_or(&Text::NULL));
        let (Timing { tid, start, dur, .. }, unknown) = (work.timing, Credit::default());
        let Credit { region, site } = work.credit.and_then(|id| self.credits.get(id)).unwrap_or(&unknown);
        rows.push(&GpuRow {
            origin,
            span: span(tid, EpochNs(placed.start), EpochNs(placed.start.saturating_add(dur)), true),
            device: known(work.device),
            stream: known(work.stream),
            kind: kinds.get(usize::from(work.kind)).unwrap_or(&Text::NULL),
            name,
            bytes: known(work.bytes),
            correlation: known(work.correlation),
            shift_ns: placed.start.saturating_sub(start),
            args,
            region,
            site,
        });
    }

    fn sweep(&mut self) {
        self.texts.sweep(self.held.iter().filter_map(|work| work.label).flatten());
        self.credits.sweep(self.held.iter().filter_map(|work| work.credit).chain(self.launches.credits()));
    }

    /// Pushes all that is held and the sums of all moves, as if no more work were to come.
    pub fn push_rows(&self, rows: &mut Rows, origin: &Origin) -> Reckoning {
        let mut last = self.clone();
        last.release(|_| true, false, rows, origin);
        last.moves.push_rows(rows, origin);
        Reckoning { misplaced: last.moves.count(), unanswered: last.launches.count_trailing() as i64 }
    }
}

#[derive(Default)]
pub struct Reckoning {
    /// Rows that were moved, or do not fit their window.
    pub misplaced: i64,
    /// The last launches, whose work has not come.
    pub unanswered: i64,
}

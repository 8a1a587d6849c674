//! A counted launch, on its way to the spool. Tracing would add to the counts, so its row in `gpu` comes from
//! here too.

use super::Refusal;
use crate::label::Label;
use crate::os::{self, monotonic_ns};
use crate::{Reading, lock, spool};
use std::collections::BTreeSet;
use std::sync::Mutex;
use wakeline_spool::plugin::{Loss, Recorder};
use wakeline_spool::record::{Gpu, GpuCounts, MAX_TEXT_BYTES, UNKNOWN};
use wakeline_spool::{GpuKind, MonotonicNs, Ticks, Trouble};

pub struct KernelCounts {
    /// How long the kernel ran.
    pub dur_ns: i64,
    pub readings: Vec<Reading>,
}

/// From just before the launch, which returns once the kernel has run.
pub struct CountedLaunch {
    recorder: &'static Recorder,
    symbol: String,
    launched: Ticks,
    launched_ns: u64,
}

impl CountedLaunch {
    pub fn begin(recorder: &'static Recorder, symbol: &str) -> Self {
        Self { recorder, symbol: symbol.into(), launched: (recorder.now)(), launched_ns: monotonic_ns() }
    }

    /// On the thread that launched it.
    pub fn record(self, device: i64, correlation: i64, KernelCounts { dur_ns, readings }: KernelCounts) {
        let Self { recorder, launched, .. } = self;
        let tid = os::tid();
        // All that is known is that it ran within the call.
        let start = self.launched_ns + (monotonic_ns() - self.launched_ns).saturating_sub(dur_ns as u64) / 2;
        let work = Gpu {
            kind: GpuKind::Kernel,
            tid,
            start: MonotonicNs(start),
            end: MonotonicNs(start + dur_ns as u64),
            device,
            stream: UNKNOWN,
            correlation,
            bytes: UNKNOWN,
            launched,
            observed: (recorder.now)(),
        };
        recorder.append(&work, Label::new(&mut Vec::new(), self.symbol.as_bytes()).finish(), Loss::Event);

        let counts = GpuCounts { tid, device, correlation, start: work.start, dur_ns };
        record_readings(recorder, &counts, &readings);
    }
}

pub fn record_readings(recorder: &Recorder, counts: &GpuCounts, readings: &[Reading]) {
    match super::packed::pack(readings) {
        Some(json) if json.len() <= MAX_TEXT_BYTES => {
            recorder.append(counts, &json, Loss::Event);
        }
        _ => spool::notice(Trouble::GpuCountersUnavailable, 1, "A launch's values do not fit; ask for fewer"),
    }
}

/// Says each thing once.
pub fn complain(what: &str, refusal: Refusal) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let sentence = refusal.sentence(what);
    if lock(&SAID).insert(sentence.clone()) {
        spool::notice(Trouble::GpuCountersUnavailable, UNKNOWN, &sentence);
    }
}

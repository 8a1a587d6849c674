//! Adds one device's samples up by kernel, line and stall reason, and writes them to the spool.

use super::api::Api;
use super::context::{PERIOD_LOG2, Pc, Reasons, Sink};
use super::{cubins, gate};
use std::collections::{BTreeMap, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use wakeline_gpu::spool;
use wakeline_spool::Trouble;
use wakeline_spool::record::{GpuSample, UNKNOWN};

/// A function, and a file and line that are empty and zero if unknown.
type Place = (Box<[u8]>, PathBuf, u32);

pub struct Tally {
    api: &'static Api,
    pub device: i64,
    reasons: Reasons,
    ns_per_sample: f64,
    /// By reason. A count is fractional where only some of a kernel's launches are wanted.
    counts: HashMap<Place, BTreeMap<u32, f64>>,
    dropped: u64,
    has_overflowed: bool,
    /// Since it was last cleared.
    pub has_heard: bool,
}

impl Tally {
    /// `cycles_per_second` is summed over the device's SMs.
    pub fn new(api: &'static Api, device: i64, reasons: Reasons, cycles_per_second: f64) -> Self {
        let ns_per_sample = f64::from(1u32 << PERIOD_LOG2) / cycles_per_second * 1e9;
        let counts = HashMap::new();
        Self {
            api,
            device,
            reasons,
            ns_per_sample,
            counts,
            dropped: 0,
            has_overflowed: false,
            has_heard: false,
        }
    }

    pub fn write(&mut self) {
        let Some(recorder) = spool::recorder() else { return };
        let at = (recorder.now)();
        for ((function, file, line), counts) in self.counts.drain() {
            for (reason, count) in counts.into_iter().filter(|(_, count)| *count >= 0.5) {
                let Some(reason) = self.reasons.get(&reason) else { continue };
                let (weight_ns, samples) =
                    ((count * self.ns_per_sample).round() as u64, count.round() as u64);
                let sample =
                    GpuSample { line, device: self.device, correlation: UNKNOWN, at, weight_ns, samples };
                spool::append_sample(
                    recorder,
                    &sample,
                    &function,
                    file.as_os_str().as_bytes(),
                    reason.as_bytes(),
                );
            }
        }
        let (device, dropped) = (self.device, std::mem::take(&mut self.dropped));
        if dropped > 0 {
            spool::notice(
                Trouble::PcSamplesLost,
                dropped as i64,
                &format!("Device {device} dropped PC samples"),
            );
        }
        if std::mem::take(&mut self.has_overflowed) {
            spool::notice(
                Trouble::PcSamplesLost,
                UNKNOWN,
                &format!("A buffer for the PC samples of device {device} was full"),
            );
        }
    }
}

impl Sink for Tally {
    fn take(&mut self, pc: Pc) {
        self.has_heard = true;
        let share = gate::share(pc.function.to_bytes());
        if share > 0.0 {
            let (file, line) = cubins::locate(self.api, &pc).unwrap_or_default();
            let counts = self.counts.entry((pc.function.to_bytes().into(), file, line)).or_default();
            for stall in pc.stalls {
                *counts.entry(stall.pcSamplingStallReasonIndex).or_default() +=
                    f64::from(stall.samples) * share;
            }
        }
    }

    fn lose(&mut self, samples: Option<u64>) {
        // Nothing is missed while nothing is wanted.
        if gate::wants_any() {
            self.dropped += samples.unwrap_or(0);
            self.has_overflowed |= samples.is_none();
        }
    }
}

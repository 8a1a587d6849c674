//! GPUs, through their vendors' libraries. These can take seconds to start and to answer, and may leave a
//! process unfit to fork.

mod amd;
mod nvidia;

use super::{Kind, Metric, Reading};
use std::collections::HashMap;

/// What a vendor's library must give. Devices are numbered as in the `gpu` table.
trait Vendor {
    /// Those that a job with our environment may use.
    fn visible(&self) -> Vec<u32>;
    /// The levels, and the counts since any fixed moment. What the device does not tell is left out.
    fn read(&self, device: u32) -> Vec<Reading>;
}

/// The error is a cause, a semicolon and a fix.
type Started = Result<Box<dyn Vendor>, &'static str>;

/// Whether a vendor's library is installed, and how to start it.
type Entrance = (fn() -> bool, fn() -> Started);

const VENDORS: [Entrance; 2] = [(nvidia::is_installed, nvidia::start), (amd::is_installed, amd::start)];

pub struct Gpus {
    vendor: Box<dyn Vendor>,
    /// Each device's counts at its last reading.
    before: HashMap<u32, Vec<Reading>>,
}

impl Gpus {
    /// Quick, and starts nothing.
    pub fn has_library() -> bool {
        VENDORS.iter().any(|(is_installed, _)| is_installed())
    }

    pub fn start() -> Result<Self, &'static str> {
        let mut problem = NO_LIBRARY;
        for (_, start) in VENDORS.iter().filter(|(is_installed, _)| is_installed()) {
            match start() {
                Ok(vendor) => return Ok(Self { vendor, before: HashMap::new() }),
                Err(cause) => problem = cause,
            }
        }
        Err(problem)
    }

    pub fn visible(&self) -> Vec<u32> {
        self.vendor.visible()
    }

    /// The levels, and the counts' increases since this device's last reading.
    pub fn read(&mut self, device: u32) -> Vec<Reading> {
        let (totals, mut readings): (Vec<_>, Vec<_>) =
            self.vendor.read(device).into_iter().partition(|reading| reading.metric.kind() == Kind::Count);
        let before = self.before.insert(device, totals.clone()).unwrap_or_default();
        // A total that is new, or has fallen because its device was reset, has no known increase.
        readings.extend(totals.into_iter().filter_map(|total| {
            let is_same = |old: &&Reading| (old.metric, &old.dimensions) == (total.metric, &total.dimensions);
            let value = total.value - before.iter().find(is_same)?.value;
            (value >= 0.0).then_some(Reading { value, ..total })
        }));
        readings
    }

    /// Those that any visible device has, or why there is no device.
    pub(super) fn metrics() -> Result<Vec<Metric>, &'static str> {
        let Self { vendor, .. } = Self::start()?;
        match vendor.visible() {
            none if none.is_empty() => Err(
                "no GPU is visible; check CUDA_VISIBLE_DEVICES, and on AMD also HIP_ and ROCR_VISIBLE_DEVICES",
            ),
            all => Ok(all.into_iter().flat_map(|gpu| vendor.read(gpu)).map(|found| found.metric).collect()),
        }
    }
}

pub(super) const NO_LIBRARY: &str = "neither libnvidia-ml.so.1 nor AMD's driver with amd-smi or rocm-smi is found; if there is a GPU, install its driver, or set ROCM_PATH";

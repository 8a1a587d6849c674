//! GPUs, through their vendors' libraries. These can take seconds to start and to answer, and may leave a
//! process unfit to fork.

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

/// Whether a vendor's library is installed, and how to start it.
type Entrance = (fn() -> bool, fn() -> Option<Box<dyn Vendor>>);

const VENDORS: [Entrance; 1] = [(nvidia::is_installed, nvidia::start)];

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

    pub fn start() -> Option<Self> {
        Some(Self { vendor: VENDORS.iter().find_map(|(_, start)| start())?, before: HashMap::new() })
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
        let Self { vendor, .. } = Self::start().ok_or(match Self::has_library() {
            true => "the GPU driver's library does not start; check `nvidia-smi`",
            false => NO_LIBRARY,
        })?;
        match vendor.visible() {
            none if none.is_empty() => Err("no GPU is visible; check `nvidia-smi` and CUDA_VISIBLE_DEVICES"),
            all => Ok(all.into_iter().flat_map(|gpu| vendor.read(gpu)).map(|found| found.metric).collect()),
        }
    }
}

pub(super) const NO_LIBRARY: &str = "libnvidia-ml.so.1 is not found; if there is a GPU, install its driver";

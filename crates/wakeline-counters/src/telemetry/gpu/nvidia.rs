//! NVIDIA's cards, through NVML.

use super::{Started, Vendor};
use crate::telemetry::source::dimension;
use crate::telemetry::{Metric, Reading};
use wakeline_nvidia::devices;
use wakeline_nvidia::nvml::Nvml;

pub fn is_installed() -> bool {
    Nvml::is_installed()
}

pub(super) fn start() -> Started {
    Ok(Box::new(Nvml::start().ok_or("the GPU driver's library does not start; check `nvidia-smi`")?))
}

impl Vendor for Nvml {
    fn visible(&self) -> Vec<u32> {
        devices::visible(self)
    }

    fn read(&self, device: u32) -> Vec<Reading> {
        let Some(card) = self.card(device) else { return Vec::new() };
        let hertz = |megahertz: u32| f64::from(megahertz) * 1e6;
        let values = [
            (Metric::GpuUtilization, card.busy_percent().map(f64::from)),
            (Metric::GpuMemoryUsed, card.used_bytes().map(|bytes| bytes as f64)),
            (Metric::GpuPower, card.milliwatts().map(|milliwatts| f64::from(milliwatts) / 1e3)),
            (Metric::GpuTemperature, card.celsius().map(f64::from)),
            (Metric::GpuComputeClock, card.sm_megahertz().map(hertz)),
            (Metric::GpuMemoryClock, card.memory_megahertz().map(hertz)),
            (Metric::GpuEnergy, card.millijoules().map(|millijoules| millijoules as f64 / 1e3)),
        ];
        let plain =
            |(metric, value): (_, Option<f64>)| Some(Reading { metric, dimensions: None, value: value? });
        let throttling = card.throttling().into_iter().flatten().map(|(reason, holds)| Reading {
            metric: Metric::GpuThrottled,
            dimensions: Some(dimension("reason", reason)),
            value: holds.into(),
        });
        values.into_iter().filter_map(plain).chain(throttling).collect()
    }
}

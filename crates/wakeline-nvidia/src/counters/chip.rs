//! A model of GPU, and a set of its metrics made ready to be read.

use super::abi::*;
use super::api::{Api, copy_text};
use std::ffi::{CString, c_char};
use std::ptr;
use wakeline_gpu::Reading;
use wakeline_gpu::counters::{Mode, Refusal};

#[derive(Clone)]
pub struct Chip {
    pub api: &'static Api,
    /// Such as `GH100`.
    pub name: String,
    /// Which counters this one GPU has, if that was asked.
    pub availability: Option<Vec<u8>>,
}

/// CUPTI's knowledge of one chip in one mode.
pub struct Host {
    pub api: &'static Api,
    pub object: usize,
    pub mode: Mode,
}

#[derive(Clone)]
pub struct Metric {
    /// CUPTI's whole name for it.
    pub spelling: CString,
    /// Without a value.
    pub reading: Reading,
}

pub struct Configuration {
    host: Host,
    pub metrics: Vec<Metric>,
    pub image: Vec<u8>,
    pub passes: usize,
}

impl Chip {
    pub fn of(api: &'static Api, ordinal: u32) -> Result<Self, Refusal> {
        let answer = call!(api, cuptiDeviceGetChipName { deviceIndex: ordinal as usize })?;
        // SAFETY: CUPTI has just given it.
        Ok(Self { api, name: unsafe { copy_text(answer.pChipName) }, availability: None })
    }

    pub fn host(&self, mode: Mode) -> Result<Host, Refusal> {
        let name = CString::new(self.name.as_str()).unwrap_or_default();
        let kind = match mode {
            Mode::Device => CUPTI_PROFILER_TYPE_PM_SAMPLING,
            Mode::Kernel => CUPTI_PROFILER_TYPE_RANGE_PROFILER,
        };
        let availability = self.availability.as_deref().filter(|_| mode == Mode::Device);
        let answer = call!(
            self.api,
            cuptiProfilerHostInitialize {
                profilerType: kind,
                pChipName: name.as_ptr(),
                pCounterAvailabilityImage: availability.map_or(ptr::null(), <[u8]>::as_ptr),
            }
        )?;
        Ok(Host { api: self.api, object: answer.pHostObject, mode })
    }

    /// Each set needs a host of its own: metrics that are added later get passes of their own, and after one
    /// is refused, so is everything else.
    pub fn configure(&self, mode: Mode, metrics: Vec<Metric>) -> Result<Configuration, Refusal> {
        let host = self.host(mode)?;
        let (api, object, names) = (self.api, host.object, spellings(&metrics));
        call!(
            api,
            cuptiProfilerHostConfigAddMetrics {
                pHostObject: object,
                ppMetricNames: names.as_ptr(),
                numMetrics: names.len(),
            }
        )?;
        let bytes = call!(api, cuptiProfilerHostGetConfigImageSize { pHostObject: object })?.configImageSize;
        let mut image = vec![0; bytes];
        let start = image.as_mut_ptr();
        call!(
            api,
            cuptiProfilerHostGetConfigImage {
                pHostObject: object,
                configImageSize: bytes,
                pConfigImage: start
            }
        )?;
        let answer =
            call!(api, cuptiProfilerHostGetNumOfPasses { configImageSize: bytes, pConfigImage: start })?;
        Ok(Configuration { host, metrics, image, passes: answer.numOfPasses })
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = call!(self.api, cuptiProfilerHostDeinitialize { pHostObject: self.object });
    }
}

impl Configuration {
    /// They last as long as `self`.
    pub fn spellings(&self) -> Vec<*const c_char> {
        spellings(&self.metrics)
    }

    /// The metrics' values in one sample or range of `data`.
    pub fn evaluate(&self, data: &[u8], index: usize) -> Result<Vec<Option<f64>>, Refusal> {
        let names = self.spellings();
        let mut values = vec![f64::NAN; names.len()];
        call!(
            self.host.api,
            cuptiProfilerHostEvaluateToGpuValues {
                pHostObject: self.host.object,
                pCounterDataImage: data.as_ptr(),
                counterDataImageSize: data.len(),
                rangeIndex: index,
                ppMetricNames: names.as_ptr(),
                numMetrics: names.len(),
                pMetricValues: values.as_mut_ptr(),
            }
        )?;
        Ok(values.into_iter().map(|value| value.is_finite().then_some(value)).collect())
    }
}

fn spellings(metrics: &[Metric]) -> Vec<*const c_char> {
    metrics.iter().map(|metric| metric.spelling.as_ptr()).collect()
}

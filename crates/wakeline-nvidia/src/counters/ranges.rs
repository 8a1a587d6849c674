//! The range profiler: exact counters of the one kernel that is launched between a start and a finish.

use super::abi::*;
use super::api::Api;
use super::chip::{Chip, Configuration};
use crate::devices::host_number;
use wakeline_gpu::Reading;
use wakeline_gpu::counters::{KernelCounts, Mode, Refusal};

/// Read with every set, because the host's clock would include the profiler's own work.
const DURATION: &str = "gpu__time_duration.sum";
/// With room for a second, an intruder shows.
const MAX_RANGES: u32 = 2;

/// It has one context's counters until it is dropped.
pub struct RangeProfiler {
    api: &'static Api,
    object: usize,
    /// As `nvidia-smi` numbers it.
    pub device: i64,
    configuration: Configuration,
    data: Vec<u8>,
}

impl RangeProfiler {
    /// The names that it must do without go to `leave_out`.
    pub fn new(
        api: &'static Api,
        context: usize,
        names: &[String],
        leave_out: &mut dyn FnMut(&str, Refusal),
    ) -> Result<Self, Refusal> {
        let mut ordinal = 0;
        api.check("cuptiGetDeviceId", (api.functions.device_of_context)(context, &mut ordinal))?;
        let chip = Chip::of(api, ordinal)?;
        let mut metrics = chip.metrics(Mode::Kernel, names, leave_out)?;
        let duration = chip.host(Mode::Kernel)?.metric(DURATION).filter(|_| !metrics.is_empty());
        metrics.push(duration.ok_or_else(|| {
            Refusal::new("the GPU has none of the counters", "see `wakeline list counters --gpu`")
        })?);
        let configuration = chip.configure(Mode::Kernel, metrics)?;

        let object = call!(api, cuptiRangeProfilerEnable { ctx: context })?.pRangeProfilerObject;
        let mut profiler =
            Self { api, object, device: host_number(ordinal), configuration, data: Vec::new() };
        let spellings = profiler.configuration.spellings();
        let size = call!(
            api,
            cuptiRangeProfilerGetCounterDataSize {
                pRangeProfilerObject: object,
                pMetricNames: spellings.as_ptr(),
                numMetrics: spellings.len(),
                maxNumOfRanges: MAX_RANGES as usize,
                maxNumRangeTreeNodes: MAX_RANGES,
            }
        )?;
        profiler.data = vec![0; size.counterDataSize];
        Ok(profiler)
    }

    pub fn start(&mut self) -> Result<(), Refusal> {
        let (api, object, image) = (self.api, self.object, &self.configuration.image);
        call!(
            api,
            cuptiRangeProfilerCounterDataImageInitialize {
                pRangeProfilerObject: object,
                counterDataSize: self.data.len(),
                pCounterData: self.data.as_mut_ptr(),
            }
        )?;
        call!(
            api,
            cuptiRangeProfilerSetConfig {
                pRangeProfilerObject: object,
                configSize: image.len(),
                pConfig: image.as_ptr(),
                counterDataImageSize: self.data.len(),
                pCounterDataImage: self.data.as_mut_ptr(),
                range: CUPTI_AutoRange,
                replayMode: CUPTI_KernelReplay,
                maxRangesPerPass: MAX_RANGES as usize,
                numNestingLevels: 1,
                minNestingLevel: 1,
                targetNestingLevel: 1,
            }
        )?;
        call!(api, cuptiRangeProfilerStart { pRangeProfilerObject: object }).map(drop)
    }

    /// `None` unless CUPTI saw exactly one kernel.
    pub fn finish(&mut self) -> Result<Option<KernelCounts>, Refusal> {
        let (api, object) = (self.api, self.object);
        call!(api, cuptiRangeProfilerStop { pRangeProfilerObject: object })?;
        let decoded = call!(api, cuptiRangeProfilerDecodeData { pRangeProfilerObject: object })?;
        let info = call!(
            api,
            cuptiRangeProfilerGetCounterDataInfo {
                pCounterDataImage: self.data.as_ptr(),
                counterDataImageSize: self.data.len(),
            }
        )?;
        if info.numTotalRanges != 1 || decoded.numOfRangeDropped != 0 {
            return Ok(None);
        }
        let mut values = self.configuration.evaluate(&self.data, 0)?;
        let Some(dur_ns) = values.pop().flatten().map(|ns| ns as i64) else { return Ok(None) };
        let metrics = self.configuration.metrics.iter().zip(values);
        let readings = metrics.map(|(metric, value)| Reading { value, ..metric.reading.clone() }).collect();
        Ok(Some(KernelCounts { dur_ns, readings }))
    }
}

impl Drop for RangeProfiler {
    fn drop(&mut self) {
        let _ = call!(self.api, cuptiRangeProfilerDisable { pRangeProfilerObject: self.object });
    }
}

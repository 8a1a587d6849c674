//! PM sampling: the counters of a whole device at a fixed period, whichever process is using it.

use super::abi::*;
use super::api::{Api, no_cupti};
use super::chip::{Chip, Configuration, Metric};
use crate::devices::host_number;
use crate::{Library, locate};
use std::path::Path;
use wakeline_gpu::Reading;
use wakeline_gpu::counters::{Batch, Device, Entry, Mode, Refusal, Sample, Sampler};

const HARDWARE_BUFFER_BYTES: usize = 64 << 20;
/// Decoding throws away those that find no room. Each takes 20 to 30 KB, which must be cleared each time.
const IMAGE_SAMPLES: u32 = 512;

wakeline_gpu::functions! {
    struct Driver {
        safe start = cuInit(u32);
        safe count_devices = cuDeviceGetCount(&mut u32);
    }
}

struct Gpu {
    ordinal: u32,
    chip: Chip,
}

/// Those that CUDA shows this process, of which there is at least one. The inner error is CUPTI's, of which
/// the job may have a better one.
pub fn devices() -> Result<Result<Vec<Box<dyn Device>>, Refusal>, Refusal> {
    let no_gpu = |cause: &str| {
        let hint = "check `nvidia-smi` and CUDA_VISIBLE_DEVICES, and on a cluster, ask for a GPU";
        Refusal::new(format!("no NVIDIA GPU is found ({cause})"), hint)
    };
    let library =
        Library::load(Path::new("libcuda.so.1")).ok_or_else(|| no_gpu("libcuda.so.1 is missing"))?;
    let driver =
        Driver::resolve(library).map_err(|missing| no_gpu(&format!("the driver lacks {missing}")))?;
    let mut count = 0;
    match (driver.start)(0) {
        0 if (driver.count_devices)(&mut count) == 0 && count > 0 => Ok(open(count)),
        0 => Err(no_gpu("the driver shows none")),
        error => Err(no_gpu(&format!("cuInit gave error {error}"))),
    }
}

fn open(count: u32) -> Result<Vec<Box<dyn Device>>, Refusal> {
    let api = Api::new(&locate::cupti_beside_job().map_err(no_cupti)?)?;
    (0..count).map(|ordinal| Ok(Box::new(Gpu { ordinal, chip: Chip::of(api, ordinal)? }) as _)).collect()
}

impl Device for Gpu {
    fn number(&self) -> i64 {
        host_number(self.ordinal)
    }

    fn catalogue(&self, with_every_name: bool) -> Result<Vec<Entry>, Refusal> {
        self.chip.catalogue(with_every_name)
    }

    fn find_mistake(&self, name: &str) -> Option<Refusal> {
        self.chip.misspelling(name)
    }

    fn sampler(
        &self,
        names: &[String],
        period_ns: u64,
        leave_out: &mut dyn FnMut(&str, Refusal),
    ) -> Result<Box<dyn Sampler>, Refusal> {
        let chip = Chip { availability: Some(self.availability()?), ..self.chip.clone() };
        let configuration = fit_one_pass(&chip, chip.metrics(Mode::Device, names, leave_out)?, leave_out)?;
        // These have no timer, and count cycles instead, of about a nanosecond each.
        let trigger = match chip.name.starts_with("TU") || chip.name == "GA100" {
            true => CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL,
            false => CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL,
        };
        let (api, ordinal, data) = (chip.api, self.ordinal, Vec::new());
        let mut sampler = PmSampler {
            api,
            ordinal,
            trigger,
            period_ns,
            configuration,
            object: 0,
            data,
            phase: Phase::Stopped,
        };
        sampler.enable()?;
        Ok(Box::new(sampler))
    }
}

impl Gpu {
    fn availability(&self) -> Result<Vec<u8>, Refusal> {
        let (api, index) = (self.chip.api, self.ordinal as usize);
        let size = call!(api, cuptiPmSamplingGetCounterAvailability { deviceIndex: index })?;
        let mut image = vec![0; size.counterAvailabilityImageSize];
        call!(
            api,
            cuptiPmSamplingGetCounterAvailability {
                deviceIndex: index,
                counterAvailabilityImageSize: image.len(),
                pCounterAvailabilityImage: image.as_mut_ptr(),
            }
        )?;
        Ok(image)
    }
}

/// Keeps each metric that fits beside those before it, since nothing can be replayed.
fn fit_one_pass(
    chip: &Chip,
    metrics: Vec<Metric>,
    leave_out: &mut dyn FnMut(&str, Refusal),
) -> Result<Configuration, Refusal> {
    let fit = |metrics| chip.configure(Mode::Device, metrics).ok().filter(|set| set.passes == 1);
    if let Some(all) = Some(metrics.clone()).filter(|all| !all.is_empty()).and_then(fit) {
        return Ok(all);
    }
    let mut kept: Option<Configuration> = None;
    for metric in metrics {
        let before = kept.iter().flat_map(|kept| &kept.metrics);
        match fit(before.chain([&metric]).cloned().collect()) {
            Some(more) => kept = Some(more),
            None => {
                let company = if kept.is_some() { " with the counters before it" } else { "" };
                let cause = format!("it does not fit in one pass{company}");
                leave_out(
                    &metric.reading.name,
                    Refusal::new(cause, "use `--gpu-counter-mode kernel`, or fewer counters"),
                );
            }
        }
    }
    kept.ok_or_else(|| {
        Refusal::new("none of the counters can be sampled", "see `wakeline list counters --gpu`")
    })
}

#[derive(PartialEq)]
enum Phase {
    Stopped,
    /// The first sample reaches back to some time long before the start.
    AwaitingFirst,
    Running,
}

struct PmSampler {
    api: &'static Api,
    ordinal: u32,
    trigger: u32,
    period_ns: u64,
    configuration: Configuration,
    /// Zero while it is not enabled.
    object: usize,
    data: Vec<u8>,
    phase: Phase,
}

impl PmSampler {
    fn enable(&mut self) -> Result<(), Refusal> {
        let (api, image, spellings) = (self.api, &self.configuration.image, self.configuration.spellings());
        self.object =
            call!(api, cuptiPmSamplingEnable { deviceIndex: self.ordinal as usize })?.pPmSamplingObject;
        call!(
            api,
            cuptiPmSamplingSetConfig {
                pPmSamplingObject: self.object,
                configSize: image.len(),
                pConfig: image.as_ptr(),
                hardwareBufferSize: HARDWARE_BUFFER_BYTES,
                samplingInterval: self.period_ns,
                triggerMode: self.trigger,
            }
        )?;
        let size = call!(
            api,
            cuptiPmSamplingGetCounterDataSize {
                pPmSamplingObject: self.object,
                pMetricNames: spellings.as_ptr(),
                numMetrics: spellings.len(),
                maxSamples: IMAGE_SAMPLES,
            }
        )?;
        self.data = vec![0; size.counterDataSize];
        self.clear()
    }

    fn disable(&mut self) {
        if self.phase != Phase::Stopped {
            let _ = self.stop();
        }
        if let object @ 1.. = std::mem::take(&mut self.object) {
            let _ = call!(self.api, cuptiPmSamplingDisable { pPmSamplingObject: object });
        }
    }

    fn clear(&mut self) -> Result<(), Refusal> {
        call!(
            self.api,
            cuptiPmSamplingCounterDataImageInitialize {
                pPmSamplingObject: self.object,
                counterDataSize: self.data.len(),
                pCounterData: self.data.as_mut_ptr(),
            }
        )
        .map(drop)
    }

    /// Fills the image, and gives the reason for stopping. `None` if the device's buffer has overflowed.
    fn decode(&mut self) -> Result<Option<u32>, Refusal> {
        let mut decoding = cuptiPmSamplingDecodeData {
            pPmSamplingObject: self.object,
            pCounterDataImage: self.data.as_mut_ptr(),
            counterDataImageSize: self.data.len(),
            ..Default::default()
        };
        // SAFETY: the object is live, and the image comes with its length.
        let result = unsafe { (self.api.functions.cuptiPmSamplingDecodeData)(&mut decoding) };
        if result == CUPTI_ERROR_OUT_OF_MEMORY || decoding.overflow != 0 {
            return Ok(None);
        }
        self.api.check("cuptiPmSamplingDecodeData", result).map(|()| Some(decoding.decodeStopReason))
    }

    fn sample(&self, index: usize) -> Result<Sample, Refusal> {
        let info = call!(
            self.api,
            cuptiPmSamplingCounterDataGetSampleInfo {
                pPmSamplingObject: self.object,
                pCounterDataImage: self.data.as_ptr(),
                counterDataImageSize: self.data.len(),
                sampleIndex: index,
            }
        )?;
        let values = self.configuration.evaluate(&self.data, index)?;
        Ok(Sample { times: info.startTimestamp..info.endTimestamp, values })
    }
}

impl Sampler for PmSampler {
    fn counters(&self) -> Vec<Reading> {
        self.configuration.metrics.iter().map(|metric| metric.reading.clone()).collect()
    }

    fn start(&mut self) -> Result<(), Refusal> {
        call!(self.api, cuptiPmSamplingStart { pPmSamplingObject: self.object })?;
        self.phase = Phase::AwaitingFirst;
        Ok(())
    }

    fn stop(&mut self) -> Result<(), Refusal> {
        self.phase = Phase::Stopped;
        call!(self.api, cuptiPmSamplingStop { pPmSamplingObject: self.object }).map(drop)
    }

    fn take(&mut self) -> Result<Batch, Refusal> {
        let Some(reason) = self.decode()? else {
            // From then on it gives nothing, and cannot even be started again.
            if self.phase != Phase::Stopped {
                self.disable();
                self.enable().and_then(|()| self.start())?;
            }
            return Ok(Batch { has_overflowed: true, ..Batch::default() });
        };
        let info = call!(
            self.api,
            cuptiPmSamplingGetCounterDataInfo {
                pCounterDataImage: self.data.as_ptr(),
                counterDataImageSize: self.data.len(),
            }
        )?;
        let mut indices = 0..info.numCompletedSamples;
        if self.phase == Phase::AwaitingFirst && indices.next().is_some() {
            self.phase = Phase::Running;
        }
        let samples = indices.map(|index| self.sample(index)).collect::<Result<_, _>>()?;
        self.clear()?;
        Ok(Batch {
            is_on_host_clock: false,
            losses: Vec::new(),
            samples,
            has_overflowed: reason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL,
        })
    }
}

impl Drop for PmSampler {
    fn drop(&mut self) {
        self.disable();
    }
}

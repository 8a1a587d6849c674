//! rocm-smi, the older library. Before version 6 its table of frequencies had another layout.

use super::rocm_smi_abi::*;
use super::{Card, Cards, NO_START, UNKNOWN_VERSION, ask, joules, known};
use crate::telemetry::Metric;
use wakeline_gpu::loader::Library;

/// ROCm 7 went back to 1 in the name.
pub const NAMES: &[&str] = &["librocm_smi64.so.1", "librocm_smi64.so.7", "librocm_smi64.so"];

type Get<T> = Option<unsafe extern "C" fn(u32, *mut T) -> u32>;
type GetOne<T> = Option<unsafe extern "C" fn(u32, u32, *mut T) -> u32>;

struct Monitor {
    index: u32,
    address: Get<u64>,
    node: Get<u32>,
    busy: Get<u32>,
    memory: GetOne<u64>,
    clock: GetOne<rsmi_frequencies_t>,
    power: Option<unsafe extern "C" fn(u32, *mut u64, *mut u32) -> u32>,
    energy: Option<unsafe extern "C" fn(u32, *mut u64, *mut f32, *mut u64) -> u32>,
    temperature: Option<unsafe extern "C" fn(u32, u32, u32, *mut i64) -> u32>,
}

pub(super) fn cards(library: Library) -> Cards {
    // SAFETY: every version has this function.
    let version: Option<unsafe extern "C" fn(*mut rsmi_version_t) -> u32> =
        unsafe { library.function("rsmi_version_get") };
    ask!(version).filter(|version| version.major == rocm_smi_VERSION_MAJOR).ok_or(UNKNOWN_VERSION)?;
    monitors(library).ok_or(NO_START)
}

fn monitors(library: Library) -> Option<Vec<Box<dyn Card>>> {
    // SAFETY: these are the functions' types in version 7.
    unsafe {
        let init: unsafe extern "C" fn(u64) -> u32 = library.function("rsmi_init")?;
        let count: unsafe extern "C" fn(*mut u32) -> u32 = library.function("rsmi_num_monitor_devices")?;
        let mut devices = 0;
        // Its locks are otherwise the whole host's, and this process may be ended while it holds one.
        (init(RSMI_INIT_FLAG_THRAD_ONLY_MUTEX) == 0 && count(&mut devices) == 0).then_some(())?;
        let monitor = |index| -> Box<dyn Card> {
            Box::new(Monitor {
                index,
                address: library.function("rsmi_dev_pci_id_get"),
                node: library.function("rsmi_dev_node_id_get"),
                busy: library.function("rsmi_dev_busy_percent_get"),
                memory: library.function("rsmi_dev_memory_usage_get"),
                clock: library.function("rsmi_dev_gpu_clk_freq_get"),
                power: library.function("rsmi_dev_power_get"),
                energy: library.function("rsmi_dev_energy_count_get"),
                temperature: library.function("rsmi_dev_temp_metric_get"),
            })
        };
        Some((0..devices).map(monitor).collect())
    }
}

impl Card for Monitor {
    fn pci_address(&self) -> Option<u64> {
        ask!(self.address, self.index)
    }

    fn node(&self) -> Option<u32> {
        ask!(self.node, self.index)
    }

    fn value(&self, metric: Metric) -> Option<f64> {
        let hertz = |clock| {
            let levels =
                ask!(self.clock, self.index, clock).filter(|table| table.current < table.num_supported)?;
            known(*levels.frequency.get(levels.current as usize)?)
        };
        let celsius = |sensor| {
            let thousandths = ask!(self.temperature, self.index, sensor, RSMI_TEMP_CURRENT)?;
            Some(known(thousandths as u64)? / 1e3)
        };
        match metric {
            Metric::GpuUtilization => known(ask!(self.busy, self.index)?),
            Metric::GpuMemoryUsed => known(ask!(self.memory, self.index, RSMI_MEM_TYPE_VRAM)?),
            Metric::GpuPower => Some(known(ask!(self.power, self.index; &mut 0)?)? / 1e6),
            Metric::GpuEnergy => {
                let (mut step, mut time) = (0.0, 0);
                joules(ask!(self.energy, self.index; &mut step; &mut time)?, step)
            }
            Metric::GpuTemperature => {
                celsius(RSMI_TEMP_TYPE_JUNCTION).or_else(|| celsius(RSMI_TEMP_TYPE_EDGE))
            }
            Metric::GpuComputeClock => hertz(RSMI_CLK_TYPE_SYS),
            Metric::GpuMemoryClock => hertz(RSMI_CLK_TYPE_MEM),
            _ => None,
        }
    }
}

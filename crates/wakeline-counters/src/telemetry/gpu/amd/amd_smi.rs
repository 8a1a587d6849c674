//! amd-smi. Its structures change with each major version.

use super::amd_smi_abi::*;
use super::{Card, Cards, NO_START, UNKNOWN_VERSION, ask, joules, known};
use crate::telemetry::Metric;
use std::ptr;
use wakeline_gpu::loader::Library;

pub const NAMES: &[&str] = &["libamd_smi.so.26", "libamd_smi.so"];

type Handle = usize;
type Get<T> = Option<unsafe extern "C" fn(Handle, *mut T) -> u32>;
type GetOne<T> = Option<unsafe extern "C" fn(Handle, u32, *mut T) -> u32>;

struct Processor {
    handle: Handle,
    address: Get<u64>,
    driver: Get<amdsmi_kfd_info_t>,
    activity: Get<amdsmi_engine_usage_t>,
    power: Get<amdsmi_power_info_t>,
    memory: GetOne<u64>,
    clock: GetOne<amdsmi_clk_info_t>,
    energy: Option<unsafe extern "C" fn(Handle, *mut u64, *mut f32, *mut u64) -> u32>,
    temperature: Option<unsafe extern "C" fn(Handle, u32, u32, *mut i64) -> u32>,
}

pub(super) fn cards(library: Library) -> Cards {
    // SAFETY: every version has this function, and begins its answer with the version or the year.
    let version: Option<unsafe extern "C" fn(*mut amdsmi_version_t) -> u32> =
        unsafe { library.function("amdsmi_get_lib_version") };
    ask!(version).filter(|version| version.major == AMDSMI_LIB_VERSION_MAJOR).ok_or(UNKNOWN_VERSION)?;
    processors(library).ok_or(NO_START)
}

fn processors(library: Library) -> Option<Vec<Box<dyn Card>>> {
    // SAFETY: these are the functions' types in version 26, and `handles` passes a count with room for as many.
    unsafe {
        let init: unsafe extern "C" fn(u64) -> u32 = library.function("amdsmi_init")?;
        let sockets: unsafe extern "C" fn(*mut u32, *mut Handle) -> u32 =
            library.function("amdsmi_get_socket_handles")?;
        let within: unsafe extern "C" fn(Handle, *mut u32, *mut Handle) -> u32 =
            library.function("amdsmi_get_processor_handles")?;
        (init(AMDSMI_INIT_AMD_GPUS) == 0).then_some(())?;
        let processor = |handle| -> Box<dyn Card> {
            Box::new(Processor {
                handle,
                address: library.function("amdsmi_get_gpu_bdf_id"),
                driver: library.function("amdsmi_get_gpu_kfd_info"),
                activity: library.function("amdsmi_get_gpu_activity"),
                power: library.function("amdsmi_get_power_info"),
                memory: library.function("amdsmi_get_gpu_memory_usage"),
                clock: library.function("amdsmi_get_clock_info"),
                energy: library.function("amdsmi_get_energy_count"),
                temperature: library.function("amdsmi_get_temp_metric"),
            })
        };
        let sockets = handles(|count, room| sockets(count, room))?.into_iter();
        let all = sockets.filter_map(|socket| handles(|count, room| within(socket, count, room))).flatten();
        Some(all.map(processor).collect())
    }
}

/// With no room, `list` only counts.
fn handles(list: impl Fn(&mut u32, *mut Handle) -> u32) -> Option<Vec<Handle>> {
    let mut count = 0;
    (list(&mut count, ptr::null_mut()) == 0).then_some(())?;
    let mut handles = vec![0; count as usize];
    (list(&mut count, handles.as_mut_ptr()) == 0).then_some(())?;
    handles.truncate(count as usize);
    Some(handles)
}

impl Card for Processor {
    fn pci_address(&self) -> Option<u64> {
        ask!(self.address, self.handle)
    }

    fn node(&self) -> Option<u32> {
        Some(ask!(self.driver, self.handle)?.node_id)
    }

    fn value(&self, metric: Metric) -> Option<f64> {
        let hertz = |clock| Some(known(ask!(self.clock, self.handle, clock)?.clk)? * 1e6);
        let celsius =
            |sensor| known(ask!(self.temperature, self.handle, sensor, AMDSMI_TEMP_CURRENT)? as u64);
        match metric {
            Metric::GpuUtilization => known(ask!(self.activity, self.handle)?.gfx_activity),
            Metric::GpuMemoryUsed => known(ask!(self.memory, self.handle, AMDSMI_MEM_TYPE_VRAM)?),
            Metric::GpuPower => {
                let power = ask!(self.power, self.handle)?;
                let mut watts = [power.current_socket_power, power.average_socket_power].into_iter();
                watts.find_map(|watts| known(watts).filter(|watts| *watts > 0.0))
            }
            Metric::GpuEnergy => {
                let (mut step, mut time) = (0.0, 0);
                joules(ask!(self.energy, self.handle; &mut step; &mut time)?, step)
            }
            Metric::GpuTemperature => {
                celsius(AMDSMI_TEMPERATURE_TYPE_HOTSPOT).or_else(|| celsius(AMDSMI_TEMPERATURE_TYPE_EDGE))
            }
            Metric::GpuComputeClock => hertz(AMDSMI_CLK_TYPE_GFX),
            Metric::GpuMemoryClock => hertz(AMDSMI_CLK_TYPE_MEM),
            _ => None,
        }
    }
}

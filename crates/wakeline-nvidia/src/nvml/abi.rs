//! What we use of `nvml.h`, under NVIDIA's names. `tests/test_gpu_telemetry.py` compares the two.

#![allow(non_camel_case_types, non_upper_case_globals)]

pub const NVML_SUCCESS: u32 = 0;
pub const NVML_DEVICE_UUID_V2_BUFFER_SIZE: u32 = 96;
pub const NVML_TEMPERATURE_GPU: u32 = 0;
pub const NVML_CLOCK_SM: u32 = 1;
pub const NVML_CLOCK_MEM: u32 = 2;
pub const nvmlMemory_v2: u32 = 33554472;

pub const nvmlClocksEventReasonApplicationsClocksSetting: u64 = 2;
pub const nvmlClocksEventReasonSwPowerCap: u64 = 4;
pub const nvmlClocksThrottleReasonHwSlowdown: u64 = 8;
pub const nvmlClocksEventReasonSyncBoost: u64 = 16;
pub const nvmlClocksEventReasonSwThermalSlowdown: u64 = 32;
pub const nvmlClocksThrottleReasonHwThermalSlowdown: u64 = 64;
pub const nvmlClocksThrottleReasonHwPowerBrakeSlowdown: u64 = 128;
pub const nvmlClocksEventReasonDisplayClockSetting: u64 = 256;

#[derive(Default)]
#[repr(C)]
pub struct nvmlUtilization_t {
    pub gpu: u32,
    pub memory: u32,
}

#[derive(Default)]
#[repr(C)]
pub struct nvmlMemory_t {
    pub total: u64,
    pub free: u64,
    pub used: u64,
}

#[derive(Default)]
#[repr(C)]
pub struct nvmlMemory_v2_t {
    pub version: u32,
    pub total: u64,
    pub reserved: u64,
    pub free: u64,
    pub used: u64,
}

//! What we use of AMD's headers, under their names. `tests/test_hip_abi.py` checks it.

#![allow(non_camel_case_types)]

use std::ffi::c_void;

pub const ACTIVITY_DOMAIN_HIP_OPS: u32 = 2;
pub const ACTIVITY_DOMAIN_HIP_API: u32 = 3;
pub const HSA_AGENT_INFO_DEVICE: u32 = 17;
pub const HSA_AMD_AGENT_INFO_DRIVER_NODE_ID: u32 = 40964;
pub const HSA_DEVICE_TYPE_CPU: u32 = 0;
pub const HSA_DEVICE_TYPE_GPU: u32 = 1;

#[repr(C)]
pub struct activity_record_t {
    pub domain: u32,
    pub kind: u32,
    pub op: u32,
    pub correlation_id: u64,
    pub begin_ns: u64,
    pub end_ns: u64,
    pub device_id: i32,
    pub queue_id: u64,
    pub bytes: usize,
}

/// Its size is set by `hipChooseDeviceR0600`, and so is the same from HIP 6.0 on.
#[repr(C)]
pub struct hip_api_data_t {
    pub correlation_id: u64,
    pub phase: u32,
    pub args: [u64; 187],
    pub phase_data: usize,
}

#[repr(C)]
pub struct HsaApiTable {
    pub version: [u32; 4],
    pub core_: *mut CoreApiTable,
    pub amd_ext_: *mut c_void,
}

#[repr(C)]
pub struct CoreApiTable {
    pub version: [u32; 4],
    pub hsa_init_fn: usize,
    pub hsa_shut_down_fn: usize,
    pub hsa_system_get_info_fn: usize,
    pub hsa_system_extension_supported_fn: usize,
    pub hsa_system_get_extension_table_fn: usize,
    pub hsa_iterate_agents_fn: IterateAgents,
    pub hsa_agent_get_info_fn: unsafe extern "C" fn(u64, u32, *mut u32) -> u32,
}

type IterateAgents = unsafe extern "C" fn(extern "C" fn(u64, &mut Vec<u64>) -> u32, &mut Vec<u64>) -> u32;

//! What we use of AMD's headers, under their names. `tests/test_hip_abi.py` checks it.

#![allow(non_camel_case_types, non_upper_case_globals)]

use std::ffi::c_void;

pub const ACTIVITY_DOMAIN_HIP_OPS: u32 = 2;
pub const ACTIVITY_DOMAIN_HIP_API: u32 = 3;
pub const HSA_AGENT_INFO_DEVICE: u32 = 17;
pub const HSA_AMD_AGENT_INFO_DRIVER_NODE_ID: u32 = 40964;
pub const HSA_DEVICE_TYPE_CPU: u32 = 0;
pub const HSA_DEVICE_TYPE_GPU: u32 = 1;
pub const HSA_AMD_EXT_API_TABLE_MAJOR_VERSION: u32 = 2;
pub const HSA_CORE_API_TABLE_MAJOR_VERSION: u32 = 2;
pub const HSA_AMD_SIGNAL_AMD_GPU_ONLY: u64 = 1;
pub const HSA_EXECUTABLE_SYMBOL_INFO_TYPE: u32 = 0;
pub const HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH: u32 = 1;
pub const HSA_EXECUTABLE_SYMBOL_INFO_NAME: u32 = 2;
pub const HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT: u32 = 22;
pub const HSA_PACKET_HEADER_BARRIER: u16 = 8;
pub const HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE: u16 = 11;
pub const HSA_PACKET_TYPE_INVALID: u16 = 1;
pub const HSA_PACKET_TYPE_KERNEL_DISPATCH: u16 = 2;
pub const HSA_PACKET_TYPE_BARRIER_AND: u16 = 3;
pub const HSA_QUEUE_TYPE_COOPERATIVE: u32 = 2;
pub const HSA_SIGNAL_CONDITION_LT: u32 = 2;
pub const HSA_SYMBOL_KIND_KERNEL: u32 = 1;
pub const hsaHostToDevice: u32 = 1;
pub const hsaDeviceToHost: u32 = 2;
pub const hsaDeviceToDevice: u32 = 3;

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

#[repr(C)]
pub struct hsa_queue_t {
    pub r#type: u32,
    pub features: u32,
    pub base_address: *mut hsa_kernel_dispatch_packet_t,
    pub doorbell_signal: u64,
    pub size: u32,
    pub reserved1: u32,
    pub id: u64,
}

/// Every type of packet has this size, and its header and its signal in these places.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct hsa_kernel_dispatch_packet_t {
    pub header: u16,
    pub setup: u16,
    pub workgroup_size_x: u16,
    pub workgroup_size_y: u16,
    pub workgroup_size_z: u16,
    pub reserved0: u16,
    pub grid_size_x: u32,
    pub grid_size_y: u32,
    pub grid_size_z: u32,
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: u64,
    pub reserved2: u64,
    pub completion_signal: u64,
}

type IterateAgents = unsafe extern "C" fn(extern "C" fn(u64, &mut Vec<u64>) -> u32, &mut Vec<u64>) -> u32;

//! What we use of rocprofiler-sdk 1.x for counters. tests/test_amd_counters.py checks it against AMD's headers.

#![allow(non_camel_case_types)]

use crate::sdk::abi::rocprofiler_kernel_dispatch_info_t;
use std::ffi::c_char;

pub const ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT: u32 = 38;
pub const ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED: u32 = 39;
pub const ROCPROFILER_STATUS_ERROR_PERMISSION_DENIED: u32 = 40;
pub const ROCPROFILER_COUNTER_INFO_VERSION_0: u32 = 1;
pub const ROCPROFILER_COUNTER_FLAG_NONE: u32 = 0;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct rocprofiler_counter_record_t {
    pub id: u64,
    pub counter_value: f64,
    pub dispatch_id: u64,
    pub user_data: u64,
    pub agent_id: u64,
}

#[repr(C)]
pub struct rocprofiler_counter_record_dimension_info_t {
    pub name: *const c_char,
    pub instance_size: u64,
    pub id: u64,
}

#[repr(C)]
pub struct rocprofiler_counter_info_v0_t {
    pub id: u64,
    pub name: *const c_char,
    pub description: *const c_char,
    pub block: *const c_char,
    pub expression: *const c_char,
    /// Bit fields, of which the lowest is `is_constant`.
    pub flags: u8,
}

/// It is passed by value, so its size matters too.
#[repr(C)]
pub struct rocprofiler_dispatch_counting_service_data_t {
    pub size: u64,
    pub correlation_id: [u64; 2],
    pub start_timestamp: u64,
    pub end_timestamp: u64,
    pub dispatch_info: rocprofiler_kernel_dispatch_info_t,
}

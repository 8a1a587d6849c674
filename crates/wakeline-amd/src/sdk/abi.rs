//! What we use of rocprofiler-sdk 1.x's core headers, under their names. `tests/test_rocprofiler_abi.py` checks it.

#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_void};

pub const ROCPROFILER_STATUS_SUCCESS: u32 = 0;
pub const ROCPROFILER_STATUS_ERROR_BUFFER_BUSY: u32 = 14;
pub const ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED: u32 = 16;
pub const ROCPROFILER_AGENT_INFO_VERSION_0: u32 = 1;
pub const ROCPROFILER_AGENT_TYPE_GPU: u32 = 2;
pub const ROCPROFILER_BUFFER_POLICY_LOSSLESS: u32 = 2;
pub const ROCPROFILER_BUFFER_CATEGORY_TRACING: u32 = 1;
pub const ROCPROFILER_BUFFER_CATEGORY_PC_SAMPLING: u32 = 2;
pub const ROCPROFILER_BUFFER_TRACING_MEMORY_COPY: u32 = 10;
pub const ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH: u32 = 11;
pub const ROCPROFILER_BUFFER_TRACING_SCRATCH_MEMORY: u32 = 12;
pub const ROCPROFILER_CALLBACK_PHASE_ENTER: u32 = 1;
pub const ROCPROFILER_CALLBACK_PHASE_EXIT: u32 = 2;
pub const ROCPROFILER_CALLBACK_TRACING_HSA_CORE_API: u32 = 1;
pub const ROCPROFILER_CALLBACK_TRACING_HSA_AMD_EXT_API: u32 = 2;
pub const ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API: u32 = 5;
pub const ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT: u32 = 10;
pub const ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH: u32 = 12;
pub const ROCPROFILER_CALLBACK_TRACING_MEMORY_ALLOCATION: u32 = 16;
pub const ROCPROFILER_CODE_OBJECT_LOAD: u32 = 1;
pub const ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER: u32 = 2;
pub const ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_MEMORY: u32 = 2;
pub const ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY: u32 = 10;
pub const ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH: u32 = 11;
pub const ROCPROFILER_KERNEL_DISPATCH_ENQUEUE: u32 = 1;
pub const ROCPROFILER_MEMORY_ALLOCATION_ALLOCATE: u32 = 1;
pub const ROCPROFILER_MEMORY_ALLOCATION_VMEM_ALLOCATE: u32 = 2;
pub const ROCPROFILER_MEMORY_ALLOCATION_FREE: u32 = 3;
pub const ROCPROFILER_MEMORY_ALLOCATION_VMEM_FREE: u32 = 4;
pub const ROCPROFILER_MEMORY_COPY_HOST_TO_HOST: u32 = 1;
pub const ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE: u32 = 2;
pub const ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST: u32 = 3;
pub const ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE: u32 = 4;
pub const ROCPROFILER_PC_SAMPLING_METHOD_STOCHASTIC: u32 = 1;
pub const ROCPROFILER_PC_SAMPLING_METHOD_HOST_TRAP: u32 = 2;
pub const ROCPROFILER_PC_SAMPLING_RECORD_HOST_TRAP_V0_SAMPLE: u32 = 2;
pub const ROCPROFILER_PC_SAMPLING_RECORD_STOCHASTIC_V0_SAMPLE: u32 = 3;
pub const ROCPROFILER_PC_SAMPLING_UNIT_CYCLES: u32 = 2;
pub const ROCPROFILER_PC_SAMPLING_UNIT_TIME: u32 = 3;
pub const ROCPROFILER_SCRATCH_MEMORY_ALLOC: u32 = 1;

#[repr(C)]
pub struct rocprofiler_client_id_t {
    pub size: usize,
    pub name: *const c_char,
    pub handle: u32,
}

#[repr(C)]
pub struct rocprofiler_tool_configure_result_t {
    pub size: usize,
    pub initialize: Initialize,
    pub finalize: Finalize,
    pub tool_data: usize,
}

#[repr(C)]
pub struct rocprofiler_agent_v0_t {
    pub size: u64,
    pub id: u64,
    pub r#type: u32,
    _counts: [u32; 13],
    pub cu_count: u32,
    _layout: [u32; 16],
    pub max_engine_clk_fcompute: u32,
    _limits: [u64; 13],
    pub name: *const c_char,
    _names: [u64; 3],
    pub node_id: u32,
    pub logical_node_id: i32,
    pub logical_node_type_id: i32,
    pub runtime_visibility: u32,
}

#[repr(C)]
pub struct rocprofiler_record_header_t {
    pub category: u32,
    pub kind: u32,
    pub payload: *const c_void,
}

#[repr(C)]
pub struct rocprofiler_callback_tracing_record_t {
    pub context_id: u64,
    pub thread_id: u64,
    /// Internal, external and ancestor.
    pub correlation_id: [u64; 3],
    pub kind: u32,
    pub operation: u32,
    pub phase: u32,
    pub payload: *const c_void,
}

#[repr(C)]
pub struct rocprofiler_callback_tracing_code_object_load_data_t {
    pub size: u64,
    pub code_object_id: u64,
    pub agent_id: u64,
    pub hsa_agent: u64,
    pub uri: *const c_char,
    pub load_base: u64,
    pub load_size: u64,
    pub load_delta: i64,
    pub storage_type: u32,
    pub memory_base: u64,
    pub memory_size: u64,
}

#[repr(C)]
pub struct rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t {
    pub size: u64,
    pub kernel_id: u64,
    pub code_object_id: u64,
    pub kernel_name: *const c_char,
}

#[repr(C)]
pub struct rocprofiler_kernel_dispatch_info_t {
    pub size: u64,
    pub agent_id: u64,
    pub queue_id: u64,
    pub kernel_id: u64,
    pub dispatch_id: u64,
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub workgroup_size: [u32; 3],
    pub grid_size: [u32; 3],
    pub reserved_padding: [u8; 56],
}

#[repr(C)]
pub struct rocprofiler_buffer_tracing_kernel_dispatch_record_t {
    pub size: u64,
    pub kind: u32,
    pub operation: u32,
    /// Internal and external.
    pub correlation_id: [u64; 2],
    pub thread_id: u64,
    pub start_timestamp: u64,
    pub end_timestamp: u64,
    pub dispatch_info: rocprofiler_kernel_dispatch_info_t,
}

pub type Initialize = extern "C" fn(finalize: usize, tool_data: usize) -> i32;
pub type Finalize = extern "C" fn(tool_data: usize);
pub type Configure = extern "C" fn(
    version: u32,
    version_text: *const c_char,
    priority: u32,
    client: &mut rocprofiler_client_id_t,
) -> &'static rocprofiler_tool_configure_result_t;
/// `note` lasts from a call's entry to its exit.
pub type OnEvent = unsafe extern "C" fn(rocprofiler_callback_tracing_record_t, note: *mut u64, data: usize);
pub type OnRecords = unsafe extern "C" fn(
    context: u64,
    buffer: u64,
    headers: *const &rocprofiler_record_header_t,
    count: usize,
    data: usize,
    dropped: u64,
);
pub type OnCorrelationRequest = extern "C" fn(
    thread: u64,
    context: u64,
    kind: u32,
    operation: u32,
    internal: u64,
    external: &mut u64,
    data: usize,
) -> i32;

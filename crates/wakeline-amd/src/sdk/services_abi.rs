//! The records of copies, memory and PC samples, which only a full installation's headers declare.

#![allow(non_camel_case_types)]

use super::abi::rocprofiler_kernel_dispatch_info_t;

pub const ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT: u32 = 3;
pub const ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_SLEEP_WAIT: u32 = 9;

#[repr(C)]
pub struct rocprofiler_buffer_tracing_memory_copy_record_t {
    pub size: u64,
    pub kind: u32,
    pub operation: u32,
    pub correlation_id: [u64; 2],
    pub thread_id: u64,
    pub start_timestamp: u64,
    pub end_timestamp: u64,
    pub dst_agent_id: u64,
    pub src_agent_id: u64,
    pub bytes: u64,
}

#[repr(C)]
pub struct rocprofiler_buffer_tracing_scratch_memory_record_t {
    pub size: u64,
    pub kind: u32,
    pub operation: u32,
    pub correlation_id: [u64; 3],
    pub agent_id: u64,
    pub queue_id: u64,
    pub thread_id: u64,
    pub start_timestamp: u64,
    pub end_timestamp: u64,
    pub flags: u32,
    pub allocation_size: u64,
}

#[repr(C)]
pub struct rocprofiler_callback_tracing_memory_allocation_data_t {
    pub size: u64,
    pub start_timestamp: u64,
    pub end_timestamp: u64,
    pub agent_id: u64,
    pub address: u64,
    pub allocation_size: u64,
}

#[repr(C)]
pub struct rocprofiler_callback_tracing_kernel_dispatch_data_t {
    pub size: u64,
    pub start_timestamp: u64,
    pub end_timestamp: u64,
    pub dispatch_info: rocprofiler_kernel_dispatch_info_t,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct rocprofiler_pc_sampling_configuration_t {
    pub size: u64,
    pub method: u32,
    pub unit: u32,
    pub min_interval: u64,
    pub max_interval: u64,
    pub flags: u64,
}

#[repr(C)]
pub struct rocprofiler_pc_sampling_record_host_trap_v0_t {
    pub size: u64,
    pub hw_id: u64,
    /// A code object, and an offset from where it was loaded.
    pub pc: [u64; 2],
    pub exec_mask: u64,
    pub timestamp: u64,
    pub dispatch_id: u64,
}

#[repr(C)]
pub struct rocprofiler_pc_sampling_record_stochastic_v0_t {
    pub size: u64,
    pub flags: u8,
    pub wave_in_group: u8,
    _bit_fields: u8,
    pub hw_id: u64,
    pub pc: [u64; 2],
    pub exec_mask: u64,
    pub workgroup_id: [u32; 3],
    pub wave_count: u32,
    pub timestamp: u64,
    pub dispatch_id: u64,
    pub correlation_id: [u64; 2],
    pub snapshot: u32,
}

impl rocprofiler_pc_sampling_record_stochastic_v0_t {
    pub fn wave_issued(&self) -> bool {
        self._bit_fields & 1 != 0
    }

    pub fn reason_not_issued(&self) -> u32 {
        self.snapshot & 0xf
    }
}

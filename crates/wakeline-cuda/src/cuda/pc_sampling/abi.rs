//! What PC sampling uses of CUPTI's headers, under NVIDIA's names. `tests/test_gpu_samples.py` compares them.
//!
//! Every `*Params` structure ends in a whole word, so its size is the header's `*ParamsSize`.

#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::{c_char, c_void};

pub const CUPTI_ERROR_OUT_OF_MEMORY: u32 = 8;
pub const CUPTI_ERROR_HARDWARE_BUSY: u32 = 26;
pub const CUPTI_ERROR_NOT_SUPPORTED: u32 = 27;
pub const CUPTI_ERROR_INSUFFICIENT_PRIVILEGES: u32 = 35;
pub const CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES: u32 = 40;
pub const CUPTI_ERROR_UNKNOWN: u32 = 999;

pub const CUPTI_CB_DOMAIN_RESOURCE: u32 = 3;
pub const CUPTI_CBID_RESOURCE_CONTEXT_CREATED: u32 = 1;
pub const CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING: u32 = 2;
pub const CUPTI_CBID_RESOURCE_MODULE_LOADED: u32 = 6;
pub const CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING: u32 = 7;

pub const CUPTI_STALL_REASON_STRING_SIZE: u32 = 128;
pub const CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS: u32 = 1;
pub const CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD: u32 = 1;
pub const CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON: u32 = 2;
pub const CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE: u32 = 4;
pub const CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE: u32 = 5;
pub const CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER: u32 = 8;
pub const CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_WORKER_THREAD_PERIODIC_SLEEP_SPAN: u32 = 9;

#[repr(C)]
pub struct CUpti_ResourceData {
    pub context: usize,
    pub resourceHandle: usize,
    pub resourceDescriptor: *const c_void,
}

#[repr(C)]
pub struct CUpti_ModuleResourceData {
    pub moduleId: u32,
    pub cubinSize: usize,
    pub pCubin: *const u8,
}

/// Also the parameters of `cuptiPCSamplingDisable`.
#[repr(C)]
pub struct CUpti_PCSamplingEnableParams {
    pub size: usize,
    pub pPriv: usize,
    pub ctx: usize,
}

#[repr(C)]
pub struct CUpti_PCSamplingGetNumStallReasonsParams {
    pub size: usize,
    pub pPriv: usize,
    pub ctx: usize,
    pub numStallReasons: *mut usize,
}

#[repr(C)]
pub struct CUpti_PCSamplingGetStallReasonsParams {
    pub size: usize,
    pub pPriv: usize,
    pub ctx: usize,
    pub numStallReasons: usize,
    pub stallReasonIndex: *mut u32,
    pub stallReasons: *mut *mut u8,
}

/// The data is a union of up to three words. A 32-bit value lies in the low half of the first.
#[repr(C)]
pub struct CUpti_PCSamplingConfigurationInfo {
    pub attributeType: u32,
    pub attributeStatus: u32,
    pub attributeData: [usize; 3],
}

#[repr(C)]
pub struct CUpti_PCSamplingConfigurationInfoParams {
    pub size: usize,
    pub pPriv: usize,
    pub ctx: usize,
    pub numAttributes: usize,
    pub pPCSamplingConfigurationInfo: *mut CUpti_PCSamplingConfigurationInfo,
}

#[repr(C)]
pub struct CUpti_PCSamplingGetDataParams {
    pub size: usize,
    pub pPriv: usize,
    pub ctx: usize,
    pub pcSamplingData: *mut CUpti_PCSamplingData,
}

#[derive(Default)]
#[repr(C)]
pub struct CUpti_PCSamplingData {
    pub size: usize,
    pub collectNumPcs: usize,
    pub totalSamples: u64,
    pub droppedSamples: u64,
    pub totalNumPcs: usize,
    pub remainingNumPcs: usize,
    pub rangeId: u64,
    pub pPcData: *mut CUpti_PCSamplingPCData,
    pub nonUsrKernelsTotalSamples: u64,
    pub hardwareBufferFull: u8,
}

#[derive(Default)]
#[repr(C)]
pub struct CUpti_PCSamplingPCData {
    pub size: usize,
    pub cubinCrc: u64,
    pub pcOffset: u64,
    pub functionIndex: u32,
    pub pad: u32,
    pub functionName: *const c_char,
    pub stallReasonCount: usize,
    pub stallReason: *mut CUpti_PCSamplingStallReason,
    pub correlationId: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct CUpti_PCSamplingStallReason {
    pub pcSamplingStallReasonIndex: u32,
    pub samples: u32,
}

#[repr(C)]
pub struct CUpti_GetCubinCrcParams {
    pub size: usize,
    pub cubinSize: usize,
    pub cubin: *const u8,
    pub cubinCrc: u64,
}

#[derive(Default)]
#[repr(C)]
pub struct CUpti_GetSassToSourceCorrelationParams {
    pub size: usize,
    pub cubin: *const u8,
    pub functionName: *const c_char,
    pub cubinSize: usize,
    pub lineNumber: u32,
    pub pcOffset: u64,
    pub fileName: *mut c_char,
    pub dirName: *mut c_char,
}

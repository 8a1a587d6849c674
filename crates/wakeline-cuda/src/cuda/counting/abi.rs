//! What kernel mode uses of CUPTI's and the driver's headers. `tests/test_gpu_counters.py` compares the two.

#![allow(non_camel_case_types)]

pub const CUPTI_CB_DOMAIN_RESOURCE: u32 = 3;
pub const CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING: u32 = 2;

pub const CUDA_SUCCESS: u32 = 0;
pub const CUDA_ERROR_STREAM_CAPTURE_INVALIDATED: u32 = 901;
pub const CUDA_ERROR_STREAM_CAPTURE_UNJOINED: u32 = 904;

#[repr(C)]
pub struct CUpti_ResourceData {
    pub context: usize,
}

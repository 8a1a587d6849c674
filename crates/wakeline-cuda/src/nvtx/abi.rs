//! What we use of the NVTX headers, under NVIDIA's names. `tests/test_cuda_abi.py` compares the two.

#![allow(non_camel_case_types, non_snake_case)]

pub const NVTX_ETID_CALLBACKS: u32 = 1;
pub const NVTX_CB_MODULE_CORE: u32 = 1;
pub const NVTX_CB_MODULE_CORE2: u32 = 5;

pub const NVTX_MESSAGE_TYPE_ASCII: u32 = 1;
pub const NVTX_MESSAGE_TYPE_UNICODE: u32 = 2;
pub const NVTX_MESSAGE_TYPE_REGISTERED: u32 = 3;

pub const NVTX_PAYLOAD_TYPE_UNSIGNED_INT64: u32 = 1;
pub const NVTX_PAYLOAD_TYPE_INT64: u32 = 2;
pub const NVTX_PAYLOAD_TYPE_DOUBLE: u32 = 3;
pub const NVTX_PAYLOAD_TYPE_UNSIGNED_INT32: u32 = 4;
pub const NVTX_PAYLOAD_TYPE_INT32: u32 = 5;
pub const NVTX_PAYLOAD_TYPE_FLOAT: u32 = 6;

/// Gives a module's slots, indexed by callback id. Each points to the function pointer that NVTX calls.
pub type GetModuleFunctionTable = unsafe extern "C" fn(u32, *mut *const *mut *const (), *mut u32) -> i32;

#[repr(C)]
pub struct NvtxExportTableCallbacks {
    pub struct_size: usize,
    pub GetModuleFunctionTable: GetModuleFunctionTable,
}

#[repr(C)]
pub struct nvtxEventAttributes_t {
    pub version: u16,
    pub size: u16,
    pub category: u32,
    pub colorType: u32,
    pub color: u32,
    pub payloadType: u32,
    pub reserved0: u32,
    pub payload: u64,
    pub messageType: u32,
    pub message: *const u8,
}

//! What we use of CUPTI's headers, under NVIDIA's names. `tests/test_cuda_abi.py` compares the two.
//!
//! NVIDIA numbers each revision of a record, but from 12.0 on has only added fields at the end. Each
//! structure here is the start that all those revisions share.

#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::c_char;

pub const CUPTI_SUCCESS: u32 = 0;
pub const CUPTI_ERROR_MAX_LIMIT_REACHED: u32 = 12;
pub const CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED: u32 = 39;

pub const CUPTI_CB_DOMAIN_DRIVER_API: u32 = 1;
pub const CUPTI_CB_DOMAIN_RUNTIME_API: u32 = 2;
pub const CUPTI_CB_DOMAIN_RESOURCE: u32 = 3;
pub const CUPTI_CB_DOMAIN_STATE: u32 = 6;
pub const CUPTI_CBID_STATE_FATAL_ERROR: u32 = 1;
pub const CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING: u32 = 2;
pub const CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED: u32 = 13;
pub const CUPTI_API_ENTER: u32 = 0;

pub const CUPTI_ACTIVITY_KIND_MEMCPY: u32 = 1;
pub const CUPTI_ACTIVITY_KIND_MEMSET: u32 = 2;
pub const CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: u32 = 10;
pub const CUPTI_ACTIVITY_KIND_MEMCPY2: u32 = 22;
pub const CUPTI_ACTIVITY_FLAG_FLUSH_FORCED: u32 = 1;
pub const CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER: u32 = 9;

pub const CUPTI_ACTIVITY_MEMCPY_KIND_HTOD: u8 = 1;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_DTOH: u8 = 2;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_HTOA: u8 = 3;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_ATOH: u8 = 4;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_ATOA: u8 = 5;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_ATOD: u8 = 6;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_DTOA: u8 = 7;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_DTOD: u8 = 8;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_HTOH: u8 = 9;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_PTOP: u8 = 10;

#[repr(C)]
pub struct CUpti_CallbackData {
    pub callbackSite: u32,
    pub functionName: *const c_char,
    pub functionParams: *const u64,
    pub functionReturnValue: *const u32,
    pub symbolName: *const c_char,
    pub context: usize,
    pub contextUid: u32,
    pub correlationData: usize,
    pub correlationId: u32,
}

#[repr(C)]
pub struct CUpti_ResourceData {
    pub context: usize,
}

#[repr(C)]
pub struct CUpti_ActivityKernel {
    pub kind: u32,
    pub cacheConfig: u8,
    pub sharedMemoryConfig: u8,
    pub registersPerThread: u16,
    pub partitionedGlobalCacheRequested: u32,
    pub partitionedGlobalCacheExecuted: u32,
    pub start: u64,
    pub end: u64,
    pub completed: u64,
    pub deviceId: u32,
    pub contextId: u32,
    pub streamId: u32,
    pub gridX: i32,
    pub gridY: i32,
    pub gridZ: i32,
    pub blockX: i32,
    pub blockY: i32,
    pub blockZ: i32,
    pub staticSharedMemory: i32,
    pub dynamicSharedMemory: i32,
    pub localMemoryPerThread: u32,
    pub localMemoryTotal: u32,
    pub correlationId: u32,
    pub gridId: i64,
    pub name: *const c_char,
    pub reserved0: usize,
    pub queued: u64,
    pub submitted: u64,
    pub launchType: u8,
    pub isSharedMemoryCarveoutRequested: u8,
    pub sharedMemoryCarveoutRequested: u8,
    pub padding: u8,
    pub sharedMemoryExecuted: u32,
    pub graphNodeId: u64,
}

#[repr(C)]
pub struct CUpti_ActivityMemcpy {
    pub kind: u32,
    pub copyKind: u8,
    pub srcKind: u8,
    pub dstKind: u8,
    pub flags: u8,
    pub bytes: u64,
    pub start: u64,
    pub end: u64,
    pub deviceId: u32,
    pub contextId: u32,
    pub streamId: u32,
    pub correlationId: u32,
    pub runtimeCorrelationId: u32,
    pub reserved0: usize,
    pub graphNodeId: u64,
}

#[repr(C)]
pub struct CUpti_ActivityMemcpyPtoP {
    pub kind: u32,
    pub copyKind: u8,
    pub srcKind: u8,
    pub dstKind: u8,
    pub flags: u8,
    pub bytes: u64,
    pub start: u64,
    pub end: u64,
    pub deviceId: u32,
    pub contextId: u32,
    pub streamId: u32,
    pub srcDeviceId: u32,
    pub srcContextId: u32,
    pub dstDeviceId: u32,
    pub dstContextId: u32,
    pub correlationId: u32,
    pub reserved0: usize,
    pub graphNodeId: u64,
}

#[repr(C)]
pub struct CUpti_ActivityMemset {
    pub kind: u32,
    pub value: u32,
    pub bytes: u64,
    pub start: u64,
    pub end: u64,
    pub deviceId: u32,
    pub contextId: u32,
    pub streamId: u32,
    pub correlationId: u32,
    pub flags: u16,
    pub memoryKind: u16,
    pub reserved0: usize,
    pub graphNodeId: u64,
}

/// Where a call's size lies in its `*_params` structure: the function, the index of the word, and the bytes
/// in each unit. A driver function that has a `_v2` takes 32-bit parameters in its first version.
pub const SIZE_PARAMETERS: &[(&str, usize, u64)] = &[
    ("cudaHostAlloc", 1, 1),
    ("cudaHostRegister", 1, 1),
    ("cudaMalloc", 1, 1),
    ("cudaMallocAsync", 1, 1),
    ("cudaMallocFromPoolAsync", 1, 1),
    ("cudaMallocHost", 1, 1),
    ("cudaMallocManaged", 1, 1),
    ("cudaMemcpy", 2, 1),
    ("cudaMemcpyAsync", 2, 1),
    ("cudaMemcpyFromSymbol", 2, 1),
    ("cudaMemcpyFromSymbolAsync", 2, 1),
    ("cudaMemcpyPeer", 4, 1),
    ("cudaMemcpyPeerAsync", 4, 1),
    ("cudaMemcpyToSymbol", 2, 1),
    ("cudaMemcpyToSymbolAsync", 2, 1),
    ("cudaMemset", 2, 1),
    ("cudaMemsetAsync", 2, 1),
    ("cuMemAlloc_v2", 1, 1),
    ("cuMemAllocAsync", 1, 1),
    ("cuMemAllocFromPoolAsync", 1, 1),
    ("cuMemAllocHost_v2", 1, 1),
    ("cuMemAllocManaged", 1, 1),
    ("cuMemCreate", 1, 1),
    ("cuMemHostAlloc", 1, 1),
    ("cuMemHostRegister_v2", 1, 1),
    ("cuMemMap", 1, 1),
    ("cuMemUnmap", 1, 1),
    ("cuMemcpy", 2, 1),
    ("cuMemcpyAsync", 2, 1),
    ("cuMemcpyDtoD_v2", 2, 1),
    ("cuMemcpyDtoDAsync_v2", 2, 1),
    ("cuMemcpyDtoH_v2", 2, 1),
    ("cuMemcpyDtoHAsync_v2", 2, 1),
    ("cuMemcpyHtoD_v2", 2, 1),
    ("cuMemcpyHtoDAsync_v2", 2, 1),
    ("cuMemcpyPeer", 4, 1),
    ("cuMemcpyPeerAsync", 4, 1),
    ("cuMemsetD8_v2", 2, 1),
    ("cuMemsetD8Async", 2, 1),
    ("cuMemsetD16_v2", 2, 2),
    ("cuMemsetD16Async", 2, 2),
    ("cuMemsetD32_v2", 2, 4),
    ("cuMemsetD32Async", 2, 4),
];

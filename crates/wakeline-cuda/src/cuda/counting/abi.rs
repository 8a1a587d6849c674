//! What kernel mode uses of the driver's header. `tests/test_gpu_counters.py` compares the two.

pub const CUDA_SUCCESS: u32 = 0;
pub const CUDA_ERROR_STREAM_CAPTURE_INVALIDATED: u32 = 901;
pub const CUDA_ERROR_STREAM_CAPTURE_UNJOINED: u32 = 904;

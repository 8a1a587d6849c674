//! NVIDIA's libraries, found and called at run time, both inside a program and beside it.

pub mod counters;
mod cupti;
pub mod devices;
pub mod locate;
pub mod nvml;

pub use cupti::{CUPTI_SUCCESS, Cupti, text};
pub use wakeline_gpu::loader::Library;

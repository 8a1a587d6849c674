//! Hooks on GPU vendors' libraries that need none of a vendor's code.

pub mod cupti;
pub mod hip;
pub mod nccl;
pub mod rocprofiler;
pub mod roctx;

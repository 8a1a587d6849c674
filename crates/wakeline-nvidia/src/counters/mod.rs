//! A GPU's counters, through CUPTI 12.6 or later.
//!
//! `chip` knows the names and turns raw data into values, with no GPU. `sampling` reads a whole device from
//! any process, and `ranges` reads single kernels inside the program.

#[macro_use]
mod api;
mod abi;
mod chip;
mod names;
mod ranges;
mod sampling;

pub use api::Api;
pub use ranges::RangeProfiler;
pub use sampling::devices;

/// The form of NVIDIA's names, such as `dram__bytes_read.sum`. Only a GPU can say whether it has one.
pub fn looks_like_metric(name: &str) -> bool {
    let has_unit = name.split_once("__").is_some_and(|(unit, rest)| !unit.is_empty() && !rest.is_empty());
    has_unit && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte))
}

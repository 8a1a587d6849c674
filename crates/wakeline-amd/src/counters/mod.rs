//! A GPU's counters, through rocprofiler-sdk 1.x.
//!
//! `catalogue` knows what a GPU has, `selection` asks for some of it and checks what comes back, and `sampling`
//! reads a whole device from any process. Single kernels are read inside the program, with the same `Selection`.

pub mod abi;
mod api;
mod catalogue;
pub mod name;
mod nature;
mod sampling;
mod selection;
mod service;
mod warnings;

pub use api::{Api, FAULT_HINT};
pub use catalogue::Catalogue;
pub use selection::Selection;
pub use service::{HSA, devices};
pub use warnings::Warnings;

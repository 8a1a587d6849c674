//! The program's calls to HSA, however we hear of them.

pub mod catalogue;
pub mod origin;

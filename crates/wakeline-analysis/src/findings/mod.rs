//! What a job waited for, and what fixing that would save.

mod model;

pub use model::*;

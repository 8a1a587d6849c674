//! From records to rows. Nothing here may panic or grow without bound, whatever the bytes are.

mod census;
mod chunk;
mod fold;
mod image;
mod liveness;
mod names;
mod replay;
mod selection;
mod slots;
mod thread;

pub use census::{Census, Sample, Sampled};
pub use chunk::Decoder;
pub use replay::replay;

//! From records to rows. Nothing here may panic or grow without bound, whatever the bytes are.

mod annotations;
mod census;
mod chunk;
mod fold;
mod gpu;
mod holders;
mod image;
mod liveness;
mod names;
mod objects;
mod ranges;
mod receives;
mod replay;
mod selection;
mod slots;
mod thread;

pub use census::{Census, Counted, PlacedUsage, Sample, Sampled, Usage};
pub use chunk::Decoder;
pub use image::Pid;
pub use liveness::{process_has_ended, thread_is_gone};
pub use replay::replay;

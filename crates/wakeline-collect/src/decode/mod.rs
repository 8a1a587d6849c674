//! From records to rows. Nothing here may panic or grow without bound, whatever the bytes are.

mod census;
mod chunk;
mod image;
mod liveness;
mod names;
mod slots;
mod thread;

pub use census::Census;
pub use chunk::Decoder;

#[cfg(test)]
mod tests;

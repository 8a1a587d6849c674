//! Markers for the Wakeline tracer. In a program that is not being recorded, and on any system but
//! Linux, they do nothing.
//!
//! ```
//! for _ in 0..3 {
//!     wakeline_markers::step();
//!     let _solving = wakeline_markers::region("solve");
//!     wakeline_markers::counter("residual", 0.25);
//! }
//! ```
//!
//! A name is copied, and cut at its first NUL and at 32 KiB. The feature `tracing` adds `Layer`.

#![warn(missing_docs)]

#[cfg(feature = "tracing")]
mod layer;
mod table;

#[cfg(feature = "tracing")]
pub use layer::Layer;
use std::marker::PhantomData;

/// An open region, which ends when it is dropped. It cannot leave its thread.
#[must_use = "a region ends as soon as it is dropped"]
#[derive(Debug)]
pub struct Region(PhantomData<*const ()>);

/// Opens a region on this thread. Regions nest: dropping one ends the innermost.
#[inline]
pub fn region(name: &str) -> Region {
    if let Some(table) = table::find() {
        table.begin(table::name(name));
    }
    Region(PhantomData)
}

impl Drop for Region {
    #[inline]
    fn drop(&mut self) {
        if let Some(table) = table::find() {
            (table.end)();
        }
    }
}

/// Marks an instant.
#[inline]
pub fn mark(name: &str) {
    if let Some(table) = table::find() {
        table.mark(table::name(name));
    }
}

/// Records a value, such as a residual or the length of a queue.
#[inline]
pub fn counter(name: &str, value: f64) {
    if let Some(table) = table::find() {
        table.counter(table::name(name), value);
    }
}

/// Marks the boundary between two steps of the main loop.
#[inline]
pub fn step() {
    if let Some(table) = table::find() {
        (table.step)();
    }
}

/// Starts recording, for the whole job on this host.
#[inline]
pub fn start() {
    if let Some(table) = table::find() {
        (table.start)();
    }
}

/// Stops recording, for the whole job on this host.
#[inline]
pub fn stop() {
    if let Some(table) = table::find() {
        (table.stop)();
    }
}

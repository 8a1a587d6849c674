//! The spool: the one file that a job's processes on a host share with their collector.
//!
//! ```text
//!  0        16 KiB             CONTROL_BYTES
//!  +--------+------------------+---------+---------+---------+---
//!  | Header | a state byte for | chunk 0 | chunk 1 | chunk 2 | ...   sparse up to its cap
//!  |        | each chunk       |         |         |         |
//!  +--------+------------------+---------+---------+---------+---
//!                             /           \
//!                 +----------+-------+-----------+------------+--------+
//!                 | progress | owner | slot keys | records -> | unused |
//!                 +----------+-------+-----------+------------+--------+
//!
//!            a thread             a thread            the thread         the collector
//!  FREE ---------------> CLAIMED -----------> LIVE -------------> SEALED -------------> FREE
//!          wins the swap         names itself   |   fills it or ends        has saved    ^
//!                                               +---------------------------------------+
//!                                                 the collector, once the thread is dead
//! ```
//!
//! One thread writes a chunk, and after each record stores how far it has come ([`Progress`]).
//! Nothing else is needed to read it, so a thread may die at any instruction and lose nothing that
//! it had published. A call is published on entry and completed in place on return. Until then it
//! lies beyond the `stable` mark, and the collector leaves it alone unless its thread is dead.
//!
//! A chunk explains itself: the paths, call sites and modules that its records use are defined in
//! it, in numbered slots. The collector therefore needs no order between threads, and a dropped
//! event or a damaged chunk cannot give a wrong name to a later one.
//!
//! The program maps the file. The collector uses `pread` and `pwrite` and trusts no byte, so
//! neither a full disk nor a program that scribbles on its memory can crash it.

#![cfg_attr(not(any(test, loom)), no_std)]

mod chunk;
pub mod counters;
mod gate;
mod header;
mod journal;
pub mod plugin;
mod pool;
mod rank;
pub mod record;
pub mod tool;
mod values;
mod vocabulary;

pub use chunk::*;
pub use gate::*;
pub use header::*;
pub use journal::Journal;
pub use pool::*;
pub use rank::*;
pub use values::Value;
pub use vocabulary::*;

#[cfg(not(loom))]
use core::sync::atomic;
#[cfg(loom)]
use loom::sync::atomic;

/// A reading of the spool's clock: the cycle counter, or monotonic nanoseconds. Never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Ticks(pub u64);

/// Nanoseconds of `CLOCK_MONOTONIC`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct MonotonicNs(pub u64);

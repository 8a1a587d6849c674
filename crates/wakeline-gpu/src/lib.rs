//! What the code for every GPU vendor shares: what the user asked for, the way to the spool, and what
//! is known of each launch.

pub mod callers;
pub mod counters;
pub mod errno;
pub mod label;
pub mod launches;
pub mod loader;
pub mod memory;
pub mod os;
mod request;
pub mod spool;
pub mod syncs;

pub use request::{Reading, Request};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Takes a poisoned lock too, since nothing of ours may fail the program.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

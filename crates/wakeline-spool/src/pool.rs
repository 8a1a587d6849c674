//! Who may touch which chunk. The crate's documentation draws the states.

use crate::atomic::AtomicU8;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};

pub const FREE: u8 = 0;
pub const CLAIMED: u8 = 1;
pub const LIVE: u8 = 2;
pub const SEALED: u8 = 3;

/// The program's side of the chunks' states.
#[derive(Clone, Copy)]
pub struct Pool<'a>(pub &'a [AtomicU8]);

impl Pool<'_> {
    /// Takes the lowest free chunk from `first` on, so that the same few pages are used again.
    pub fn claim(self, first: usize) -> Option<usize> {
        (first..self.0.len()).find(|&index| {
            let state = &self.0[index];
            state.load(Relaxed) == FREE && state.compare_exchange(FREE, CLAIMED, Acquire, Relaxed).is_ok()
        })
    }

    /// Moves on a chunk that the caller holds, publishing all that it has written there.
    pub fn advance(self, index: usize, state: u8) {
        if let Some(slot) = self.0.get(index) {
            slot.store(state, Release);
        }
    }
}

//! Function pointers made at run time, with no writable code: each of a fixed row of stubs has a binding.

use super::{Context, StandIn};
use crate::arch::binding_stub;
use crate::hash::{mix, slot_of};
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Release};

pub const BINDINGS: usize = 2048;
const MAX_PROBES: usize = 64;

const FREE: u8 = 0;
const TAKEN: u8 = 1;
const MADE: u8 = 2;

pub struct Binding {
    pub stand_in: &'static StandIn,
    pub real: usize,
    pub context: Context,
}

struct Entry(AtomicU8, UnsafeCell<MaybeUninit<Binding>>);
// SAFETY: written by the one thread that takes it, and read only once it is made.
unsafe impl Sync for Entry {}

static ENTRIES: [Entry; BINDINGS] =
    [const { Entry(AtomicU8::new(FREE), UnsafeCell::new(MaybeUninit::uninit())) }; BINDINGS];

impl Binding {
    /// A function that calls `real` through `stand_in`, for good. `None` if no stub is left.
    pub fn stub(self) -> Option<usize> {
        let first = slot_of(mix(self.real as u64), BINDINGS);
        for number in (first..).take(MAX_PROBES).map(|number| number % BINDINGS) {
            let Entry(state, place) = &ENTRIES[number];
            // SAFETY: see `Entry`.
            unsafe {
                match state.load(Acquire) {
                    MADE if Self::numbered(number).key() == self.key() => return Some(binding_stub(number)),
                    FREE if state.compare_exchange(FREE, TAKEN, Acquire, Acquire).is_ok() => {
                        (*place.get()).write(self);
                        state.store(MADE, Release);
                        return Some(binding_stub(number));
                    }
                    _ => {}
                }
            }
        }
        None
    }

    fn key(&self) -> (*const StandIn, usize, Context) {
        (self.stand_in, self.real, self.context)
    }

    /// # Safety
    /// That binding has been made.
    pub(super) unsafe fn numbered(number: usize) -> &'static Self {
        // SAFETY: the caller's promise.
        unsafe { (*ENTRIES[number % BINDINGS].1.get()).assume_init_ref() }
    }
}

//! The waits that were over before their stack could be read.
//!
//! The shorter a wait, the less likely it is to be caught. So the missed ones are put down to the
//! last that was caught of about the same length.

use crate::stack::Stack;
use std::sync::Arc;

/// Each holds waits of half the length of the one before.
const CLASSES: usize = 10;
const READING_NS: u64 = 400_000;
const STANDS_FOR_NS: u64 = 2_000_000_000;

#[derive(Default)]
struct Class {
    missed_ns: u64,
    /// And when.
    caught: Option<(Arc<Stack>, u64)>,
}

pub struct MissedWaits {
    pub longest_ns: u64,
    classes: [Class; CLASSES],
}

impl MissedWaits {
    pub fn new(longest_ns: u64) -> Self {
        Self { longest_ns, classes: Default::default() }
    }

    fn class(&mut self, length_ns: u64) -> &mut Class {
        let halvings = (self.longest_ns / length_ns.max(1)).max(1).ilog2();
        &mut self.classes[(halvings as usize).min(CLASSES - 1)]
    }

    pub fn caught(&mut self, length_ns: u64, stack: &Arc<Stack>, at: u64) {
        if length_ns < self.longest_ns {
            self.class(length_ns).caught = Some((stack.clone(), at));
        }
        // Reading it may have kept the thread from its CPU, and made up most of its length.
        if length_ns < READING_NS {
            for shorter in [length_ns / 2, length_ns / 4] {
                self.class(shorter).caught.get_or_insert_with(|| (stack.clone(), at));
            }
        }
    }

    pub fn missed(&mut self, length_ns: u64, weight_ns: u64) {
        self.class(length_ns).missed_ns += weight_ns;
    }

    pub fn times(&mut self) -> impl Iterator<Item = &mut u64> {
        self.classes.iter_mut().map(|class| &mut class.missed_ns)
    }

    /// Takes each class's time once it has reached the first bound, or without a stack the second.
    pub fn take(&mut self, now: u64, least_ns: [u64; 2]) -> impl Iterator<Item = (u64, Option<Arc<Stack>>)> {
        self.classes.iter_mut().filter_map(move |class| {
            class.caught.take_if(|(_, at)| now > *at + STANDS_FOR_NS);
            let stack = class.caught.as_ref().map(|(stack, _)| stack);
            let is_due = class.missed_ns >= least_ns[usize::from(stack.is_none())];
            is_due.then(|| (std::mem::take(&mut class.missed_ns), stack.cloned()))
        })
    }
}

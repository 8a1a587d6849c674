//! A thread's open regions that are ended by name. Of several with one name, the latest ends first.

use super::Values;
use crate::open_ranges::Started;
use crate::runtimes::stack::Stack;
use crate::thread::Thread;
use core::cell::Cell;
use wakeline_spool::plugin::Loss;
use wakeline_spool::{Channel, Source};

const MAX_OPEN: usize = 4096;

#[derive(Clone, Copy)]
struct Open {
    key: u64,
    /// Those that a forked child inherits are its parent's to end.
    image: u32,
    region: Started,
}

/// It starts as zeros. Past its capacity, regions are only counted, as if they nested.
pub struct Named(Stack<Cell<Open>, MAX_OPEN>);

/// FNV-1a. The program may reuse the memory of a name.
fn key_of(source: Source, name: &[u8]) -> u64 {
    let bytes = name.iter().copied().chain([source as u8]);
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

impl Named {
    fn open(&self, thread: &Thread) -> &[Cell<Open>] {
        let depth = self.0.depth.get().min(MAX_OPEN);
        if depth == 0 { &[] } else { self.0.entries(thread).map_or(&[], |all| &all[..depth]) }
    }

    pub(super) fn begin(&self, thread: &Thread, source: Source, name: &[u8], values: Values) {
        let depth = self.0.depth.replace(self.0.depth.get() + 1);
        match self.0.entries(thread).and_then(|all| all.get(depth)) {
            Some(place) => {
                let region = super::begin(thread, source, name, values);
                place.set(Open { key: key_of(source, name), image: thread.owner.get().image, region });
            }
            None if thread.spool().records(Channel::Regions) => thread.spool().count_loss(Loss::Event),
            None => {}
        }
    }

    /// The latest of that name, and those that have begun since.
    fn since(&self, thread: &Thread, source: Source, name: &[u8]) -> Option<&[Cell<Open>]> {
        let (open, key) = (self.open(thread), key_of(source, name));
        open.iter().rposition(|open| open.get().key == key).map(|place| &open[place..])
    }

    pub(super) fn find(&self, thread: &Thread, source: Source, name: &[u8]) -> Option<Started> {
        self.since(thread, source, name)?[0].get().own(thread)
    }

    pub(super) fn take(&self, thread: &Thread, source: Source, name: &[u8]) -> Option<Started> {
        let depth = self.0.depth.get();
        if depth > MAX_OPEN {
            self.0.depth.set(depth - 1);
            return None;
        }
        let since = self.since(thread, source, name)?;
        let taken = since[0].get();
        since.windows(2).for_each(|pair| pair[0].set(pair[1].get()));
        self.0.depth.set(depth - 1);
        taken.own(thread)
    }

    /// For a thread that is ending. Its regions stay unfinished, but let go of the gate.
    pub fn release(&self, thread: &Thread) {
        let own = self.open(thread).iter().filter_map(|open| open.get().own(thread));
        own.for_each(|region| region.finish(thread, |_| {}));
        self.0.release();
    }
}

impl Open {
    fn own(self, thread: &Thread) -> Option<Started> {
        (self.image == thread.owner.get().image).then_some(self.region)
    }
}

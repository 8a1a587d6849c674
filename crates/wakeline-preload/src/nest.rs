//! One thread's nested regions of one source, which have names and may hold the gate.

use crate::thread::Thread;
use crate::{counters, gate, tool};
use core::cell::Cell;
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::{Fixed, RegionBegin, RegionEnd};
use wakeline_spool::{Channel, Source};

/// It starts as zeros.
pub struct Nest {
    depth: Cell<u32>,
    /// A bit for each of the first 64 open regions that was not recorded.
    skipped: Cell<u64>,
    /// One more than the depth of the region that holds the gate open, or zero.
    holding: Cell<u32>,
}

/// Deeper regions have no bit. Their ends are always written, and the collector drops the strays.
fn skip_bit(depth: u32) -> u64 {
    1u64.checked_shl(depth).unwrap_or(0)
}

impl Nest {
    /// `append` stores the record with its text, and says whether there was room.
    #[inline(always)]
    pub fn begin<'a>(
        &self,
        thread: &Thread,
        source: Source,
        name: impl Fn() -> &'a [u8],
        append: impl FnOnce(&RegionBegin) -> bool,
    ) {
        let depth = self.depth.replace(self.depth.get().saturating_add(1));
        if gate::watches_regions(thread) && self.holding.get() == 0 && gate::region_begins(thread, name()) {
            self.holding.set(self.depth.get());
        }
        let record = thread.spool().records(Channel::Regions).then(|| match u16::try_from(depth) {
            Ok(depth) => Some(RegionBegin { source, domain: 0, depth, at: thread.now() }).filter(append),
            Err(_) => {
                thread.spool().count_loss(Loss::Event);
                None
            }
        });
        let others = self.skipped.get() & !skip_bit(depth);
        match record.flatten() {
            Some(record) => {
                self.skipped.set(others);
                if thread.spool().observes_regions {
                    begin_observed(thread, &record, name());
                }
            }
            None => self.skipped.set(others | skip_bit(depth)),
        }
    }

    #[inline(always)]
    pub fn end(&self, thread: &Thread, source: Source) {
        let Some(depth) = self.depth.get().checked_sub(1) else { return };
        let is_recorded = self.skipped.get() & skip_bit(depth) == 0;
        let recorded = u16::try_from(depth).ok().filter(|_| is_recorded);
        if self.holding.get() == self.depth.replace(depth) {
            self.end_holding(thread, source, recorded);
        } else if let Some(depth) = recorded {
            end_region(thread, source, depth);
        }
    }

    #[cold]
    fn end_holding(&self, thread: &Thread, source: Source, recorded: Option<u16>) {
        recorded.into_iter().for_each(|depth| end_region(thread, source, depth));
        self.abandon(thread);
    }

    /// Lets go of the gate.
    pub fn abandon(&self, thread: &Thread) {
        if self.holding.take() != 0 {
            gate::region_ends(thread);
        }
    }
}

#[inline(never)]
pub fn begin_observed(thread: &Thread, record: &RegionBegin, name: &[u8]) {
    if tool::are_wanted(thread) {
        tool::region_begins(record, name);
    }
    counters::region_has_begun(thread, record);
}

#[inline(never)]
pub fn end_observed(thread: &Thread, record: RegionEnd) -> bool {
    if !tool::are_wanted(thread) {
        return counters::end_region(thread, record);
    }
    let is_stored = match thread.spool().plan.counts_regions {
        0 => thread.append_words(&record.words(), &[], Loss::Detail),
        _ => counters::end_region(thread, record),
    };
    tool::region_ends(&record);
    is_stored
}

#[inline(always)]
pub fn end_region(thread: &Thread, source: Source, depth: u16) {
    let record = RegionEnd { source, domain: 0, depth, at: thread.now() };
    if thread.spool().observes_regions {
        end_observed(thread, record);
    } else {
        thread.append_words(&record.words(), &[], Loss::Detail);
    }
}

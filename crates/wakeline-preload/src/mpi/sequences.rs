//! Numbering the messages of one communicator, sender, receiver and tag.
//!
//! MPI matches them to receives in the order of posting, so a receive takes its number when it is
//! posted. A wildcard cannot, and neither can one whose message a pending wildcard may take. These
//! are undecided until they complete.

use super::Mpi;
use super::abi::{ANY_TAG, Status};
use super::communicators::Communicator;
use super::map::{Count, Map};
use super::rows::{Identity, Row};
use crate::record::{Complaint, identity_of};
use crate::thread::Thread;
use wakeline_spool::record::UNKNOWN;
use wakeline_spool::{Op, Trouble};

static COUNTS: Map<Count> = Map::new();

#[inline(always)]
pub fn next(thread: &Thread, key: u64) -> i64 {
    static FULL: Complaint = Complaint::new(
        Trouble::MpiUnmatched,
        "A process has used too many combinations of communicator, peer and tag to number their messages",
    );
    COUNTS.count(key).map(|count| count.add(1)).unwrap_or_else(|| {
        FULL.make(thread);
        UNKNOWN
    })
}

#[inline(always)]
fn key_of(row: &Row) -> Option<u64> {
    let address = u64::from(row.address.peer as u32) << 32 | u64::from(row.address.tag as u32);
    (row.object != Identity(0) && row.address.peer >= 0 && row.address.tag >= 0)
        .then(|| identity_of([row.object.0 ^ row.op as u64, address]))
}

/// A communicator's undecided receives: those for any tag, and the others by their tag's last bits.
#[derive(Default)]
pub struct Undecided {
    any_tag: Count,
    by_tag: [Count; 16],
    all: Count,
}

impl Undecided {
    #[inline(always)]
    fn of(&self, tag: i32) -> &Count {
        if tag == ANY_TAG { &self.any_tag } else { &self.by_tag[tag as usize % self.by_tag.len()] }
    }

    #[inline(always)]
    fn may_take(&self, tag: i32) -> bool {
        self.all.get() != 0 && (self.any_tag.get() != 0 || self.of(tag).get() != 0)
    }

    fn add(&self, tag: i32, change: i64) {
        self.of(tag).add(change);
        self.all.add(change);
    }
}

/// A receive that has no number yet. It holds its communicator.
pub type Unnumbered = Option<Communicator>;

impl Mpi<'_> {
    /// Counted while the gate is shut too, or ranks that open it at different times would disagree.
    #[inline(always)]
    pub(super) fn numbered(&self, row: Row) -> Row {
        let Some(key) = key_of(&row) else { return row };
        Row { sequence: next(self.thread, key), ..row }
    }

    /// For a message that has turned out not to be one.
    pub(super) fn unnumbered(&self, row: Row) -> Row {
        if let Some(count) = key_of(&row).filter(|_| row.sequence >= 0).and_then(|key| COUNTS.count(key))
            && count.add(-1) > row.sequence + 1
        {
            self.renumber_after(&row);
        }
        Row { sequence: UNKNOWN, ..row }
    }

    #[inline(always)]
    pub(super) fn post(&self, row: Row, communicator: Option<Communicator>) -> (Row, Unnumbered) {
        let tag = row.address.tag;
        match communicator.filter(|_| row.op == Op::Receive) {
            Some(known) if row.address.peer < 0 || tag == ANY_TAG || known.undecided.may_take(tag) => {
                known.hold();
                known.undecided.add(tag, 1);
                (row, Some(known))
            }
            _ => (self.numbered(row), None),
        }
    }

    /// The row and size of a receive that is over, with its status if that is known.
    #[inline(always)]
    pub(super) fn settle(&self, mut row: Row, unnumbered: Unnumbered, status: Option<Status>) -> (Row, i64) {
        let arrived = status.filter(|status| !status.is_cancelled && row.op == Op::Receive);
        if let Some(communicator) = unnumbered {
            communicator.undecided.add(row.address.tag, -1);
            if let Some(Status { source, tag, .. }) = arrived {
                row.address = self.row_on(row.op, unnumbered, source, tag).address;
            }
            // Without a status it is most likely truncated, and so has taken a message.
            if status.is_none_or(|status| !status.is_cancelled) {
                row = self.numbered(row);
            }
            communicator.let_go(self.world);
        } else if status.is_some_and(|status| status.is_cancelled) {
            row = self.unnumbered(row);
        }
        (row, arrived.map_or(UNKNOWN, |status| status.bytes))
    }
}

//! Writing the rows of a call.

use super::Mpi;
use super::table::Hook;
use crate::foreign::{Call, Then};
use crate::record::{self, Object};
use crate::thread::Thread;
use wakeline_spool::plugin::{Function, Loss};
use wakeline_spool::record::{Address, Fixed, Message, MessageBegin, MessageEnd, UNKNOWN};
use wakeline_spool::{Channel, Op, Ticks};

/// What all the members of a communicator or window call it. Zero is unknown, and a window's is odd.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Identity(pub u64);

impl Identity {
    pub fn new(hash: u64, is_window: bool) -> Self {
        Self(hash.max(2) & !1 | u64::from(is_window))
    }

    #[inline(always)]
    fn object(self) -> Option<Object> {
        match self.0 {
            0 => None,
            number if number & 1 == 1 => Some(Object::Window(number)),
            number => Some(Object::Communicator(number)),
        }
    }
}

/// What a row says, apart from its times and its size.
#[derive(Clone, Copy, PartialEq)]
pub struct Row {
    pub op: Op,
    pub object: Identity,
    pub address: Address,
    pub sequence: i64,
    pub correlation: i64,
}

impl Row {
    #[inline(always)]
    pub fn of(op: Op) -> Self {
        Self { op, object: Identity(0), address: Address::UNKNOWN, sequence: UNKNOWN, correlation: UNKNOWN }
    }

    /// The row of the wait that completes this one's request.
    #[inline(always)]
    pub fn as_wait(self) -> Self {
        Self { op: Op::Wait, sequence: UNKNOWN, ..self }
    }
}

/// A call that has been published, unless `start` is zero.
#[derive(Clone, Copy)]
pub struct Open {
    pub start: Ticks,
    pub row: Row,
}

impl Open {
    #[inline(always)]
    pub fn is_recorded(&self) -> bool {
        self.start != Ticks(0)
    }
}

#[derive(Clone, Copy)]
pub struct Writer {
    thread: &'static Thread,
    site: (&'static Function, usize),
}

impl Writer {
    pub fn of(thread: &'static Thread, call: &Call) -> Self {
        Self { thread, site: (&Hook::of(call).function, call.caller) }
    }

    #[inline(never)]
    fn append(self, row: &Row, [start, end]: [Ticks; 2], bytes: i64, is_revision: bool) -> bool {
        self.thread.runtimes.mpi.polls.flush(self.thread);
        let (Row { op, address, sequence, correlation, .. }, is_revision) = (*row, is_revision.into());
        record::append_often(self.thread, self.site, row.object.object(), |site, file| Message {
            site,
            file,
            op,
            is_revision,
            start,
            end,
            address,
            sequence,
            correlation,
            bytes,
        })
    }

    /// A row that is over.
    pub fn whole(self, row: &Row, times: [Ticks; 2], bytes: i64) -> bool {
        self.append(row, times, bytes, false)
    }

    /// Publishes a call, so that it shows if it never returns.
    #[inline(always)]
    pub fn begin(self, row: Row) -> Open {
        let is_recording = self.thread.spool().records(Channel::Mpi);
        self.begin_at(row, if is_recording { Some(self.thread.now()) } else { None })
    }

    #[inline(always)]
    pub fn begin_at(self, row: Row, start: Option<Ticks>) -> Open {
        let Some(start) = start else { return Open { start: Ticks(0), row } };
        self.thread.runtimes.mpi.polls.flush(self.thread);
        let Row { op, object, address, sequence, correlation } = row;
        let is_stored = record::append_often(
            self.thread,
            self.site,
            object.object(),
            #[inline(always)]
            |site, file| MessageBegin { site, file, op, start, address, sequence, correlation },
        );
        Open { start: if is_stored { start } else { Ticks(0) }, row }
    }

    /// `row` is what the call has turned out to be.
    #[inline(always)]
    pub fn end(self, open: &Open, row: Row, bytes: i64) {
        if open.is_recorded() {
            self.end_at(open, &row, bytes, self.thread.now());
        }
    }

    #[inline(always)]
    pub fn end_at(self, open: &Open, row: &Row, bytes: i64, end: Ticks) {
        if *row == open.row
            && let Ok(size) = u32::try_from(bytes.wrapping_add(1))
        {
            self.thread.append_words(&MessageEnd { size, end }.words(), &[], Loss::Detail);
        } else {
            self.append(&{ *row }, [open.start, end], bytes, true);
        }
    }
}

impl Mpi<'_> {
    #[inline(always)]
    pub(super) fn rows(&self) -> Writer {
        Writer { thread: self.thread, site: (&self.hook.function, self.call.caller) }
    }

    /// A call whose row is known beforehand.
    #[inline(always)]
    pub(super) fn plain(self, row: Row) -> Then {
        let open = self.rows().begin(row);
        self.then(open, |mpi, open| mpi.rows().end(&open, open.row, UNKNOWN))
    }
}

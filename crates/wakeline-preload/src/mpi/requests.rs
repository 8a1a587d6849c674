//! What is known of each request, from the call that makes it until it is completed or freed.

use super::Mpi;
use super::abi::{Handle, Status};
use super::communicators::Communicator;
use super::kinds::Kind;
use super::map::{Count, Entry, Map};
use super::rows::{Open, Row};
use super::sequences::Unnumbered;
use crate::foreign::Then;
use crate::record::Complaint;
use crate::runtimes::stack::Stack;
use crate::thread::Thread;
use core::cell::Cell;
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::{Delivery, Fixed, UNKNOWN};
use wakeline_spool::{Op, Trouble};

/// A request that is under way.
#[derive(Clone, Copy)]
pub struct Active {
    pub row: Row,
    unnumbered: Unnumbered,
    /// The collector holds its row back until it is told what came.
    is_awaited: bool,
    /// False for `MPI_Isendrecv`, whose status MPICH leaves unset.
    has_status: bool,
}

/// What each start of a persistent request does. A receive holds its communicator.
#[derive(Clone, Copy)]
struct Persistent {
    row: Row,
    bytes: i64,
    communicator: Option<Communicator>,
}

/// MPI lets one thread at a time use a request.
pub struct Known {
    pub active: Cell<Option<Active>>,
    persistent: Option<Persistent>,
}

pub type Request = Entry<Known>;

static REQUESTS: Map<Known> = Map::new();

impl Active {
    #[inline(always)]
    pub fn needs_status(&self) -> bool {
        self.has_status && self.row.op == Op::Receive && self.row.address.tag != ONE_SIDED
    }
}

/// Marks the row of `MPI_Rget`, which is whole at once. Like any negative tag, it is NULL in the trace.
pub const ONE_SIDED: i32 = i32::MIN;

impl Row {
    #[inline(always)]
    pub fn correlated(self) -> Self {
        static CORRELATIONS: Count = Count::new(FIRST_CORRELATION);
        Self { correlation: CORRELATIONS.add(1), ..self }
    }
}

/// Past those of a GPU's launches in the same process, which count from 1.
const FIRST_CORRELATION: u64 = 1 << 48;

const MAX_FINISHED: usize = 1 << 12;
/// How far the oldest are searched for one that was stored in the same place.
const MAX_SEARCH: usize = 32;

/// A thread's requests that were over at once and so share a handle, oldest first, each with the
/// place that the handle was stored in. It starts as zeros.
pub struct Finished {
    ring: Stack<Cell<(usize, Row)>, MAX_FINISHED>,
    first: Cell<usize>,
}

impl Finished {
    #[inline(always)]
    fn push(&self, thread: &Thread, place: usize, row: Row) -> Option<()> {
        let (ring, count) = (self.ring.entries(thread)?, self.ring.depth.get());
        ring[(self.first.get() + count) % MAX_FINISHED].set((place, row));
        if count == MAX_FINISHED {
            self.first.set(self.first.get() + 1);
            return None;
        }
        self.ring.depth.set(count + 1);
        Some(())
    }

    #[inline(always)]
    pub fn take(&self, thread: &Thread, place: usize) -> Option<Row> {
        let (left, first) = (self.ring.depth.get().checked_sub(1)?, self.first.get());
        let ring = self.ring.entries(thread)?;
        let at = |index: usize| &ring[(first + index) % MAX_FINISHED];
        // Fortran's layer and many programs pass copies, and then the oldest is the best guess.
        let found = (0..=left.min(MAX_SEARCH)).find(|index| at(*index).get().0 == place).unwrap_or(0);
        let (_, row) = at(found).get();
        (0..found).rev().for_each(|index| at(index + 1).set(at(index).get()));
        // Starting again keeps it within a page.
        self.first.set(if left == 0 { 0 } else { first + 1 });
        self.ring.depth.set(left);
        Some(row)
    }

    pub fn release(&self) {
        self.ring.release();
    }
}

static FULL: Complaint =
    Complaint::new(Trouble::MpiUnmatched, "A process has too many requests open to follow them all");

#[inline(always)]
pub fn find(handle: Handle) -> Option<Request> {
    REQUESTS.find(handle as u64)
}

impl Mpi<'_> {
    #[inline(always)]
    fn active(&self, row: Row, unnumbered: Unnumbered, is_recorded: bool) -> Active {
        let is_awaited = is_recorded && row.op == Op::Receive && row.address.tag != ONE_SIDED;
        Active { row, unnumbered, is_awaited, has_status: !matches!(self.hook.kind, Kind::Exchange { .. }) }
    }

    /// Notes the request that a call has stored through argument `index`.
    #[inline(always)]
    pub(super) fn expect(&self, index: usize, open: &Open, unnumbered: Unnumbered) {
        let Some(handle) = self.handle_behind(index) else { return };
        let noted = if self.abi().is_built_in(handle) {
            self.state().finished.push(self.thread, self.call.argument(index), open.row)
        } else {
            let active = Some(self.active(open.row, unnumbered, open.is_recorded())).into();
            REQUESTS.insert(handle as u64, Known { active, persistent: None }).map(drop)
        };
        noted.unwrap_or_else(|| FULL.make(self.thread));
    }

    /// The same for a persistent one.
    pub(super) fn keep(&self, index: usize, row: Row, bytes: i64, communicator: Option<Communicator>) {
        let Some(handle) = self.handle_behind(index).filter(|handle| !self.abi().is_built_in(*handle)) else {
            return;
        };
        communicator.inspect(|communicator| communicator.hold());
        let known = Known { active: None.into(), persistent: Some(Persistent { row, bytes, communicator }) };
        REQUESTS.insert(handle as u64, known).map_or_else(|| FULL.make(self.thread), drop);
    }

    /// Gives the row of the wait that has completed it, unless it was inactive.
    #[inline(always)]
    pub(super) fn conclude(&self, request: Request, status: Option<Status>) -> Option<Row> {
        let active = request.active.take();
        if request.persistent.is_none() {
            request.remove();
        }
        let active = active?;
        let (row, bytes) =
            self.settle(active.row, active.unnumbered, status.filter(|_| active.needs_status()));
        if active.is_awaited {
            let Row { correlation, address, sequence, .. } = row;
            self.thread.append_words(
                &Delivery { correlation, address, sequence, bytes }.words(),
                &[],
                Loss::Detail,
            );
        }
        Some(row.as_wait())
    }

    /// The receives that were posted after a cancelled one each get the message before.
    #[cold]
    pub(super) fn renumber_after(&self, cancelled: &Row) {
        // Other threads' requests are not ours to change.
        for request in REQUESTS.all().take_while(|_| !self.world.is_threaded) {
            if let Some(mut active) = request.active.get()
                && (active.row.op, active.row.object, active.row.address)
                    == (cancelled.op, cancelled.object, cancelled.address)
                && active.row.sequence > cancelled.sequence
            {
                active.row.sequence -= 1;
                request.active.set(Some(active));
            }
        }
    }

    pub(super) fn free_request(self) -> Then {
        let handle = self.handle_behind(0).filter(|handle| *handle != self.world.request_null);
        if let Some(request) = handle.and_then(find) {
            let persistent = request.persistent;
            self.conclude(request, None);
            if let Some(Persistent { communicator, .. }) = persistent {
                communicator.inspect(|communicator| communicator.let_go(self.world));
                request.remove();
            }
        } else if handle.is_some_and(|handle| self.abi().is_built_in(handle)) {
            self.state().finished.take(self.thread, self.call.argument(0));
        }
        self.plain(Row::of(Op::Other))
    }

    /// Each request gets a row. The first has the call's time.
    pub(super) fn start(self, is_many: bool) -> Then {
        let open = self.rows().begin(Row::of(Op::Other));
        self.then((open, is_many), |mpi, (open, is_many)| {
            let (count, array) = (if is_many { mpi.int(0) } else { 1 }, mpi.call.argument(is_many.into()));
            let (end, mut first) = (open.is_recorded().then(|| mpi.thread.now()), Some(&open));
            for index in (0..count as usize).take_while(|_| mpi.has_succeeded()) {
                // SAFETY: the call has started that many.
                let Some(request) = find(unsafe { mpi.abi().handle_at(array, index) }) else { continue };
                let Some(Persistent { row, bytes, communicator }) = request.persistent else { continue };
                let (row, unnumbered) = mpi.post(row.correlated(), communicator);
                request.active.set(Some(mpi.active(row, unnumbered, open.is_recorded())));
                match (end, first.take()) {
                    (Some(end), Some(open)) => mpi.rows().end_at(open, &row, bytes, end),
                    (Some(end), None) => drop(mpi.rows().whole(&row, [end; 2], bytes)),
                    (None, _) => {}
                }
            }
            first.inspect(|open| mpi.rows().end(open, open.row, UNKNOWN));
        })
    }
}

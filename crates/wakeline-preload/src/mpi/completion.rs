//! `MPI_Wait`, `MPI_Test` and their forms for many requests.

use super::Mpi;
use super::abi::{Handle, StatusRoom};
use super::kinds::Which;
use super::requests::{self, Request};
use super::rows::{Open, Row};
use crate::foreign::Then;
use crate::memory::element;
use crate::sys;
use crate::thread::Thread;
use core::cell::Cell;
use core::slice;
use wakeline_spool::record::UNKNOWN;
use wakeline_spool::{Op, Ticks};

/// A request as it was before the call, which overwrites those that it completes.
#[derive(Clone, Copy)]
struct Before {
    handle: Handle,
    request: Option<Request>,
}

const BYTES_EACH: usize = size_of::<Before>() + size_of::<StatusRoom>();

/// A thread's room for a call's requests and their statuses: its address and for how many. It starts as zeros.
pub struct Scratch(Cell<(usize, usize)>);

impl Scratch {
    #[inline(always)]
    fn room(&self, thread: &Thread, count: usize) -> Option<usize> {
        if count > self.0.get().1 {
            // The smaller one stays, in case a user-level thread is parked in a call that uses it.
            let count = count.next_power_of_two().max(64);
            self.0.set((sys::allocate(count * BYTES_EACH)?, count));
            thread.watch_exit();
        }
        Some(self.0.get().0)
    }

    pub fn release(&self) {
        if let (address @ 1.., count) = self.0.take() {
            // SAFETY: the thread is ending, and will not return into a hook that uses it.
            unsafe { sys::release(address, count * BYTES_EACH) };
        }
    }
}

#[derive(Clone, Copy)]
struct Completion {
    which: Which,
    polls: bool,
    before: &'static [Before],
    array: usize,
    /// `None` if they are ignored, and no receive needs them.
    statuses: Option<usize>,
    /// A poll is not published.
    open: Open,
}

impl Mpi<'_> {
    /// `IS_WAIT` promises that it is `MPI_Wait`.
    #[inline(always)]
    pub(super) fn complete<const IS_WAIT: bool>(self, which: Which, polls: bool) -> Then {
        let (count, array) = match which {
            Which::One => (1, self.call.argument(0)),
            _ => (self.int(0).max(0) as usize, self.call.argument(1)),
        };
        // SAFETY: the program has passed a handle there.
        let only =
            (matches!(which, Which::One) && array != 0).then(|| unsafe { self.abi().handle_at(array, 0) });
        if !polls && only.is_some_and(|only| only != self.world.request_null && self.abi().is_built_in(only))
        {
            let row = self.state().finished.take(self.thread, array);
            return self.plain(row.map_or(Row::of(Op::Wait), Row::as_wait));
        }
        let room = self.state().scratch.room(self.thread, count.max(1));
        let count = if array == 0 || room.is_none() { 0 } else { count };
        let room = room.map_or(core::ptr::dangling_mut(), |room| room as *mut Before);
        let (mut row, mut needs_statuses) = (Row::of(Op::Wait), false);
        for index in 0..count {
            // SAFETY: the program has passed that many.
            let handle = unsafe { self.abi().handle_at(array, index) };
            let request = if handle == self.world.request_null { None } else { requests::find(handle) };
            if let Some(active) = request.and_then(|request| request.active.get()) {
                needs_statuses |= active.needs_status();
                if count == 1 {
                    row = active.row.as_wait();
                }
            }
            // SAFETY: there is room for that many.
            unsafe { room.add(index).write(Before { handle, request }) };
        }
        let place = match which {
            Which::One => 1 + usize::from(polls),
            Which::All => 2 + usize::from(polls),
            Which::Any => 3 + usize::from(polls),
            Which::Some => 4,
        };
        if needs_statuses && self.call.argument(place) == self.abi().status_ignore {
            self.call.set_argument(place, room.wrapping_add(count) as usize);
        }
        let statuses = Some(self.call.argument(place)).filter(|array| needs_statuses && *array != 0);
        let start = self.now_if_recording();
        let open = if polls {
            Open { start: start.unwrap_or_default(), row }
        } else {
            self.rows().begin_at(row, start)
        };
        // SAFETY: they have just been written, and stay until the call has returned.
        let before = unsafe { slice::from_raw_parts(room, count) };
        self.then(Completion { which, polls, before, array, statuses, open }, |mpi, call| {
            let (which, polls) = if IS_WAIT { (Which::One, false) } else { (call.which, call.polls) };
            let before = if IS_WAIT { &call.before[..call.before.len().min(1)] } else { call.before };
            mpi.completed(&Completion { which, polls, before, ..call })
        })
    }

    /// How many requests a call that has succeeded has completed, and the array of their indices.
    #[inline(always)]
    fn outcome(&self, call: &Completion) -> (usize, Option<usize>) {
        let is_set = |flag: usize| !call.polls || self.answer(flag).is_some_and(|flag| flag != 0);
        let all = call.before.len();
        match call.which {
            Which::One => (if is_set(1) { all } else { 0 }, None),
            Which::All => (if is_set(2) { all } else { 0 }, None),
            Which::Any => (usize::from(is_set(3)).min(all), Some(self.call.argument(2))),
            Which::Some => {
                ((self.answer(2).unwrap_or(0).max(0) as usize).min(all), Some(self.call.argument(3)))
            }
        }
    }

    #[inline(always)]
    fn completed(&self, call: &Completion) {
        let Completion { before, array, open, .. } = *call;
        let (abi, has_succeeded) = (self.abi(), self.has_succeeded());
        let (count, indices) = if has_succeeded { self.outcome(call) } else { (before.len(), None) };
        let mut end = None;
        for place in 0..count {
            // SAFETY: the call has stored that many. `MPI_UNDEFINED` is out of range.
            let index = indices.map_or(place, |indices| unsafe { element::<i32>(indices, place) } as usize);
            let Some(&Before { handle, request }) = before.get(index) else { continue };
            // SAFETY: it is the program's array. After a failure, only that tells which are over.
            let is_pending = !has_succeeded && unsafe { abi.handle_at(array, index) } == handle;
            if is_pending || handle == self.world.request_null {
                continue;
            }
            // SAFETY: the call has filled a status for each that it has completed.
            let status =
                call.statuses.filter(|_| has_succeeded).map(|all| unsafe { abi.status_at(all, place) });
            let row = match request {
                Some(request) => self.conclude(request, status),
                None if abi.is_built_in(handle) => {
                    let finished = self.state().finished.take(self.thread, array + index * abi.handle_bytes);
                    Some(finished.map_or(Row::of(Op::Wait), Row::as_wait))
                }
                None => Some(Row::of(Op::Wait)),
            };
            if let Some(row) = row.filter(|_| open.is_recorded()) {
                end = Some(self.report(call, &row, end));
            }
        }
        match end {
            Some(_) => {}
            None if call.polls => self.polled(open.is_recorded().then_some(open.start), None),
            None => self.rows().end(&open, Row { correlation: UNKNOWN, ..open.row }, UNKNOWN),
        }
    }

    /// The first row, before which `end` is unknown, has the call's time.
    #[inline(always)]
    fn report(&self, call: &Completion, row: &Row, end: Option<Ticks>) -> Ticks {
        let now = end.unwrap_or_else(|| self.thread.now());
        if end.is_none() && !call.polls {
            self.rows().end_at(&call.open, row, UNKNOWN, now);
        } else {
            self.rows().whole(row, [end.unwrap_or(call.open.start), now], UNKNOWN);
        }
        now
    }
}

//! Polls that find nothing are summed in the thread, so that a loop of them cannot fill the spool.

use super::Mpi;
use super::rows::Row;
use crate::foreign::Then;
use crate::record;
use crate::thread::Thread;
use core::cell::Cell;
use wakeline_spool::plugin::Function;
use wakeline_spool::record::{Polls, UNKNOWN};
use wakeline_spool::{Op, Ticks};

/// How many places a loop may poll from.
const SITES: usize = 8;
/// A sum is written after this long, which is 10 to 35 ms on either clock.
const MAX_TICKS: u64 = 1 << 25;

#[derive(Clone, Copy)]
struct Tally {
    function: Option<&'static Function>,
    caller: usize,
    start: Ticks,
    ticks: u64,
    count: u32,
}

/// It starts as zeros.
pub struct Tallies {
    used: Cell<usize>,
    sites: [Cell<Tally>; SITES],
}

impl Tallies {
    #[inline(always)]
    pub fn flush(&self, thread: &Thread) {
        if self.used.get() != 0 {
            self.write(thread);
        }
    }

    #[inline(never)]
    fn write(&self, thread: &Thread) {
        for tally in self.sites.iter().take(self.used.take()) {
            if let Tally { function: Some(function), caller, start, ticks, count } = tally.get() {
                record::append_often(thread, (function, caller), None, |site, _| Polls {
                    site,
                    start,
                    ticks,
                    count,
                });
            }
        }
    }

    fn add(&self, thread: &Thread, function: &'static Function, caller: usize, [start, end]: [Ticks; 2]) {
        let is_here = |tally: &&Cell<Tally>| {
            tally.get().caller == caller
                && tally.get().function.is_some_and(|own| core::ptr::eq(own, function))
        };
        if start.0.wrapping_sub(self.sites[0].get().start.0) > MAX_TICKS {
            self.flush(thread);
        }
        let place = self.sites.iter().take(self.used.get()).find(is_here).unwrap_or_else(|| {
            if self.used.get() == SITES {
                self.write(thread);
            }
            let place = &self.sites[self.used.replace(self.used.get() + 1) % SITES];
            place.set(Tally { function: Some(function), caller, start, ticks: 0, count: 0 });
            place
        });
        let tally = place.get();
        place.set(Tally {
            ticks: tally.ticks + end.0.saturating_sub(start.0),
            count: tally.count + 1,
            ..tally
        });
    }
}

impl Mpi<'_> {
    /// Ends a poll that began at `start`, if the gate was open then.
    #[inline(always)]
    pub(super) fn polled(&self, start: Option<Ticks>, found: Option<Row>) {
        let Some(start) = start else { return };
        let times = [start, self.thread.now()];
        match found {
            Some(row) => drop(self.rows().whole(&row, times, UNKNOWN)),
            None => self.state().polls.add(self.thread, &self.hook.function, self.call.caller, times),
        }
    }

    /// `MPI_Request_get_status` and `MPI_Win_test`, which complete no request.
    pub(super) fn peek(self) -> Then {
        let start = self.now_if_recording();
        self.then(start, |mpi, start| {
            let object = mpi.communicator(0).map(|window| window.identity).unwrap_or_default();
            mpi.polled(start, (mpi.answer(1) != Some(0)).then_some(Row { object, ..Row::of(Op::Wait) }));
        })
    }
}

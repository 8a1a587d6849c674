//! Sends, receives, probes and one-sided transfers.

use super::Mpi;
use super::abi::Status;
use super::communicators::Communicator;
use super::kinds::Form;
use super::map::Map;
use super::requests::ONE_SIDED;
use super::rows::{Open, Row};
use super::sequences::Unnumbered;
use crate::foreign::Then;
use wakeline_spool::Op;
use wakeline_spool::record::UNKNOWN;

/// The rows of the messages that `MPI_Mprobe` has matched, by their handles.
static MATCHED: Map<Row> = Map::new();

impl Mpi<'_> {
    /// The tag follows the rank. `MPI_PROC_NULL` makes no message.
    #[inline(always)]
    fn addressed(&self, op: Op, rank: usize, communicator: Option<Communicator>) -> Row {
        match self.int(rank) {
            peer if peer == self.abi().proc_null => self.row_on(Op::Other, communicator, -1, -1),
            peer => self.row_on(op, communicator, peer, self.int(rank + 1)),
        }
    }

    pub(super) fn send(self, form: Form) -> Then {
        let row = self.addressed(Op::Send, 3, self.communicator(5));
        let row = if form == Form::Persistent { row } else { self.numbered(row) };
        let open = self.begin_transfer(row, form);
        self.then((open, row.op, form), |mpi, (open, op, form)| {
            let row = Row { op, correlation: UNKNOWN, ..open.row };
            let bytes = if mpi.has_succeeded() && row.op == Op::Send { mpi.bytes(1) } else { None };
            mpi.end_transfer(&open, row, bytes, form, 6);
        })
    }

    /// Making a persistent request moves nothing.
    #[inline(always)]
    pub(super) fn begin_transfer(&self, row: Row, form: Form) -> Open {
        self.rows().begin(match form {
            Form::Blocking => row,
            Form::Immediate => row.correlated(),
            Form::Persistent => Row { op: Op::Other, ..row },
        })
    }

    /// For a call whose size is known when it returns. If it has a request, that is at `request`.
    #[inline(always)]
    pub(super) fn end_transfer(&self, open: &Open, row: Row, bytes: Option<i64>, form: Form, request: usize) {
        let bytes = bytes.unwrap_or(UNKNOWN);
        match form {
            _ if !self.has_succeeded() => {
                return self.rows().end(open, Row { op: Op::Other, ..self.unnumbered(row) }, UNKNOWN);
            }
            Form::Blocking => {}
            Form::Immediate => self.expect(request, open, None),
            Form::Persistent => self.keep(request, row, bytes, None),
        }
        self.rows().end(open, open.row, if form == Form::Persistent { UNKNOWN } else { bytes });
    }

    pub(super) fn receive(self, form: Form) -> Then {
        let communicator = self.communicator(5);
        let row = self.addressed(Op::Receive, 3, communicator);
        if form != Form::Persistent {
            let (row, unnumbered) = self.post(row, communicator);
            return self.take(row, unnumbered, form, 6);
        }
        let open = self.begin_transfer(row, form);
        self.then((open, row, communicator), |mpi, (open, row, communicator)| {
            if mpi.has_succeeded() {
                mpi.keep(6, row, UNKNOWN, communicator);
            }
            mpi.rows().end(&open, open.row, UNKNOWN);
        })
    }

    /// Makes a receive that has been posted. `last` is the place of its status or its request.
    #[inline(always)]
    fn take(mut self, row: Row, unnumbered: Unnumbered, form: Form, last: usize) -> Then {
        if form == Form::Blocking {
            self.ask_for_status(last);
        }
        let open = self.begin_transfer(row, form);
        self.then((open, unnumbered, form, last), |mpi, (open, unnumbered, form, last)| {
            if form == Form::Immediate && mpi.has_succeeded() {
                mpi.expect(last, &open, unnumbered);
                return mpi.rows().end(&open, open.row, UNKNOWN);
            }
            if !mpi.has_succeeded() && !mpi.is_truncated() {
                let (row, _) = mpi.settle(open.row, unnumbered, Some(Status::CANCELLED));
                return mpi.rows().end(&open, Row { op: Op::Other, correlation: UNKNOWN, ..row }, UNKNOWN);
            }
            let (row, bytes) = mpi.settle(open.row, unnumbered, mpi.status(last));
            mpi.rows().end(&open, Row { correlation: UNKNOWN, ..row }, bytes);
        })
    }

    /// The one failure of a receive that takes a message.
    #[cold]
    fn is_truncated(&self) -> bool {
        self.world.api.queries.error_class.ask(&[self.call.result]) == Some(self.abi().err_truncate)
    }

    /// `MPI_Sendrecv` and its like, which name the destination at 3.
    pub(super) fn exchange(self, source: usize, form: Form) -> Then {
        let communicator = self.communicator(source + 2);
        let sent = self.numbered(self.addressed(Op::Send, 3, communicator));
        if sent.op == Op::Send
            && let Some(now) = self.now_if_recording()
        {
            self.rows().whole(&sent, [now; 2], self.bytes(1).unwrap_or(UNKNOWN));
        }
        let (row, unnumbered) = self.post(self.addressed(Op::Receive, source, communicator), communicator);
        self.take(row, unnumbered, form, source + 3)
    }

    /// After the communicator come the flag if it `polls`, the message if it `matches`, and the status.
    pub(super) fn probe(mut self, polls: bool, matches: bool) -> Then {
        let status = 3 + usize::from(polls) + usize::from(matches);
        self.ask_for_status(status);
        if polls {
            let start = self.now_if_recording();
            return self.then((start, matches, status), |mpi, (start, matches, status)| {
                mpi.polled(start, (mpi.answer(3) != Some(0)).then(|| mpi.probed(matches, status)));
            });
        }
        let open = self.rows().begin(self.addressed(Op::Wait, 0, self.communicator(2)));
        self.then((open, matches, status), |mpi, (open, matches, status)| {
            mpi.rows().end(&open, mpi.probed(matches, status), UNKNOWN);
        })
    }

    fn probed(&self, matches: bool, status: usize) -> Row {
        let communicator = self.communicator(2);
        let Some(found) = self.status(status).filter(|found| found.source != self.abi().proc_null) else {
            return self.addressed(Op::Wait, 0, communicator);
        };
        let row = self.row_on(Op::Receive, communicator, found.source, found.tag);
        if matches && let Some(message) = self.handle_behind(status - 1) {
            MATCHED.insert(message as u64, self.numbered(row));
        }
        row.as_wait()
    }

    pub(super) fn receive_matched(self, form: Form) -> Then {
        let entry = self.handle_behind(3).and_then(|message| MATCHED.find(message as u64));
        let row = entry.map_or(Row::of(Op::Other), |entry| *entry);
        entry.inspect(|entry| entry.remove());
        self.take(row, None, form, 4)
    }

    /// `data` is the place of the count, unless there is one element, and that of the datatype.
    pub(super) fn one_sided(self, data: (Option<u8>, u8), target: u8, window: u8, form: Form) -> Then {
        let target = self.int(target.into());
        let op = if target == self.abi().proc_null { Op::Other } else { self.hook.function.op };
        let row = self.row_on(op, self.communicator(window.into()), target, ONE_SIDED);
        let open = self.begin_transfer(row, form);
        self.then((open, row, data, window, form), |mpi, (open, row, (count, datatype), window, form)| {
            let count = count.map_or(1, |index| mpi.count(index.into()));
            let has_moved = mpi.has_succeeded() && row.op != Op::Other;
            let bytes = has_moved.then(|| mpi.world.bytes(count, mpi.handle(datatype.into()))).flatten();
            mpi.end_transfer(&open, row, bytes, form, usize::from(window) + 1);
        })
    }
}

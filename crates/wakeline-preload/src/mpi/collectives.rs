//! Collectives, and what this rank contributes to each.

use super::Mpi;
use super::communicators::Members;
use super::kinds::{Form, Share};
use super::rows::Row;
use crate::foreign::Then;
use crate::memory::element;
use wakeline_spool::Op;
use wakeline_spool::record::UNKNOWN;

impl Mpi<'_> {
    /// A root comes just before the communicator, and a request last.
    #[inline(always)]
    pub(super) fn collective(self, share: Share, place: usize, form: Form) -> Then {
        let communicator = self.communicator(place);
        let root = share.has_root().then(|| self.int(place - 1));
        let mut row = self.row_on(Op::Collective, communicator, root.unwrap_or(-1), -1);
        if root == Some(self.abi().root) {
            row.address.peer = self.world.rank;
        }
        // Members may start persistent ones in any order.
        if let Some(communicator) = communicator.filter(|_| form != Form::Persistent) {
            row.sequence = communicator.collectives.add(1);
        }
        let open = self.begin_transfer(row, form);
        self.then(
            (open, communicator, share, place as u8, form),
            |mpi, (open, communicator, share, place, form)| {
                let place = usize::from(place);
                let is_wanted = mpi.has_succeeded() && (open.is_recorded() || form == Form::Persistent);
                let bytes =
                    communicator.filter(|_| is_wanted).and_then(|members| mpi.share(share, &members, place));
                let row = Row { op: Op::Collective, correlation: UNKNOWN, ..open.row };
                mpi.end_transfer(&open, row, bytes, form, place + 1 + usize::from(form == Form::Persistent));
            },
        )
    }

    /// Reads only the arguments that MPI says are significant on this rank: the others may hold anything.
    fn share(&self, share: Share, members: &Members, place: usize) -> Option<i64> {
        let abi = self.abi();
        let root = share.has_root().then(|| self.int(place - 1));
        let is_root = root == Some(if members.is_inter { abi.root } else { members.rank });
        let is_in_roots_group = members.is_inter && root.is_some_and(|root| root < 0);
        let is_in_place = self.call.argument(0) as isize == abi.in_place;
        let peers = |are_neighbours: bool| match are_neighbours {
            true => self.world.out_degree(self.handle(place), members.rank),
            false => Some(members.peers),
        };
        let times = |bytes: Option<i64>, count: i32| bytes?.checked_mul(count.into());
        match share {
            Share::Nothing => Some(0),
            Share::Broadcast | Share::Scatter | Share::ScatterV if !is_root => Some(0),
            Share::Reduce | Share::Gather | Share::GatherV if is_in_roots_group => Some(0),
            Share::Broadcast => self.bytes(1),
            Share::Reduce | Share::AllReduce => self.bytes(2),
            Share::Gather | Share::AllGather if is_in_place => self.bytes(4),
            Share::GatherV | Share::AllGatherV if is_in_place => {
                self.world.bytes(self.count_in(4, members.rank), self.handle(6))
            }
            Share::Gather | Share::AllGather | Share::GatherV | Share::AllGatherV => self.bytes(1),
            Share::Scatter => times(self.bytes(1), members.peers),
            Share::ScatterV => self.sum(1, 3, members.peers),
            Share::ReduceScatter => self.sum(2, 3, members.size),
            Share::ReduceScatterBlock => times(self.bytes(2), members.size),
            Share::AllToAll(neighbours) => {
                times(self.bytes(if is_in_place { 4 } else { 1 }), peers(neighbours)?)
            }
            Share::AllToAllV(neighbours) => {
                let counts = if is_in_place { 5 } else { 1 };
                self.sum(counts, counts + 2, peers(neighbours)?)
            }
            Share::AllToAllW(neighbours) => {
                let counts = if is_in_place { 5 } else { 1 };
                (0..peers(neighbours)?).try_fold(0i64, |sum, peer| {
                    // SAFETY: the call has read a datatype for each peer there.
                    let datatype = unsafe { abi.handle_at(self.call.argument(counts + 2), peer as usize) };
                    sum.checked_add(self.world.bytes(self.count_in(counts, peer), datatype)?)
                })
            }
        }
    }

    fn count_in(&self, counts: usize, peer: i32) -> i64 {
        let (array, index) = (self.call.argument(counts), peer as usize);
        // SAFETY: the call has read a count for each peer there.
        unsafe {
            if self.hook.is_large { element(array, index) } else { element::<i32>(array, index).into() }
        }
    }

    fn sum(&self, counts: usize, datatype: usize, peers: i32) -> Option<i64> {
        let count = (0..peers).try_fold(0i64, |sum, peer| sum.checked_add(self.count_in(counts, peer)))?;
        self.world.bytes(count, self.handle(datatype))
    }
}

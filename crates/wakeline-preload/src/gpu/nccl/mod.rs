//! NCCL, and RCCL, which has the same functions.

mod communicators;

use crate::foreign::{Call, Library, StandIn, Then, from_outside};
use crate::memory::Reader;
use crate::record::{self, Object, Subject, identity_of};
use crate::sys;
use crate::thread::Thread;
use communicators::{Communicator, collect_awaited};
use wakeline_spool::plugin::{Function, OpenCall};
use wakeline_spool::record::{Envelope, UNKNOWN};
use wakeline_spool::{Channel, Family, Op, Ticks};

/// The bytes of each `ncclDataType_t`.
const TYPE_BYTES: [u8; 12] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1];
/// `ncclSuccess` and `ncclInProgress`.
const ACCEPTED: [u32; 2] = [0, 7];
const SPLIT_NOCOLOR: i32 = -1;

/// `ncclUniqueId`
type UniqueId = [[usize; 8]; 2];

/// `name as op: handler(its own arguments);` The numbers are places among the function's arguments.
macro_rules! hooks {
    ($($($name:ident)|+ as $op:ident: $handler:ident $arguments:tt;)*) => {
        &[
            $($((&[stringify!($name)], StandIn {
                enter: |thread, call| {
                    static FUNCTION: Function =
                        Function { name: stringify!($name), family: Family::Nccl, op: Op::$op };
                    Entry { thread, call, function: &FUNCTION }.$handler $arguments
                },
            }),)+)*
            // A program polls this until a call that does not block is over.
            (&["ncclCommGetAsyncError"], StandIn { enter: |_, _| Then::Return(|_, _| collect_awaited()) }),
        ]
    };
}

pub static LIBRARY: Library = Library {
    channel: Some(Channel::Gpu),
    probe: "ncclCommInitRank",
    accept: from_outside,
    hooks_lookups: true,
    find_hook: None,
    hooks: hooks! {
        ncclAllReduce | ncclAllReduceConfig as Collective: transfer(2, None, 5);
        ncclReduceScatter | ncclReduceScatterConfig as Collective: transfer(2, None, 5);
        ncclAllGather | ncclAllGatherConfig as Collective: transfer(2, None, 4);
        ncclAlltoAll | ncclAlltoAllConfig | ncclAllToAll as Collective: transfer(2, None, 4);
        ncclReduce | ncclReduceConfig as Collective: transfer(2, Some(5), 6);
        ncclBroadcast | ncclBroadcastConfig as Collective: transfer(2, Some(4), 5);
        ncclGather | ncclGatherConfig | ncclScatter | ncclScatterConfig as Collective: transfer(2, Some(4), 5);
        ncclBcast as Collective: transfer(1, Some(3), 4);
        ncclSend as Send: transfer(1, Some(3), 4);
        ncclRecv as Receive: transfer(1, Some(3), 4);
        ncclGroupStart | ncclGroupEnd as Other: group();
        ncclCommInitRank | ncclCommInitRankConfig as Other: join();
        ncclCommInitRankScalable as Other: join_by_list();
        ncclCommInitAll as Other: create_all();
        ncclCommSplit as Other: split();
        ncclCommShrink as Other: shrink();
        ncclCommFinalize as Other: finalize();
        ncclCommDestroy | ncclCommAbort as Other: destroy();
    },
};

/// A call that is about to be made.
struct Entry<'a> {
    thread: &'static Thread,
    call: &'a mut Call,
    function: &'static Function,
}

/// What is to be done if NCCL accepts a call.
#[derive(Clone, Copy)]
enum Effect {
    None,
    Moves {
        bytes: i64,
    },
    /// `count` communicators of one identity, whose handles go to an array.
    Creates {
        identity: u64,
        handles: usize,
        count: u32,
    },
    MayStoreHandles,
}

type Notes = (OpenCall, Effect);

impl Entry<'_> {
    fn int(&self, index: usize) -> i32 {
        self.call.argument(index) as i32
    }

    fn communicator(&self, index: usize) -> Option<&'static Communicator> {
        Communicator::find(self.call.argument(index))
    }

    /// The datatype follows the count.
    fn transfer(self, count: usize, peer: Option<usize>, communicator: usize) -> Then {
        let bytes = TYPE_BYTES
            .get(self.int(count + 1) as usize)
            .and_then(|&unit| i64::try_from(self.call.argument(count)).ok()?.checked_mul(unit.into()));
        let (communicator, peer) = (self.communicator(communicator), peer.map(|peer| self.int(peer)));
        // Counted while the gate is shut too, or ranks that open it at different times would disagree.
        let sequence =
            communicator.filter(|_| self.function.op == Op::Collective).map(|known| known.collectives.next());
        let effect = Effect::Moves { bytes: bytes.unwrap_or(UNKNOWN) };
        self.begin(communicator.map(Communicator::identity), peer, sequence, effect)
    }

    fn group(self) -> Then {
        self.begin(None, None, None, Effect::MayStoreHandles)
    }

    /// An id that is on the stack takes no register, so the rank, which follows it, is then in the third.
    fn join(self) -> Then {
        if crate::arch::PASSES_LARGE_VALUES_BY_ADDRESS {
            let id = Reader::default().value(self.call.argument(2));
            return self.join_as(id, 3);
        }
        // SAFETY: these functions take a `ncclUniqueId` by value.
        let id = unsafe { self.call.widen() };
        self.join_as(Some(id), 2)
    }

    fn join_by_list(self) -> Then {
        let first = Reader::default().value(self.call.argument(4));
        self.join_as(first, 2)
    }

    fn join_as(self, id: Option<UniqueId>, rank_place: u8) -> Then {
        let identity = id.map(|id| identity_of(id.as_flattened().iter().map(|&word| word as u64)));
        let rank = self.int(rank_place.into());
        self.create(identity, Some(rank), 0, 1)
    }

    /// All of its members are in this process.
    fn create_all(self) -> Then {
        let (identity, count) = (identity_of([sys::pid().into(), self.thread.now().0]), self.int(1));
        self.create(Some(identity), None, 0, count as u32)
    }

    fn split(self) -> Then {
        let color = self.int(1);
        let identity = self
            .communicator(0)
            .map(|parent| identity_of([parent.identity(), parent.splits.next(), color as u64]));
        self.create(identity.filter(|_| color != SPLIT_NOCOLOR), None, 3, 1)
    }

    fn shrink(self) -> Then {
        let identity =
            self.communicator(0).map(|parent| identity_of([parent.identity(), !parent.shrinks.next()]));
        self.create(identity, None, 3, 1)
    }

    fn create(self, identity: Option<u64>, rank: Option<i32>, handles: usize, count: u32) -> Then {
        let handles = self.call.argument(handles);
        let effect = identity.map_or(Effect::None, |identity| Effect::Creates { identity, handles, count });
        self.begin(identity, rank, None, effect)
    }

    fn finalize(self) -> Then {
        let identity = self.communicator(0).map(Communicator::identity);
        self.begin(identity, None, None, Effect::None)
    }

    fn destroy(self) -> Then {
        let communicator = self.communicator(0);
        let identity = communicator.map(Communicator::identity);
        // Before the call, since another thread may get the same handle as soon as it is free.
        communicator.inspect(|communicator| communicator.remove());
        self.begin(identity, None, None, Effect::None)
    }

    fn begin(self, identity: Option<u64>, peer: Option<i32>, sequence: Option<u64>, effect: Effect) -> Then {
        let Self { thread, call, function } = self;
        let open = if thread.spool().records(Channel::Gpu) {
            let subject = identity.map(Object::Communicator).map_or(Subject::Nothing, Subject::Object);
            let (peer, sequence) =
                (peer.map_or(UNKNOWN, i64::from), sequence.map_or(UNKNOWN, |number| number as i64));
            let envelope = Envelope { start: Ticks(0), peer, tag: UNKNOWN, sequence };
            record::begin_from(thread, function, &[call.caller], subject, UNKNOWN, Some(envelope)).0
        } else {
            OpenCall::UNRECORDED
        };
        call.note::<Notes>((open, effect));
        Then::Return(leave)
    }
}

fn leave(thread: &'static Thread, call: &mut Call) {
    // SAFETY: `begin` has noted them.
    let (mut open, effect) = unsafe { call.noted::<Notes>() };
    open.call.end = thread.now();
    match if ACCEPTED.contains(&(call.result as u32)) { effect } else { Effect::None } {
        Effect::None => {}
        Effect::Moves { bytes } => open.call.bytes = bytes,
        Effect::Creates { identity, handles, count } => {
            (handles..)
                .step_by(size_of::<usize>())
                .take(count as usize)
                .for_each(|place| Communicator::add(place, identity));
        }
        Effect::MayStoreHandles => collect_awaited(),
    }
    record::finish(thread, &open, || ());
}

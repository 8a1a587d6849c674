//! The functions that are hooked. Numbers are places among a function's arguments.

use super::kinds::Form::{self, Blocking, Immediate, Persistent};
use super::kinds::{Creation, FileAction, Kind, Position, Share, Which};
use crate::foreign::{Call, StandIn};
use wakeline_spool::plugin::Function;
use wakeline_spool::{Family, Op};

pub struct Hook {
    pub stand_in: StandIn,
    pub function: Function,
    pub kind: Kind,
    /// Its counts are `MPI_Count`.
    pub is_large: bool,
}

impl Hook {
    const fn new(name: &'static str, op: Op, kind: Kind, is_large: bool) -> Self {
        let family = if matches!(kind, Kind::File(_)) { Family::MpiIo } else { Family::Mpi };
        Self {
            stand_in: StandIn { enter: super::entry_for(kind) },
            function: Function { name, family, op },
            kind,
            is_large,
        }
    }

    pub fn stem(&self) -> &'static [u8] {
        &self.function.name.as_bytes()["MPI_".len()..]
    }

    /// The one whose stand-in has been called.
    #[inline(always)]
    pub fn of(call: &Call) -> &'static Self {
        &HOOKS
            [(call.binding.stand_in as *const StandIn as usize - HOOKS.as_ptr() as usize) / size_of::<Self>()]
    }
}

/// A name without its prefix. Open MPI 4 has the persistent collectives only as extensions.
pub fn stem_of<'a>(name: &'a [u8], [standard, extension]: [&str; 2]) -> Option<&'a [u8]> {
    let of_extension = || name.strip_prefix(extension.as_bytes()).filter(|stem| stem.ends_with(b"_init"));
    name.strip_prefix(standard.as_bytes()).or_else(of_extension)
}

const fn create(how: Creation, parent: u8, made: u8) -> Kind {
    Kind::Create { how, parent, made }
}

const fn one_sided(count: u8, target: u8, window: u8, form: Form) -> Kind {
    Kind::OneSided { data: (Some(count), count + 1), target, window, form }
}

const fn transfer(position: Position, blocks: bool) -> Kind {
    Kind::File(FileAction::Transfer { position, blocks })
}

const fn collective(share: Share, communicator: u8, form: Form) -> Kind {
    Kind::Collective { share, communicator, form }
}

/// Those that are `counted` also have a large-count form. Collectives have that too, and a persistent one.
macro_rules! hooks {
    (
        plain { $($($plain:ident)+: $plain_op:ident, $plain_kind:expr;)* }
        counted { $($($counted:ident)+: $op:ident, $kind:expr;)* }
        collectives { $($blocking:ident $immediate:ident: $share:expr, $place:literal;)* }
    ) => {
        &[
            $($(hooks!(@ $plain "" $plain_op $plain_kind, false),)+)*
            $($(hooks!(@ $counted "" $op $kind, false), hooks!(@ $counted "_c" $op $kind, true),)+)*
            $(
                hooks!(@ $blocking "" Collective collective($share, $place, Blocking), false),
                hooks!(@ $blocking "_c" Collective collective($share, $place, Blocking), true),
                hooks!(@ $immediate "" Collective collective($share, $place, Immediate), false),
                hooks!(@ $immediate "_c" Collective collective($share, $place, Immediate), true),
                hooks!(@ $blocking "_init" Other collective($share, $place, Persistent), false),
                hooks!(@ $blocking "_init_c" Other collective($share, $place, Persistent), true),
            )*
        ]
    };
    (@ $name:ident $ending:literal $op:ident $kind:expr, $is_large:literal) => {
        Hook::new(concat!("MPI_", stringify!($name), $ending), Op::$op, $kind, $is_large)
    };
}

pub static HOOKS: &[Hook] = hooks! {
    plain {
        Init Init_thread: Other, Kind::Init;
        Session_init: Other, Kind::Session;
        Finalize: Other, Kind::Finalize;
        Abort Cancel Buffer_detach: Other, Kind::Plain;
        Probe: Wait, Kind::Probe { polls: false, matches: false };
        Iprobe: Wait, Kind::Probe { polls: true, matches: false };
        Mprobe: Wait, Kind::Probe { polls: false, matches: true };
        Improbe: Wait, Kind::Probe { polls: true, matches: true };
        Start: Other, Kind::Start { is_many: false };
        Startall: Other, Kind::Start { is_many: true };
        Request_free: Other, Kind::FreeRequest;
        Wait: Wait, Kind::Complete { which: Which::One, polls: false };
        Waitall: Wait, Kind::Complete { which: Which::All, polls: false };
        Waitany: Wait, Kind::Complete { which: Which::Any, polls: false };
        Waitsome: Wait, Kind::Complete { which: Which::Some, polls: false };
        Test: Wait, Kind::Complete { which: Which::One, polls: true };
        Testall: Wait, Kind::Complete { which: Which::All, polls: true };
        Testany: Wait, Kind::Complete { which: Which::Any, polls: true };
        Testsome: Wait, Kind::Complete { which: Which::Some, polls: true };
        Request_get_status Win_test: Wait, Kind::Peek;
        Barrier: Collective, collective(Share::Nothing, 0, Blocking);
        Ibarrier: Collective, collective(Share::Nothing, 0, Immediate);
        Barrier_init: Other, collective(Share::Nothing, 0, Persistent);
        Comm_dup: Other, create(Creation::Copy(Blocking), 0, 1);
        Comm_dup_with_info: Other, create(Creation::Copy(Blocking), 0, 2);
        Comm_idup: Other, create(Creation::Copy(Immediate), 0, 1);
        Comm_idup_with_info: Other, create(Creation::Copy(Immediate), 0, 2);
        Comm_create Cart_sub Intercomm_merge: Other, create(Creation::Part, 0, 2);
        Comm_split: Other, create(Creation::Part, 0, 3);
        Comm_split_type: Other, create(Creation::Part, 0, 4);
        Cart_create Graph_create: Other, create(Creation::Part, 0, 5);
        Dist_graph_create: Other, create(Creation::Part, 0, 8);
        Dist_graph_create_adjacent: Other, create(Creation::Part, 0, 9);
        Comm_create_group: Other, create(Creation::OfGroup, 0, 3);
        Intercomm_create: Other, create(Creation::Bridge, 0, 5);
        Comm_accept Comm_connect: Other, create(Creation::Foreign, 3, 4);
        Comm_spawn: Other, create(Creation::Foreign, 5, 6);
        Comm_spawn_multiple: Other, create(Creation::Foreign, 6, 7);
        Comm_create_from_group: Other, create(Creation::Foreign, 0, 4);
        Comm_free Comm_disconnect Win_free: Other, Kind::Free;
        Win_create_dynamic: Other, create(Creation::Window, 1, 2);
        Fetch_and_op: Receive, Kind::OneSided { data: (None, 2), target: 3, window: 6, form: Blocking };
        Compare_and_swap: Receive, Kind::OneSided { data: (None, 3), target: 4, window: 6, form: Blocking };
        Win_complete Win_wait Win_unlock_all Win_sync: Wait, Kind::Synchronise { target: None, window: 0 };
        Win_flush_all Win_flush_local_all: Wait, Kind::Synchronise { target: None, window: 0 };
        Win_fence Win_lock_all: Wait, Kind::Synchronise { target: None, window: 1 };
        Win_start Win_post: Wait, Kind::Synchronise { target: None, window: 2 };
        Win_lock: Wait, Kind::Synchronise { target: Some(1), window: 3 };
        Win_unlock Win_flush Win_flush_local: Wait, Kind::Synchronise { target: Some(0), window: 1 };
        File_open: Open, Kind::File(FileAction::Open);
        File_close: Close, Kind::File(FileAction::Close);
        File_delete: Meta, Kind::File(FileAction::Delete);
        File_set_view: Meta, Kind::File(FileAction::SetView);
        File_set_size File_get_size File_preallocate: Meta, Kind::File(FileAction::Other);
        File_seek File_seek_shared: Seek, Kind::File(FileAction::Other);
        File_sync: Sync, Kind::File(FileAction::Other);
        File_read_all_end File_read_at_all_end File_read_ordered_end: Read, Kind::File(FileAction::Other);
        File_write_all_end File_write_at_all_end File_write_ordered_end: Write, Kind::File(FileAction::Other);
    }
    counted {
        Send Bsend Ssend Rsend: Send, Kind::Send(Blocking);
        Isend Ibsend Issend Irsend: Send, Kind::Send(Immediate);
        Send_init Bsend_init Ssend_init Rsend_init: Other, Kind::Send(Persistent);
        Recv: Receive, Kind::Receive(Blocking);
        Irecv: Receive, Kind::Receive(Immediate);
        Recv_init: Other, Kind::Receive(Persistent);
        Mrecv: Receive, Kind::ReceiveMatched(Blocking);
        Imrecv: Receive, Kind::ReceiveMatched(Immediate);
        Sendrecv: Receive, Kind::Exchange { source: 8, form: Blocking };
        Isendrecv: Receive, Kind::Exchange { source: 8, form: Immediate };
        Sendrecv_replace: Receive, Kind::Exchange { source: 5, form: Blocking };
        Isendrecv_replace: Receive, Kind::Exchange { source: 5, form: Immediate };
        Win_create: Other, create(Creation::Window, 4, 5);
        Win_allocate Win_allocate_shared: Other, create(Creation::Window, 3, 5);
        Put: Send, one_sided(1, 3, 7, Blocking);
        Rput: Send, one_sided(1, 3, 7, Immediate);
        Get: Receive, one_sided(1, 3, 7, Blocking);
        Rget: Receive, one_sided(1, 3, 7, Immediate);
        Accumulate: Send, one_sided(1, 3, 8, Blocking);
        Raccumulate: Send, one_sided(1, 3, 8, Immediate);
        Get_accumulate: Receive, one_sided(4, 6, 11, Blocking);
        Rget_accumulate: Receive, one_sided(4, 6, 11, Immediate);
        File_read File_read_all: Read, transfer(Position::Own, true);
        File_read_at File_read_at_all: Read, transfer(Position::Given, true);
        File_read_shared File_read_ordered: Read, transfer(Position::Shared, true);
        File_iread File_iread_all File_read_all_begin: Read, transfer(Position::Own, false);
        File_iread_at File_iread_at_all File_read_at_all_begin: Read, transfer(Position::Given, false);
        File_iread_shared File_read_ordered_begin: Read, transfer(Position::Shared, false);
        File_write File_write_all: Write, transfer(Position::Own, true);
        File_write_at File_write_at_all: Write, transfer(Position::Given, true);
        File_write_shared File_write_ordered: Write, transfer(Position::Shared, true);
        File_iwrite File_iwrite_all File_write_all_begin: Write, transfer(Position::Own, false);
        File_iwrite_at File_iwrite_at_all File_write_at_all_begin: Write, transfer(Position::Given, false);
        File_iwrite_shared File_write_ordered_begin: Write, transfer(Position::Shared, false);
    }
    collectives {
        Bcast Ibcast: Share::Broadcast, 4;
        Reduce Ireduce: Share::Reduce, 6;
        Allreduce Iallreduce: Share::AllReduce, 5;
        Scan Iscan: Share::AllReduce, 5;
        Exscan Iexscan: Share::AllReduce, 5;
        Gather Igather: Share::Gather, 7;
        Gatherv Igatherv: Share::GatherV, 8;
        Allgather Iallgather: Share::AllGather, 6;
        Neighbor_allgather Ineighbor_allgather: Share::AllGather, 6;
        Allgatherv Iallgatherv: Share::AllGatherV, 7;
        Neighbor_allgatherv Ineighbor_allgatherv: Share::AllGatherV, 7;
        Scatter Iscatter: Share::Scatter, 7;
        Scatterv Iscatterv: Share::ScatterV, 8;
        Reduce_scatter Ireduce_scatter: Share::ReduceScatter, 5;
        Reduce_scatter_block Ireduce_scatter_block: Share::ReduceScatterBlock, 5;
        Alltoall Ialltoall: Share::AllToAll(false), 6;
        Neighbor_alltoall Ineighbor_alltoall: Share::AllToAll(true), 6;
        Alltoallv Ialltoallv: Share::AllToAllV(false), 8;
        Neighbor_alltoallv Ineighbor_alltoallv: Share::AllToAllV(true), 8;
        Alltoallw Ialltoallw: Share::AllToAllW(false), 8;
        Neighbor_alltoallw Ineighbor_alltoallw: Share::AllToAllW(true), 8;
    }
};

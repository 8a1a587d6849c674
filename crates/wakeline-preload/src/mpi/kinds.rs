//! The shapes of MPI's functions. Numbers are places among a function's arguments.

#[derive(Clone, Copy)]
pub enum Kind {
    Init,
    Session,
    Finalize,
    Plain,
    Send(Form),
    Receive(Form),
    Exchange { source: u8, form: Form },
    Probe { polls: bool, matches: bool },
    ReceiveMatched(Form),
    OneSided { data: (Option<u8>, u8), target: u8, window: u8, form: Form },
    Start { is_many: bool },
    FreeRequest,
    Complete { which: Which, polls: bool },
    Peek,
    Collective { share: Share, communicator: u8, form: Form },
    Create { how: Creation, parent: u8, made: u8 },
    Synchronise { target: Option<u8>, window: u8 },
    Free,
    File(FileAction),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Blocking,
    Immediate,
    Persistent,
}

#[derive(Clone, Copy)]
pub enum Which {
    One,
    All,
    Any,
    Some,
}

/// How a collective's arguments say what a rank contributes. `true` means to its neighbours only.
#[derive(Clone, Copy)]
pub enum Share {
    Nothing,
    Broadcast,
    Reduce,
    Gather,
    GatherV,
    Scatter,
    ScatterV,
    AllReduce,
    AllGather,
    AllGatherV,
    ReduceScatter,
    ReduceScatterBlock,
    AllToAll(bool),
    AllToAllV(bool),
    AllToAllW(bool),
}

impl Share {
    pub fn has_root(self) -> bool {
        matches!(
            self,
            Self::Broadcast | Self::Reduce | Self::Gather | Self::GatherV | Self::Scatter | Self::ScatterV
        )
    }
}

#[derive(Clone, Copy)]
pub enum Creation {
    /// All of the parent's members make the call, and may get different communicators.
    Part,
    Copy(Form),
    Window,
    /// Only the new one's members make the call.
    OfGroup,
    /// The members of two communicators make it.
    Bridge,
    /// Its members have nothing in common to name it by.
    Foreign,
}

#[derive(Clone, Copy)]
pub enum FileAction {
    Open,
    Close,
    Delete,
    SetView,
    Transfer { position: Position, blocks: bool },
    Other,
}

#[derive(Clone, Copy)]
pub enum Position {
    Given,
    Own,
    Shared,
}

impl Position {
    /// The place of the count, which the datatype and the status follow.
    pub fn count(self) -> usize {
        if matches!(self, Self::Given) { 3 } else { 2 }
    }
}

//! The part of OTF2 3's C interface that a writer needs.

use crate::{Error, Result};
use libloading::Library;
use std::ffi::{c_char, c_int, c_void};

/// Upstream's name and Debian's, and then those of an installation of any version.
const NAMES: [&str; 4] =
    ["libotf2.so.10", "libopen-trace-format2.so.10", "libotf2.so", "libopen-trace-format2.so"];

pub type Handle = *mut c_void;
/// 0 is success.
pub type Code = c_int;

pub const UNDEFINED: u32 = u32::MAX;
pub const SMALLEST_CHUNK_BYTES: u64 = 256 << 10;
pub const FILEMODE_WRITE: u8 = 0;
pub const SUBSTRATE_POSIX: u8 = 1;
pub const COMPRESSION_NONE: u8 = 1;
pub const FLUSH: u8 = 1;
pub const TYPE_INT64: u8 = 8;
pub const TYPE_DOUBLE: u8 = 10;
pub const TYPE_STRING: u8 = 11;
pub const BASE_DECIMAL: u8 = 1;
pub const METRIC_TYPE_OTHER: u8 = 0;
pub const METRIC_ASYNCHRONOUS: u8 = 2;
pub const RECORDER_KIND_ABSTRACT: u8 = 1;
pub const GROUP_TYPE_COMM_LOCATIONS: u8 = 4;
pub const GROUP_TYPE_COMM_GROUP: u8 = 5;
/// Events name their peers by rank in the world, not in the group.
pub const GROUP_FLAG_GLOBAL_MEMBERS: u32 = 1;

#[derive(Clone, Copy)]
pub enum LocationGroupType {
    Process = 1,
    Accelerator = 2,
}

#[derive(Clone, Copy)]
pub enum LocationType {
    Thread = 1,
    Stream = 2,
    Metric = 3,
}

#[derive(Clone, Copy)]
pub enum MetricMode {
    AccumulatedStart = 0,
    AbsolutePoint = 0x11,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Paradigm {
    User = 1,
    Compiler = 2,
    OpenMp = 3,
    Mpi = 4,
    Cuda = 5,
    Pthread = 7,
    None = 22,
    Hip = 23,
    Kokkos = 24,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Function = 1,
    Wrapper = 2,
    Code = 4,
    Barrier = 15,
    OneToAll = 23,
    AllToOne = 24,
    AllToAll = 25,
    OtherCollective = 26,
    FileIo = 27,
    PointToPoint = 28,
    Rma = 29,
    DataTransfer = 30,
    FileIoMetadata = 38,
}

/// In the order of `OTF2_CollectiveOp`, which numbers them from 0.
pub const COLLECTIVES: [(&str, Role); 17] = [
    ("barrier", Role::Barrier),
    ("bcast", Role::OneToAll),
    ("gather", Role::AllToOne),
    ("gatherv", Role::AllToOne),
    ("scatter", Role::OneToAll),
    ("scatterv", Role::OneToAll),
    ("allgather", Role::AllToAll),
    ("allgatherv", Role::AllToAll),
    ("alltoall", Role::AllToAll),
    ("alltoallv", Role::AllToAll),
    ("alltoallw", Role::AllToAll),
    ("allreduce", Role::AllToAll),
    ("reduce", Role::AllToOne),
    ("reduce_scatter", Role::AllToAll),
    ("scan", Role::OtherCollective),
    ("exscan", Role::OtherCollective),
    ("reduce_scatter_block", Role::AllToAll),
];

#[repr(C)]
pub struct FlushCallbacks {
    pub before: extern "C" fn(Handle, u8, u64, Handle, bool) -> u8,
    pub after: Option<extern "C" fn(Handle, u8, u64) -> u64>,
}

#[repr(C)]
pub struct MemoryCallbacks {
    pub allocate: unsafe extern "C" fn(Handle, u8, u64, *mut Handle, u64) -> Handle,
    pub free_all: unsafe extern "C" fn(Handle, u8, u64, *mut Handle, bool),
}

/// A format and its `va_list` follow, which a callee need not declare.
pub type ErrorCallback = extern "C" fn(Handle, *const c_char, u64, *const c_char, Code) -> Code;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)*
            _library: Library,
        }

        impl Api {
            fn of(library: Library) -> Option<Self> {
                Some(Self {
                    // SAFETY: the type is that in OTF2 3's headers, and the library is kept beside the pointer.
                    $($name: *unsafe { library.get(concat!("OTF2_", stringify!($name))) }.ok()?,)*
                    _library: library,
                })
            }
        }
    };
}

// OTF2 2 lacks those of non-blocking collectives, and so is refused before the others, which differ, are called.
functions! {
    Error_RegisterCallback(ErrorCallback, Handle) -> Handle;
    Error_GetDescription(Code) -> *const c_char;
    Archive_Open(*const c_char, *const c_char, u8, u64, u64, u8, u8) -> Handle;
    Archive_SetFlushCallbacks(Handle, *const FlushCallbacks, Handle) -> Code;
    Archive_SetMemoryCallbacks(Handle, *const MemoryCallbacks, Handle) -> Code;
    Archive_SetSerialCollectiveCallbacks(Handle) -> Code;
    Archive_SetCreator(Handle, *const c_char) -> Code;
    Archive_OpenEvtFiles(Handle) -> Code;
    Archive_CloseEvtFiles(Handle) -> Code;
    Archive_OpenDefFiles(Handle) -> Code;
    Archive_CloseDefFiles(Handle) -> Code;
    Archive_GetEvtWriter(Handle, u64) -> Handle;
    Archive_CloseEvtWriter(Handle, Handle) -> Code;
    Archive_GetDefWriter(Handle, u64) -> Handle;
    Archive_CloseDefWriter(Handle, Handle) -> Code;
    Archive_GetGlobalDefWriter(Handle) -> Handle;
    Archive_Close(Handle) -> Code;
    AttributeList_New() -> Handle;
    AttributeList_AddInt64(Handle, u32, i64) -> Code;
    AttributeList_AddStringRef(Handle, u32, u32) -> Code;
    AttributeList_Delete(Handle) -> Code;
    GlobalDefWriter_WriteClockProperties(Handle, u64, u64, u64, u64) -> Code;
    GlobalDefWriter_WriteString(Handle, u32, *const c_char) -> Code;
    GlobalDefWriter_WriteAttribute(Handle, u32, u32, u32, u8) -> Code;
    GlobalDefWriter_WriteSystemTreeNode(Handle, u32, u32, u32, u32) -> Code;
    GlobalDefWriter_WriteLocationGroup(Handle, u32, u32, u8, u32, u32) -> Code;
    GlobalDefWriter_WriteLocation(Handle, u64, u32, u8, u64, u32) -> Code;
    GlobalDefWriter_WriteRegion(Handle, u32, u32, u32, u32, u8, u8, u32, u32, u32, u32) -> Code;
    GlobalDefWriter_WriteGroup(Handle, u32, u32, u8, u8, u32, u32, *const u64) -> Code;
    GlobalDefWriter_WriteComm(Handle, u32, u32, u32, u32, u32) -> Code;
    GlobalDefWriter_WriteMetricMember(Handle, u32, u32, u32, u8, u8, u8, u8, i64, u32) -> Code;
    GlobalDefWriter_WriteMetricClass(Handle, u32, u8, *const u32, u8, u8) -> Code;
    EvtWriter_GetNumberOfEvents(Handle, *mut u64) -> Code;
    EvtWriter_Enter(Handle, Handle, u64, u32) -> Code;
    EvtWriter_Leave(Handle, Handle, u64, u32) -> Code;
    EvtWriter_MpiSend(Handle, Handle, u64, u32, u32, u32, u64) -> Code;
    EvtWriter_MpiIsend(Handle, Handle, u64, u32, u32, u32, u64, u64) -> Code;
    EvtWriter_MpiIsendComplete(Handle, Handle, u64, u64) -> Code;
    EvtWriter_MpiRecv(Handle, Handle, u64, u32, u32, u32, u64) -> Code;
    EvtWriter_MpiIrecvRequest(Handle, Handle, u64, u64) -> Code;
    EvtWriter_MpiIrecv(Handle, Handle, u64, u32, u32, u32, u64, u64) -> Code;
    EvtWriter_MpiCollectiveBegin(Handle, Handle, u64) -> Code;
    EvtWriter_MpiCollectiveEnd(Handle, Handle, u64, u8, u32, u32, u64, u64) -> Code;
    EvtWriter_NonBlockingCollectiveRequest(Handle, Handle, u64, u64) -> Code;
    EvtWriter_NonBlockingCollectiveComplete(Handle, Handle, u64, u8, u32, u32, u64, u64, u64) -> Code;
    EvtWriter_Metric(Handle, Handle, u64, u32, u8, *const u8, *const f64) -> Code;
}

impl Api {
    pub fn load() -> Result<Self> {
        // SAFETY: loading OTF2 runs no code that has demands on the process.
        let mut found = NAMES.iter().filter_map(|&name| unsafe { Library::new(name) }.ok()).peekable();
        let cause = if found.peek().is_some() { "is older than version 3" } else { "was not found" };
        found.find_map(Self::of).ok_or(Error::NoOtf2(cause))
    }
}

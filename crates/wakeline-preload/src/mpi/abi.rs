//! What differs between Open MPI's `mpi.h` and MPICH's. tests/test_mpi_abi.py checks it against both.

use crate::elf::Object;
use crate::memory::element;
use crate::record::is_in_module;

pub const SUCCESS: i32 = 0;
pub const ANY_TAG: i32 = -1;
pub const THREAD_MULTIPLE: i32 = 3;
pub const MODE_SEQUENTIAL: i32 = 256;
pub const DIST_GRAPH: i32 = 3;

/// A pointer in Open MPI, and an `int` in MPICH.
pub type Handle = usize;

/// Room for either library's `MPI_Status`.
pub type StatusRoom = [u64; 3];

#[derive(Clone, Copy)]
pub struct Abi {
    pub handle_bytes: usize,
    pub proc_null: i32,
    pub root: i32,
    pub cart: i32,
    pub graph: i32,
    pub err_truncate: i32,
    pub in_place: isize,
    pub status_ignore: usize,
    pub status_bytes: usize,
    /// The offset of `MPI_SOURCE`, which `MPI_TAG` follows.
    pub source_offset: usize,
    /// This and the rest are handles as Fortran has them.
    pub comm_world: u32,
    pub comm_self: u32,
    pub comm_null: u32,
    pub request_null: u32,
    pub datatype_null: u32,
}

const OPEN_MPI: Abi = Abi {
    handle_bytes: 8,
    proc_null: -2,
    root: -4,
    cart: 1,
    graph: 2,
    err_truncate: 15,
    in_place: 1,
    status_ignore: 0,
    status_bytes: 24,
    source_offset: 0,
    comm_world: 0,
    comm_self: 1,
    comm_null: 2,
    request_null: 0,
    datatype_null: 0,
};

const MPICH: Abi = Abi {
    handle_bytes: 4,
    proc_null: -1,
    root: -3,
    cart: 2,
    graph: 1,
    err_truncate: 14,
    in_place: -1,
    status_ignore: 1,
    status_bytes: 20,
    source_offset: 8,
    comm_world: 0x4400_0000,
    comm_self: 0x4400_0001,
    comm_null: 0x0400_0000,
    request_null: 0x2c00_0000,
    datatype_null: 0x0c00_0000,
};

#[derive(Clone, Copy)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    pub bytes: i64,
    pub is_cancelled: bool,
}

impl Status {
    pub const CANCELLED: Self = Self { source: -1, tag: -1, bytes: 0, is_cancelled: true };
}

impl Abi {
    /// Each is told by a symbol that its `mpi.h` makes programs refer to.
    pub fn of(library: &Object) -> Option<Self> {
        // Either can also be built with the standard's ABI, as libmpi_abi.
        if library.soname().is_some_and(|name| name.to_bytes().windows(4).any(|part| part == b"_abi")) {
            return None;
        }
        let marks = [("ompi_mpi_comm_world", OPEN_MPI), ("MPIR_Dup_fn", MPICH)];
        marks.into_iter().find(|(symbol, _)| library.defines(symbol)).map(|(_, abi)| abi)
    }

    #[inline(always)]
    pub fn has_pointers(&self) -> bool {
        self.handle_bytes == size_of::<usize>()
    }

    /// The upper half of a register that holds an `int` is arbitrary.
    #[inline(always)]
    pub fn handle(&self, word: usize) -> Handle {
        if self.has_pointers() { word } else { word as u32 as usize }
    }

    /// # Safety
    /// As for [`element`].
    #[inline(always)]
    pub unsafe fn handle_at(&self, array: usize, index: usize) -> Handle {
        // SAFETY: the caller's promise.
        unsafe {
            if self.has_pointers() { element(array, index) } else { element::<u32>(array, index) as usize }
        }
    }

    /// Whether it is never freed. Both give one built-in request to all the calls that are over at once.
    #[inline(always)]
    pub fn is_built_in(&self, handle: Handle) -> bool {
        if self.has_pointers() { is_in_module(handle) } else { handle >> 30 == 1 }
    }

    /// # Safety
    /// As for [`element`].
    #[inline(always)]
    pub unsafe fn status_at(&self, array: usize, index: usize) -> Status {
        let place = array + index * self.status_bytes;
        // SAFETY: the caller's promise.
        unsafe {
            let [source, tag] = element(place + self.source_offset, 0);
            let (bytes, is_cancelled) = if self.has_pointers() {
                (element(place, 2), element::<i32>(place, 3) != 0)
            } else {
                let [low, high] = element::<[u32; 2]>(place, 0);
                (i64::from(high >> 1) << 32 | i64::from(low), high & 1 != 0)
            };
            Status { source, tag, bytes, is_cancelled }
        }
    }
}

//! The process's MPI library, and the questions that we ask it. All are local, and go to `PMPI_*`,
//! so that another tool does not see them.

use super::abi::{Abi, DIST_GRAPH, Handle, SUCCESS, THREAD_MULTIPLE};
use crate::elf::Object;
use core::mem::transmute;

/// A function that takes up to five integers or pointers.
#[derive(Clone, Copy)]
pub struct Query(usize);

impl Query {
    #[inline(always)]
    fn raw(self, [a, b, c, d, e]: [usize; 5]) -> usize {
        // SAFETY: it is such a function, and each caller gives it live handles and room for its answers.
        unsafe {
            transmute::<usize, extern "C" fn(usize, usize, usize, usize, usize) -> usize>(self.0)(
                a, b, c, d, e,
            )
        }
    }

    /// What it stores through the argument that follows `given`.
    #[inline(always)]
    pub fn ask<T: Default>(self, given: &[usize]) -> Option<T> {
        let (mut answer, mut arguments) = (T::default(), [0; 5]);
        arguments[..given.len()].copy_from_slice(given);
        arguments[given.len()] = &raw mut answer as usize;
        (self.raw(arguments) as i32 == SUCCESS).then_some(answer)
    }
}

macro_rules! queries {
    ($($field:ident $name:literal)*) => {
        #[derive(Clone, Copy)]
        pub struct Queries { $(pub $field: Query,)* }

        impl Queries {
            fn of(library: &Object) -> Option<Self> {
                Some(Self { $($field: Query(library.function($name, false)?),)* })
            }
        }
    };
}

queries! {
    initialized b"PMPI_Initialized"
    finalized b"PMPI_Finalized"
    thread_level b"PMPI_Query_thread"
    error_class b"PMPI_Error_class"
    type_size b"PMPI_Type_size_x"
    extent b"PMPI_Type_get_extent_x"
    rank b"PMPI_Comm_rank"
    size b"PMPI_Comm_size"
    is_inter b"PMPI_Comm_test_inter"
    group b"PMPI_Comm_group"
    remote_group b"PMPI_Comm_remote_group"
    group_size b"PMPI_Group_size"
    translate b"PMPI_Group_translate_ranks"
    free_group b"PMPI_Group_free"
    topology b"PMPI_Topo_test"
    dimensions b"PMPI_Cartdim_get"
    neighbours b"PMPI_Graph_neighbors_count"
    degrees b"PMPI_Dist_graph_neighbors_count"
}

#[derive(Clone, Copy)]
pub struct Api {
    pub library: Object,
    pub abi: Abi,
    pub queries: Queries,
}

/// What is known once MPI has started.
#[derive(Clone, Copy)]
pub struct World {
    pub api: Api,
    pub rank: i32,
    pub size: i32,
    pub is_threaded: bool,
    pub group: Handle,
    pub comm_world: Handle,
    pub comm_self: Handle,
    pub comm_null: Handle,
    pub request_null: Handle,
    datatype_null: Handle,
    pub file_position: Option<Query>,
}

impl Api {
    pub fn of(library: Object) -> Option<Self> {
        Some(Self { library, abi: Abi::of(&library)?, queries: Queries::of(&library)? })
    }

    /// `None` unless MPI is running.
    pub fn world(self) -> Option<World> {
        let Self { library, abi, queries } = self;
        (queries.initialized.ask::<i32>(&[])? != 0 && queries.finalized.ask::<i32>(&[])? == 0)
            .then_some(())?;
        // Open MPI's own symbols would mislead: the program may hold copies of them.
        let from_fortran = |converter: &[u8], number: u32| match abi.has_pointers() {
            true => Some(Query(library.function(converter, false)?).raw([number as usize, 0, 0, 0, 0])),
            false => Some(number as usize),
        };
        let comm_world = from_fortran(b"PMPI_Comm_f2c", abi.comm_world)?;
        Some(World {
            api: self,
            rank: queries.rank.ask(&[comm_world])?,
            size: queries.size.ask(&[comm_world])?,
            is_threaded: queries.thread_level.ask(&[]) == Some(THREAD_MULTIPLE),
            group: queries.group.ask(&[comm_world])?,
            comm_world,
            comm_self: from_fortran(b"PMPI_Comm_f2c", abi.comm_self)?,
            comm_null: from_fortran(b"PMPI_Comm_f2c", abi.comm_null)?,
            request_null: from_fortran(b"PMPI_Request_f2c", abi.request_null)?,
            datatype_null: from_fortran(b"PMPI_Type_f2c", abi.datatype_null)?,
            file_position: library.function(b"PMPI_File_get_position", false).map(Query),
        })
    }
}

impl World {
    #[inline(always)]
    pub fn bytes(&self, count: i64, datatype: Handle) -> Option<i64> {
        match count {
            0 => Some(0),
            // Asking would raise an error of our own.
            _ if count < 0 || datatype == 0 || datatype == self.datatype_null => None,
            _ => self.api.queries.type_size.ask::<i64>(&[datatype])?.checked_mul(count),
        }
    }

    /// The size of a datatype that has no gaps.
    pub fn dense_size(&self, datatype: Handle) -> Option<i64> {
        let mut lower = 0i64;
        let extent = self.api.queries.extent.ask(&[datatype, &raw mut lower as usize]);
        self.bytes(1, datatype).filter(|size| lower == 0 && extent == Some(*size))
    }

    /// Negative for a process of another world.
    pub fn world_rank(&self, group: Handle, rank: i32) -> i32 {
        self.api.queries.translate.ask(&[group, 1, &raw const rank as usize, self.group]).unwrap_or(-1)
    }

    pub fn free_group(&self, mut group: Handle) {
        self.api.queries.free_group.raw([&raw mut group as usize, 0, 0, 0, 0]);
    }

    /// How many neighbours `rank` sends to in a communicator that has a topology.
    pub fn out_degree(&self, communicator: Handle, rank: i32) -> Option<i32> {
        let Api { abi, queries, .. } = &self.api;
        match queries.topology.ask::<i32>(&[communicator])? {
            kind if kind == abi.cart => Some(2 * queries.dimensions.ask::<i32>(&[communicator])?),
            kind if kind == abi.graph => queries.neighbours.ask(&[communicator, rank as usize]),
            DIST_GRAPH => {
                let (mut inward, mut outward) = (0i32, 0i32);
                queries.degrees.ask::<i32>(&[
                    communicator,
                    &raw mut inward as usize,
                    &raw mut outward as usize,
                ])?;
                Some(outward)
            }
            _ => None,
        }
    }
}

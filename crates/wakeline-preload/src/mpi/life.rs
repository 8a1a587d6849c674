//! Finding the library, and its start and end.

use super::api::{Api, World};
use super::kinds::Kind;
use super::map::IS_THREADED;
use super::rows::{Open, Row, Writer};
use super::table::Hook;
use super::{Mpi, PROBE, communicators};
use crate::elf::Object;
use crate::foreign::{Call, Then};
use crate::record::Complaint;
use crate::thread::Thread;
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use wakeline_spool::record::{self, UNKNOWN};
use wakeline_spool::{Op, Trouble};

const NOT_STARTED: u8 = 0;
const STARTING: u8 = 1;
const RUNNING: u8 = 2;
/// Finalised, refused, or a rank that is not recorded.
const OVER: u8 = 3;
static STAGE: AtomicU8 = AtomicU8::new(NOT_STARTED);

struct Place(UnsafeCell<MaybeUninit<World>>);
// SAFETY: written by the one thread that finds MPI started, and read only once it is running.
unsafe impl Sync for Place {}
static WORLD: Place = Place(UnsafeCell::new(MaybeUninit::uninit()));

#[inline(always)]
pub fn running() -> Option<&'static World> {
    // SAFETY: see `Place`.
    (STAGE.load(Acquire) == RUNNING).then(|| unsafe { (*WORLD.0.get()).assume_init_ref() })
}

pub fn notice_second_library(thread: &Thread) {
    static SECOND: Complaint = Complaint::new(Trouble::MpiUnrecorded, "A process calls a second MPI library");
    SECOND.make(thread);
}

/// The library that a call goes to, if need be through a tool.
fn api_behind(call: &Call) -> Option<Api> {
    let direct = Object::containing(call.binding.real).map(|(object, _)| object);
    Api::of(direct.into_iter().chain(Object::all()).find(|object| object.defines(PROBE))?)
}

/// For a call while MPI is not known to run.
#[cold]
pub fn enter_early(thread: &'static Thread, call: &mut Call) -> Then {
    static UNKNOWN_ABI: Complaint =
        Complaint::new(Trouble::MpiUnrecorded, "The MPI library has neither Open MPI's ABI nor MPICH's");
    static SESSION: Complaint =
        Complaint::new(Trouble::MpiUnrecorded, "The program starts MPI with MPI_Session_init");
    if STAGE.load(Acquire) != NOT_STARTED {
        return Then::Jump;
    }
    let Some(api) = api_behind(call) else {
        UNKNOWN_ABI.make(thread);
        STAGE.store(OVER, Relaxed);
        return Then::Jump;
    };
    match Hook::of(call).kind {
        Kind::Init => {}
        Kind::Session => {
            SESSION.make(thread);
            return Then::Jump;
        }
        // It may have been started where no hook saw it.
        _ if start(thread, api) => return super::enter_any(thread, call),
        _ => return Then::Jump,
    }
    let open = Writer::of(thread, call).begin(Row::of(Op::Other));
    thread.runtimes.mpi.go_into(call);
    call.note(open);
    Then::Return(|thread, call| {
        api_behind(call).map(|api| start(thread, api));
        // SAFETY: it was noted just above.
        let open = unsafe { call.noted::<Open>() };
        Writer::of(thread, call).end(&open, open.row, UNKNOWN);
        thread.runtimes.mpi.outermost.take();
    })
}

fn start(thread: &Thread, api: Api) -> bool {
    let Some(world) = api.world() else { return false };
    if STAGE.compare_exchange(NOT_STARTED, STARTING, Acquire, Relaxed).is_err() {
        world.free_group(world.group);
        return false;
    }
    thread.append_detail(&record::World { rank: world.rank as u32, size: world.size as u32 }, &[]);
    if !thread.spool().plan.records_rank(thread.spool().rank.or(Some(world.rank as u32))) {
        world.free_group(world.group);
        STAGE.store(OVER, Release);
        return false;
    }
    IS_THREADED.store(world.is_threaded, Relaxed);
    // SAFETY: see `Place`.
    communicators::add_predefined(unsafe { (*WORLD.0.get()).write(world) });
    STAGE.store(RUNNING, Release);
    true
}

impl Mpi<'_> {
    pub(super) fn finalize(self) -> Then {
        STAGE.store(OVER, Relaxed);
        communicators::free_groups(self.world);
        self.plain(Row::of(Op::Other))
    }
}

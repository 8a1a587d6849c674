//! LLVM's and Intel's runtimes, through OMPT. The numbers here are those of OpenMP 5.
//!
//! The runtime calls `ompt_start_tool` through an import slot of its own. We let that call find the
//! program's tool, and answer only if there is none: a runtime has room for one.

use super::waits::{self, Kind};
use super::{Invoker, Scope, Team, begin_parallel, begin_task, current_scope, depth, end_scope};
use crate::elf::Object;
use crate::foreign::{Call, Library, StandIn, Then};
use crate::runtimes::notice_unseen;
use crate::thread::{self, Thread};
use crate::{environment, memory};
use core::cell::Cell;
use core::ffi::c_char;
use core::ptr::{self, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};
use wakeline_spool::{Channel, Ticks};

pub static LIBRARY: Library = Library {
    channel: Some(Channel::OpenMp),
    probe: "__kmpc_fork_call",
    accept: |caller, _| caller.defines(LIBRARY.probe).then(Default::default),
    hooks_lookups: false,
    find_hook: None,
    hooks: &[(&["ompt_start_tool"], StandIn { enter: |_, _| Then::Return(offer_tool) })],
};

const BEGIN: i32 = 1;
const INITIAL_TASK: i32 = 1;
const EXPLICIT_TASK: i32 = 4;
const LEAGUE: i32 = 0x4000_0000;

static INVOKER: Invoker = Invoker::new();

/// `ompt_data_t`: a word that the runtime keeps for us with each region and task.
type Data = Option<&'static Cell<usize>>;
type SetCallback = extern "C" fn(event: i32, callback: *const ()) -> i32;
type Lookup = extern "C" fn(*const c_char) -> Option<SetCallback>;

/// `ompt_start_tool_result_t`
#[repr(C)]
struct Tool {
    initialize: extern "C" fn(Lookup) -> i32,
    finalize: extern "C" fn(),
    data: AtomicU64,
}

/// What a scope keeps for this interface.
pub struct Notes {
    /// Of a task: its data, and that of the task which it has interrupted.
    task: Cell<[usize; 2]>,
    /// The team that this scope has started, and those of its workers that are at its last barrier.
    started: Cell<Team>,
    arrivals: AtomicPtr<Notes>,
    /// Of a part in a region: the notes of the scope that started it.
    starter: Cell<*const Notes>,
    is_worker: Cell<bool>,
    has_arrived: Cell<bool>,
    next_arrival: AtomicPtr<Notes>,
    /// When the last barrier opened. A sleeping worker hears of that only with its next work.
    released: AtomicU64,
}

fn offer_tool(thread: &Thread, call: &mut Call) {
    extern "C" fn finalize() {}
    static TOOL: Tool = Tool { initialize, finalize, data: AtomicU64::new(0) };
    const LIST: &[u8] = b"OMP_TOOL_LIBRARIES=";
    // The runtime would go on to that list, and then to Archer, which serves ThreadSanitizer.
    let has_other = call.result != 0
        || memory::strings(environment::current(), LIST.len() + 1)
            .any(|start| start.len() > LIST.len() && start.starts_with(LIST))
        || Object::initial().next().is_some_and(|program| program.defines("__tsan_init"));
    if has_other {
        notice_unseen(thread, b"another OMPT tool");
    } else {
        INVOKER.is_around(call.caller);
        call.result = &raw const TOOL as usize;
    }
}

extern "C" fn initialize(lookup: Lookup) -> i32 {
    let Some(set) = lookup(c"ompt_set_callback".as_ptr()) else { return 0 };
    set(3, parallel_begin as _);
    set(5, task_create as _);
    set(6, task_schedule as _);
    set(7, implicit_task as _);
    set(16, sync_region_wait as _);
    set(26, mutex_acquire as _);
    set(27, mutex_acquired as _);
    1
}

fn address_of(data: Data) -> usize {
    data.map_or(0, |data| data.as_ptr() as usize)
}

fn here() -> Option<(&'static Thread, &'static Scope)> {
    thread::current().and_then(|thread| Some((thread, current_scope(thread)?)))
}

extern "C" fn parallel_begin(_: Data, _: usize, region: Data, _: u32, flags: i32, caller: usize) {
    let Some(region) = region else { return };
    region.set(here().filter(|_| flags & LEAGUE == 0).map_or(0, |(thread, scope)| {
        scope.ompt.started.set(Team::new(INVOKER.site(thread, caller)));
        scope.ompt.arrivals.store(null_mut(), Relaxed);
        &raw const scope.ompt as usize
    }));
}

extern "C" fn implicit_task(endpoint: i32, region: Data, _: Data, _: u32, index: u32, flags: i32) {
    let Some(thread) = thread::current().filter(|_| flags & INITIAL_TASK == 0) else { return };
    if endpoint != BEGIN {
        return end_scope(thread);
    }
    if index != 0 {
        // A worker is inside nothing, whatever ends the runtime has left out.
        depth(thread).set(0);
    }
    let starter = region.map_or(0, Cell::get) as *const Notes;
    // SAFETY: the scope that started a region stays as it is until the region is over.
    let team = unsafe { starter.as_ref() }.map_or(Team { number: 0, site: 0 }, |notes| notes.started.get());
    if let Some(Scope { ompt, .. }) = begin_parallel(thread, team) {
        ompt.task.set([0; 2]);
        ompt.starter.set(starter);
        ompt.is_worker.set(index != 0);
        ompt.has_arrived.set(false);
    }
}

extern "C" fn task_create(_: Data, _: usize, task: Data, flags: i32, _: i32, caller: usize) {
    if let Some((thread, task)) = thread::current().zip(task).filter(|_| flags & EXPLICIT_TASK != 0) {
        task.set(INVOKER.site(thread, caller).max(1));
    }
}

extern "C" fn task_schedule(prior: Data, status: i32, next: Data) {
    let Some(thread) = thread::current() else { return };
    let running = current_scope(thread).map(|scope| scope.ompt.task.get());
    let change = [address_of(prior), address_of(next)];
    match status {
        // Complete, cancelled or detached.
        1 | 3 | 4 if running.is_none_or(|[task, _]| task == change[0]) => end_scope(thread),
        // A yield or a switch. An untied task gives the thread back that way between its parts.
        2 | 7 if running == Some(change) => end_scope(thread),
        2 | 7 => {
            if let Some(scope) =
                next.map(Cell::get).filter(|site| *site != 0).and_then(|site| begin_task(thread, site))
            {
                scope.ompt.task.set([change[1], change[0]]);
            }
        }
        _ => {}
    }
}

extern "C" fn sync_region_wait(kind: i32, endpoint: i32, _: Data, _: Data, caller: usize) {
    let Some((thread, scope)) = here() else { return };
    if endpoint != BEGIN {
        let end =
            if scope.is_at_last_barrier() { leave_last_barrier(thread, &scope.ompt) } else { thread.now() };
        return scope.end_wait(thread, end);
    }
    let kind = match kind {
        // Older runtimes have one kind for all implicit barriers.
        2 if caller == 0 || caller == scope.site.get() => return reach_last_barrier(thread, scope),
        9 => return reach_last_barrier(thread, scope),
        2 | 8 => &waits::WORKSHARE_BARRIER,
        1 | 3 | 4 => &waits::BARRIER,
        5 => &waits::TASKWAIT,
        6 => &waits::TASKGROUP,
        _ => return,
    };
    scope.begin_wait(thread, kind, INVOKER.site(thread, caller));
}

fn reach_last_barrier(thread: &Thread, scope: &Scope) {
    if scope.team.get() == 0 {
        return;
    }
    let notes = &scope.ompt;
    notes.released.store(0, Relaxed);
    scope.begin_last_barrier(thread, notes.is_worker.get());
    // Only once, so that a barrier which was mistaken for the last cannot make a loop of the list.
    if notes.is_worker.get() && !notes.has_arrived.replace(true) {
        // SAFETY: a scope with a team has a starter, which waits for this thread.
        let _ = unsafe { &*notes.starter.get() }.arrivals.fetch_update(Release, Relaxed, |first| {
            notes.next_arrival.store(first, Relaxed);
            Some(ptr::from_ref(notes).cast_mut())
        });
    }
}

/// Gives the time at which the barrier opened.
fn leave_last_barrier(thread: &Thread, notes: &Notes) -> Ticks {
    let now = thread.now();
    if notes.is_worker.get() {
        return Some(Ticks(notes.released.load(Relaxed))).filter(|at| *at != Ticks(0)).unwrap_or(now);
    }
    // SAFETY: the starter is this thread's own, and workers get no other work until we return.
    unsafe {
        let mut next = (*notes.starter.get()).arrivals.load(Acquire);
        while let Some(worker) = next.as_ref() {
            worker.released.store(now.0, Relaxed);
            next = worker.next_arrival.load(Relaxed);
        }
    }
    now
}

fn lock_kind(kind: i32) -> Option<&'static Kind> {
    match kind {
        1 | 3 => Some(&waits::LOCK),
        5 => Some(&waits::CRITICAL),
        7 => Some(&waits::ORDERED),
        _ => None,
    }
}

extern "C" fn mutex_acquire(kind: i32) {
    if let Some((thread, kind)) = thread::current().zip(lock_kind(kind)) {
        thread.runtimes.openmp.lock_wanted.set(kind.stamp(thread));
    }
}

extern "C" fn mutex_acquired(kind: i32, lock: usize, caller: usize) {
    if let Some((thread, kind)) = thread::current().zip(lock_kind(kind)) {
        let start = thread.runtimes.openmp.lock_wanted.take();
        waits::lock_taken(thread, kind, INVOKER.site(thread, caller), lock, start);
    }
}

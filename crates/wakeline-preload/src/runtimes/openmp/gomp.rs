//! GNU's libgomp, which has no tools interface: the calls that gcc's code makes into it.

use super::waits::{self, Kind};
use super::{Invoker, Team, begin_parallel, begin_task, count_lost_region, current_scope, end_scope, ompt};
use crate::elf::Object;
use crate::foreign::{Binding, Call, Context, Library, StandIn, Then};
use crate::thread::{self, Thread};
use core::mem::transmute;
use wakeline_spool::{Channel, Ticks};

pub static LIBRARY: Library = Library {
    channel: Some(Channel::OpenMp),
    probe: "GOMP_parallel",
    accept,
    hooks_lookups: false,
    find_hook: None,
    hooks: &[
        (
            &[
                "GOMP_parallel",
                "GOMP_parallel_sections",
                "GOMP_parallel_loop_static",
                "GOMP_parallel_loop_dynamic",
                "GOMP_parallel_loop_guided",
                "GOMP_parallel_loop_runtime",
                "GOMP_parallel_loop_nonmonotonic_dynamic",
                "GOMP_parallel_loop_nonmonotonic_guided",
                "GOMP_parallel_loop_nonmonotonic_runtime",
                "GOMP_parallel_loop_maybe_nonmonotonic_runtime",
            ],
            StandIn { enter: |thread, call| fork(thread, call, 0) },
        ),
        (&["GOMP_parallel_reductions"], StandIn { enter: fork_with_reductions }),
        (&["GOMP_task", "GOMP_taskloop", "GOMP_taskloop_ull"], StandIn { enter: create_task }),
        (
            &["GOMP_barrier", "GOMP_barrier_cancel"],
            StandIn { enter: |thread, call| wait(thread, call, &waits::BARRIER) },
        ),
        (
            &["GOMP_loop_end", "GOMP_loop_end_cancel", "GOMP_sections_end", "GOMP_sections_end_cancel"],
            StandIn { enter: |thread, call| wait(thread, call, &waits::WORKSHARE_BARRIER) },
        ),
        (
            &["GOMP_taskwait", "GOMP_taskwait_depend"],
            StandIn { enter: |thread, call| wait(thread, call, &waits::TASKWAIT) },
        ),
        (&["GOMP_taskgroup_end"], StandIn { enter: |thread, call| wait(thread, call, &waits::TASKGROUP) }),
        (&["GOMP_critical_start"], StandIn { enter: |thread, call| lock(thread, call, &waits::CRITICAL, 0) }),
        (&["GOMP_ordered_start"], StandIn { enter: |thread, call| lock(thread, call, &waits::ORDERED, 0) }),
        (
            &["GOMP_critical_name_start"],
            StandIn { enter: |thread, call| lock(thread, call, &waits::CRITICAL, call.in_registers[0]) },
        ),
        (
            &["omp_set_lock", "omp_set_lock_"],
            StandIn { enter: |thread, call| lock(thread, call, &waits::LOCK, call.in_registers[0]) },
        ),
    ],
};

static INVOKER: Invoker = Invoker::new();

/// LLVM's and Intel's runtimes have these functions too, but tell of them through OMPT.
fn accept(_: &Object, provider: &Object) -> Option<Context> {
    (!provider.defines(ompt::LIBRARY.probe)).then_some(())?;
    INVOKER.is_around(take_part as *const () as usize);
    let find = |name: &str| provider.function(name.as_bytes(), false);
    Some([find("GOMP_barrier")?, find("omp_get_cancellation")?, find("omp_get_num_threads")?])
}

type Query = extern "C" fn() -> i32;

/// What each thread of a team gets in place of the program's data.
#[repr(C)]
struct Fork {
    /// `GOMP_parallel_reductions` reads the first word of the data itself.
    reductions: usize,
    body: extern "C" fn(usize),
    data: usize,
    team: Team,
    barrier: Option<extern "C" fn()>,
    team_size: Query,
}

fn fork_with_reductions(thread: &Thread, call: &mut Call) -> Then {
    // SAFETY: the real function is about to read the same word.
    fork(thread, call, unsafe { *(call.in_registers[1] as *const usize) })
}

fn fork(thread: &Thread, call: &mut Call, reductions: usize) -> Then {
    let ([body, data, ..], [barrier, cancellation, team_size]) = (call.in_registers, call.binding.context);
    // SAFETY: each has the type that libgomp gives it.
    let fork = unsafe {
        // The real last barrier never returns to a worker's code, so we put one of our own before
        // it. A team that may be cancelled cannot have that, since a thread that cancels skips it.
        let can_cancel = transmute::<usize, Query>(cancellation);
        let has_barrier = waits::PARALLEL_BARRIER.is_recorded(thread) && can_cancel() == 0;
        Fork {
            reductions,
            body: transmute::<usize, extern "C" fn(usize)>(body),
            data,
            team_size: transmute::<usize, Query>(team_size),
            team: Team::new(body + 1),
            barrier: has_barrier.then(|| transmute::<usize, extern "C" fn()>(barrier)),
        }
    };
    call.in_registers[0] = take_part as *const () as usize;
    call.in_registers[1] = call.note(fork) as usize;
    // The notes must outlast the call.
    Then::Return(|_, _| ())
}

extern "C" fn take_part(fork: &Fork) {
    let thread = thread::current();
    let scope = thread.and_then(|thread| Some((thread, begin_parallel(thread, fork.team)?)));
    (fork.body)(fork.data);
    if let Some(barrier) = fork.barrier.filter(|_| (fork.team_size)() > 1) {
        // Asking again notices a fork within the region.
        let scope = thread::current().and(scope);
        scope.inspect(|(thread, scope)| scope.begin_last_barrier(thread, false));
        barrier();
        scope.inspect(|(thread, scope)| scope.end_wait(thread, thread.now()));
    }
    thread::current().inspect(|thread| end_scope(thread));
}

/// The runtime knows the layout of a task's data, so only the function can be replaced.
fn create_task(thread: &Thread, call: &mut Call) -> Then {
    static RUN: StandIn = StandIn {
        enter: |thread, call| {
            begin_task(thread, call.binding.real + 1);
            Then::Return(|thread, _| end_scope(thread))
        },
    };
    match (Binding { stand_in: &RUN, real: call.in_registers[0], context: Default::default() }).stub() {
        Some(stub) => call.in_registers[0] = stub,
        None => count_lost_region(thread),
    }
    Then::Jump
}

fn wait(thread: &Thread, call: &mut Call, kind: &'static Kind) -> Then {
    let Some(scope) = current_scope(thread) else { return Then::Jump };
    scope.begin_wait(thread, kind, INVOKER.site(thread, call.caller));
    Then::Return(|thread, _| {
        current_scope(thread).inspect(|scope| scope.end_wait(thread, thread.now()));
    })
}

fn lock(thread: &Thread, call: &mut Call, kind: &'static Kind, address: usize) -> Then {
    type Notes = (&'static Kind, usize, Ticks);
    call.note::<Notes>((kind, address, kind.stamp(thread)));
    Then::Return(|thread, call| {
        // SAFETY: they were noted just above.
        let (kind, address, start) = unsafe { call.noted::<Notes>() };
        waits::lock_taken(thread, kind, INVOKER.site(thread, call.caller), address, start);
    })
}

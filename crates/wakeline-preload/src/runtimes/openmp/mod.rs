//! OpenMP's regions, tasks and waits, as [`ompt`] or [`gomp`] tells of them.
//!
//! Each thread has a stack of scopes: its part in a parallel region, or a task. A thread that waits
//! may run tasks meanwhile, and its wait is set aside for those.

pub mod gomp;
pub mod ompt;
mod waits;

use super::stack::Stack;
use crate::elf::Object;
use crate::nest::end_region;
use crate::record;
use crate::thread::Thread;
use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};
use waits::Waiting;
use wakeline_spool::plugin::{Function, Loss};
use wakeline_spool::{Channel, Family, Op, Source, Ticks};

const MAX_SCOPES: usize = 4096;

static PARALLEL: Function = Function { name: "parallel", family: Family::OpenMp, op: Op::Other };
static TASK: Function = Function { name: "task", family: Family::OpenMp, op: Op::Other };

pub struct State {
    /// The first is the thread's life outside OpenMP. The depth goes on counting past the last.
    scopes: Stack<Scope, MAX_SCOPES>,
    /// When the thread asked for the lock that it is taking.
    lock_wanted: Cell<Ticks>,
}

impl State {
    pub fn release(&self) {
        self.scopes.release();
    }
}

/// The threads of one execution of a parallel region.
#[derive(Clone, Copy)]
struct Team {
    /// From one.
    number: u64,
    site: usize,
}

impl Team {
    fn new(site: usize) -> Self {
        static TEAMS: AtomicU64 = AtomicU64::new(0);
        Self { number: TEAMS.fetch_add(1, Relaxed) + 1, site }
    }
}

struct Scope {
    /// Just past the code that it is named after.
    site: Cell<usize>,
    /// The number of its team, or zero for a task.
    team: Cell<u64>,
    barriers_passed: Cell<u64>,
    /// How many regions are open, with its own.
    open_regions: Cell<u16>,
    is_recorded: Cell<bool>,
    wait: Cell<Waiting>,
    ompt: ompt::Notes,
}

/// `None` if the scopes are nested too deeply, or there is no memory for them.
fn scope_at(thread: &Thread, depth: usize) -> Option<&Scope> {
    thread.runtimes.openmp.scopes.entries(thread)?.get(depth)
}

fn depth(thread: &Thread) -> &Cell<usize> {
    &thread.runtimes.openmp.scopes.depth
}

fn current_scope(thread: &Thread) -> Option<&Scope> {
    scope_at(thread, depth(thread).get())
}

fn begin_parallel(thread: &Thread, team: Team) -> Option<&Scope> {
    begin_scope(thread, &PARALLEL, team)
}

fn begin_task(thread: &Thread, site: usize) -> Option<&Scope> {
    begin_scope(thread, &TASK, Team { number: 0, site })
}

fn begin_scope<'a>(thread: &'a Thread, kind: &'static Function, team: Team) -> Option<&'a Scope> {
    let is_recording = records_regions(thread);
    let outer = current_scope(thread).inspect(|outer| outer.pause_wait(thread));
    depth(thread).set(depth(thread).get() + 1);
    let Some((outer, scope)) = outer.zip(current_scope(thread)) else {
        count_lost_region(thread);
        return None;
    };
    let open = outer.open_regions.get();
    scope.site.set(team.site);
    scope.team.set(team.number);
    scope.barriers_passed.set(0);
    scope.open_regions.set(open + 1);
    scope.wait.set(Waiting::No);
    scope.is_recorded.set(is_recording && record::begin_code(thread, Source::OpenMp, kind, team.site, open));
    Some(scope)
}

fn end_scope(thread: &Thread) {
    let Some(outer) = depth(thread).get().checked_sub(1) else { return };
    current_scope(thread).inspect(|scope| scope.end_region(thread));
    depth(thread).set(outer);
    current_scope(thread).inspect(|scope| scope.resume_wait(thread));
}

fn records_regions(thread: &Thread) -> bool {
    thread.spool().records(Channel::OpenMp) && thread.spool().is_enabled(Channel::Regions)
}

fn count_lost_region(thread: &Thread) {
    if records_regions(thread) {
        thread.spool().count_loss(Loss::Event);
    }
}

impl Scope {
    fn end_region(&self, thread: &Thread) {
        let depth = self.open_regions.get().saturating_sub(1);
        self.open_regions.set(depth);
        if self.is_recorded.take() {
            end_region(thread, Source::OpenMp, depth);
        }
    }
}

/// The code that calls the program's outlined functions. If one of those ends by jumping into the
/// runtime, the return address lies here and says nothing.
struct Invoker([AtomicUsize; 2]);

impl Invoker {
    const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; 2])
    }

    fn is_around(&self, address: usize) {
        if let Some((_, code)) = Object::containing(address) {
            self.0[0].store(code.start, Relaxed);
            self.0[1].store(code.end, Relaxed);
        }
    }

    /// `caller`, or failing that the site of the region or task that the thread is in.
    fn site(&self, thread: &Thread, caller: usize) -> usize {
        if caller != 0 && !(self.0[0].load(Relaxed)..self.0[1].load(Relaxed)).contains(&caller) {
            return caller;
        }
        current_scope(thread).map_or(0, |scope| scope.site.get())
    }
}

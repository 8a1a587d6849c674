//! MPI, of either ABI and from any language.
//!
//! Only C's functions are recorded, under both their `MPI_` and `PMPI_` names, and only the outermost
//! on a thread. So a call counts once, whether it comes through Fortran's layer or another tool.

mod abi;
mod api;
mod collectives;
mod communicators;
mod completion;
mod files;
mod fortran;
mod kinds;
mod life;
mod map;
mod messages;
mod polls;
mod requests;
mod rows;
mod sequences;
mod table;
mod tool;

pub use tool::{function_named, outermost_function};

use crate::elf::Object;
use crate::foreign::{Call, Context, Library, StandIn, Then};
use crate::memory::{Reader, element};
use crate::thread::Thread;
use abi::{Abi, Handle, SUCCESS, Status, StatusRoom};
use api::World;
use core::cell::Cell;
use kinds::{Form, Kind, Share, Which};
use table::Hook;
use wakeline_spool::{Channel, Ticks};

pub static LIBRARY: Library = Library {
    channel: Some(Channel::Mpi),
    probe: PROBE,
    accept,
    hooks_lookups: true,
    find_hook: Some(find_hook),
    hooks: &[],
};

/// Unlike `MPI_Init`, it is not defined by tools, or by the stubs of a serial build.
const PROBE: &str = "PMPI_Init";

/// Places in a binding's context: the MPI library if the call goes straight to one, and whether the
/// caller is Fortran's layer.
const PROVIDER: usize = 0;
const IS_FROM_FORTRAN: usize = 1;

fn accept(caller: &Object, provider: &Object) -> Option<Context> {
    let library = if provider.defines(PROBE) { provider.handle() } else { 0 };
    (!caller.defines(PROBE) && caller.handle() != provider.handle())
        .then(|| [library, fortran::is_layer(caller).into(), 0])
}

fn find_hook(name: &[u8]) -> Option<&'static StandIn> {
    let in_c = name.strip_prefix(b"P").unwrap_or(name);
    let Some(stem) = table::stem_of(in_c, ["MPI_", "MPIX_"]) else { return fortran::stand_in(name) };
    table::HOOKS.iter().find(|hook| hook.stem() == stem).map(|hook| &hook.stand_in)
}

/// It starts as zeros.
pub struct ThreadState {
    /// Where the call in flight lies on the stack, and its binding.
    outermost: Cell<(usize, usize)>,
    fortran_caller: Cell<usize>,
    /// Stands in for `MPI_STATUS_IGNORE`.
    status: Cell<StatusRoom>,
    /// A built-in one, whose handle can never come to mean another, and its size.
    last_datatype: Cell<(Handle, i64)>,
    polls: polls::Tallies,
    finished: requests::Finished,
    scratch: completion::Scratch,
}

impl ThreadState {
    /// For a thread that is ending.
    pub fn release(&self, thread: &Thread) {
        self.polls.flush(thread);
        self.finished.release();
        self.scratch.release();
    }

    /// An error handler may have thrown or jumped out of the outer call, whose frame is then gone.
    #[inline(always)]
    fn encloses(&self, call: &Call) -> bool {
        let (outer, binding) = self.outermost.get();
        outer > call as *const Call as usize
            && Reader::default().value(outer + core::mem::offset_of!(Call, binding)) == Some(binding)
    }

    #[inline(always)]
    fn go_into(&self, call: &Call) {
        self.outermost.set((call as *const Call as usize, call.binding as *const _ as usize));
    }
}

/// One call, before or after the real function.
struct Mpi<'a> {
    thread: &'static Thread,
    call: &'a mut Call,
    hook: &'static Hook,
    world: &'static World,
}

/// The most frequent calls each have an entry of their own.
const fn entry_for(kind: Kind) -> fn(&'static Thread, &mut Call) -> Then {
    macro_rules! entry {
        ($($handler:tt)*) => { |thread, call| enter(thread, call, #[inline(always)] |mpi| mpi.$($handler)*) };
    }
    match kind {
        Kind::Send(Form::Blocking) => entry!(send::<{ Form::BLOCKING }>()),
        Kind::Send(Form::Immediate) => entry!(send::<{ Form::IMMEDIATE }>()),
        Kind::Receive(Form::Blocking) => entry!(receive::<{ Form::BLOCKING }>()),
        Kind::Receive(Form::Immediate) => entry!(receive::<{ Form::IMMEDIATE }>()),
        Kind::Complete { which: Which::One, polls: false } => entry!(complete::<true>(Which::One, false)),
        Kind::Collective { share: Share::AllReduce, communicator: 5, form: Form::Blocking } => {
            entry!(collective(Share::AllReduce, 5, Form::Blocking))
        }
        _ => enter_any,
    }
}

fn enter_any(thread: &'static Thread, call: &mut Call) -> Then {
    enter(thread, call, dispatch)
}

#[inline(always)]
fn enter(thread: &'static Thread, call: &mut Call, handle: impl FnOnce(Mpi) -> Then) -> Then {
    let (state, hook) = (&thread.runtimes.mpi, Hook::of(call));
    let is_nested = state.encloses(call);
    if call.binding.context[IS_FROM_FORTRAN] != 0
        && let caller @ 1.. = state.fortran_caller.take()
    {
        call.caller = caller;
    }
    let Some(world) = life::running() else {
        return if is_nested { Then::Jump } else { life::enter_early(thread, call) };
    };
    if ![0, world.api.library.handle()].contains(&call.binding.context[PROVIDER]) {
        life::notice_second_library(thread);
        return Then::Jump;
    }
    let mpi = Mpi { thread, call, hook, world };
    if !is_nested {
        return handle(mpi);
    }
    // An attribute's callback may free a communicator that the program made.
    if matches!(hook.kind, Kind::Free) {
        mpi.forget_communicator();
    }
    Then::Jump
}

#[inline(always)]
fn dispatch(mpi: Mpi) -> Then {
    let hook = mpi.hook;
    match hook.kind {
        Kind::Init | Kind::Session | Kind::Plain => mpi.plain(rows::Row::of(hook.function.op)),
        Kind::Finalize => mpi.finalize(),
        Kind::Send(Form::Persistent) => mpi.send::<{ Form::PERSISTENT }>(),
        Kind::Receive(Form::Persistent) => mpi.receive::<{ Form::PERSISTENT }>(),
        Kind::Send(_) | Kind::Receive(_) => (hook.stand_in.enter)(mpi.thread, mpi.call),
        Kind::Exchange { source, form } => mpi.exchange(source.into(), form),
        Kind::Probe { polls, matches } => mpi.probe(polls, matches),
        Kind::ReceiveMatched(form) => mpi.receive_matched(form),
        Kind::OneSided { data, target, window, form } => mpi.one_sided(data, target, window, form),
        Kind::Start { is_many } => mpi.start(is_many),
        Kind::FreeRequest => mpi.free_request(),
        Kind::Complete { which, polls } => mpi.complete::<false>(which, polls),
        Kind::Peek => mpi.peek(),
        Kind::Collective { share, communicator, form } => mpi.collective(share, communicator.into(), form),
        Kind::Create { how, parent, made } => mpi.create(how, parent.into(), made.into()),
        Kind::Synchronise { target, window } => mpi.synchronise(target, window),
        Kind::Free => mpi.free(),
        Kind::File(action) => mpi.file(action),
    }
}

impl Mpi<'_> {
    /// Makes the real call, and then has `after` called with the notes.
    #[inline(always)]
    fn then<N: Copy, F: Fn(&mut Mpi, N) + Copy>(self, notes: N, after: F) -> Then {
        self.state().go_into(self.call);
        self.call.note((notes, after, self.hook, self.world));
        Then::Return(|thread, call| {
            call.restore_stack_arguments();
            // SAFETY: they were noted just above.
            let (notes, after, hook, world) = unsafe { call.noted::<(N, F, _, _)>() };
            after(&mut Mpi { thread, call, hook, world }, notes);
            thread.runtimes.mpi.outermost.take();
        })
    }

    #[inline(always)]
    fn state(&self) -> &'static ThreadState {
        &self.thread.runtimes.mpi
    }

    #[inline(always)]
    fn abi(&self) -> &'static Abi {
        &self.world.api.abi
    }

    /// The time, if the gate is open.
    #[inline(always)]
    fn now_if_recording(&self) -> Option<Ticks> {
        self.thread.spool().records(Channel::Mpi).then(|| self.thread.now())
    }

    #[inline(always)]
    fn has_succeeded(&self) -> bool {
        self.call.result as i32 == SUCCESS
    }

    #[inline(always)]
    fn int(&self, index: usize) -> i32 {
        self.call.argument(index) as i32
    }

    #[inline(always)]
    fn count(&self, index: usize) -> i64 {
        if self.hook.is_large { self.call.argument(index) as i64 } else { self.int(index).into() }
    }

    #[inline(always)]
    fn handle(&self, index: usize) -> Handle {
        self.abi().handle(self.call.argument(index))
    }

    /// The size of a count and of the datatype that follows it.
    #[inline(always)]
    fn bytes(&self, count: usize) -> Option<i64> {
        let (count, datatype) = (self.count(count), self.handle(count + 1));
        let (last, size) = self.state().last_datatype.get();
        if datatype == last && last != 0 && count >= 0 {
            return size.checked_mul(count);
        }
        let bytes = self.world.bytes(count, datatype)?;
        if count > 0 && self.abi().is_built_in(datatype) {
            self.state().last_datatype.set((datatype, bytes / count));
        }
        Some(bytes)
    }

    /// What an argument points at. MPI answers a null pointer with an error.
    #[inline(always)]
    fn handle_behind(&self, index: usize) -> Option<Handle> {
        let place = self.call.argument(index);
        // SAFETY: the function takes a pointer to a handle there.
        (place != 0).then(|| unsafe { self.abi().handle_at(place, 0) })
    }

    /// A flag, a count or an index that a call has stored, if it has succeeded.
    #[inline(always)]
    fn answer(&self, index: usize) -> Option<i32> {
        let place = self.call.argument(index);
        // SAFETY: the function has stored an `int` there.
        (self.has_succeeded() && place != 0).then(|| unsafe { element(place, 0) })
    }

    #[inline(always)]
    fn ask_for_status(&mut self, index: usize) {
        if self.call.argument(index) == self.abi().status_ignore {
            self.call.set_argument(index, self.state().status.as_ptr() as usize);
        }
    }

    /// Follows [`Self::ask_for_status`].
    #[inline(always)]
    fn status(&self, index: usize) -> Option<Status> {
        let place = match self.call.argument(index) {
            place if place == self.abi().status_ignore => self.state().status.as_ptr() as usize,
            place => place,
        };
        // SAFETY: the function has filled a status there.
        (self.has_succeeded() && place != 0).then(|| unsafe { self.abi().status_at(place, 0) })
    }
}

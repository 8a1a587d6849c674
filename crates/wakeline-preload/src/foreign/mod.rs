//! Hooks on the functions of libraries other than glibc.
//!
//! Exporting their names would make an absent library look present, and would miss one that is
//! loaded privately. So [`imports`] rewrites the callers' slots once a library of [`LIBRARIES`] is
//! really there. A slot gets the stub of a [`Binding`], which remembers the function that it had:
//! one process may hold several copies of a library. [`lookups`] gives the same stubs to `dlsym`.

mod binding;
pub mod imports;
pub mod lookups;
mod tool;

pub use binding::{BINDINGS, Binding};

use crate::annotations::{dftracer, omnitrace, papi};
use crate::arch::{REGISTER_ARGUMENTS, STACK_ARGUMENTS, stack_arguments};
use crate::elf::Object;
use crate::gpu::{cupti, hip, nccl, rocprofiler, roctx};
use crate::runtimes::openmp::{gomp, ompt};
use crate::thread::{self, Thread};
use core::mem::MaybeUninit;
use wakeline_spool::Channel;

/// Every library that is hooked.
static LIBRARIES: &[&Library] = &[
    &gomp::LIBRARY,
    &ompt::LIBRARY,
    &crate::mpi::LIBRARY,
    // Of GPUs.
    &nccl::LIBRARY,
    &cupti::LIBRARY,
    &hip::LIBRARY,
    &rocprofiler::LIBRARY,
    &roctx::LIBRARY,
    &roctx::ROCTRACER,
    // Of other tools' annotations.
    &omnitrace::LIBRARY,
    &omnitrace::RENAMED,
    &dftracer::LIBRARY,
    &papi::LIBRARY,
];

pub struct Library {
    /// With this disabled, the library is left alone.
    pub channel: Option<Channel>,
    /// A function that it defines. Until some object does, no imports are read.
    pub probe: &'static str,
    /// Decides on the calls that `caller` makes into `provider`, and gives their bindings' context.
    pub accept: fn(caller: &Object, provider: &Object) -> Option<Context>,
    /// Whether what `dlsym` finds is hooked too, with an empty context.
    pub hooks_lookups: bool,
    pub hooks: &'static [(&'static [&'static str], StandIn)],
    /// Takes the place of `hooks` where a function has many spellings.
    pub find_hook: Option<FindHook>,
}

pub type FindHook = fn(name: &[u8]) -> Option<&'static StandIn>;

impl Library {
    fn is_wanted(&self, thread: &Thread) -> bool {
        self.channel.is_none_or(|channel| thread.spool().is_enabled(channel))
    }

    fn stand_in(&self, name: &[u8]) -> Option<&'static StandIn> {
        self.find_hook.map_or_else(|| stand_in_among(self.hooks, name), |find| find(name))
    }
}

pub fn stand_in_among(hooks: &'static [(&[&str], StandIn)], name: &[u8]) -> Option<&'static StandIn> {
    let is_named = |names: &[&str]| names.iter().any(|known| known.as_bytes() == name);
    hooks.iter().find(|(names, _)| is_named(names)).map(|(_, stand_in)| stand_in)
}

/// An `accept` that leaves out a library's calls to itself.
pub fn from_outside(caller: &Object, provider: &Object) -> Option<Context> {
    (caller.handle() != provider.handle()).then(Context::default)
}

/// What a library's hooks need to know of the copy that they stand in for.
pub type Context = [usize; 3];

/// What to do around a function that takes up to 14 integers or pointers and returns at most one.
pub struct StandIn {
    pub enter: fn(&'static Thread, &mut Call) -> Then,
}

pub type Leave = fn(&'static Thread, &mut Call);

pub enum Then {
    /// The function sees its true caller and stack, so it may take more there.
    Jump,
    Return(Leave),
    /// This function takes the call, and the real one never learns of it.
    Instead(*const ()),
}

type Notes = [usize; 20];

/// One call in flight, on the stack of the stub.
#[repr(C)]
pub struct Call {
    pub on_stack: [usize; STACK_ARGUMENTS],
    further_on_stack: MaybeUninit<[usize; STACK_ARGUMENTS]>,
    /// Changing one changes what the real function gets.
    pub in_registers: [usize; REGISTER_ARGUMENTS],
    pub binding: &'static Binding,
    pub caller: usize,
    /// What the caller will get, once the function has returned.
    pub result: usize,
    leave: Option<Leave>,
    /// For the stand-in's own use until the call returns.
    notes: MaybeUninit<Notes>,
    /// Set only on the slow way.
    visit: MaybeUninit<crate::tool::Visit>,
}

impl Call {
    /// One of a function whose arguments are all integers or pointers.
    #[inline(always)]
    pub fn argument(&self, index: usize) -> usize {
        self.in_registers.get(index).copied().unwrap_or_else(|| self.on_stack[index - REGISTER_ARGUMENTS])
    }

    /// Changes what the real function gets.
    pub fn set_argument(&mut self, index: usize, value: usize) {
        match index.checked_sub(REGISTER_ARGUMENTS) {
            None => self.in_registers[index] = value,
            Some(index) => self.on_stack[index] = value,
        }
    }

    /// The real function is free to overwrite its copy of them.
    #[inline(always)]
    pub fn restore_stack_arguments(&mut self) {
        // SAFETY: the stub has read the same words.
        self.on_stack = unsafe { *(stack_arguments(self) as *const [usize; STACK_ARGUMENTS]) };
    }

    /// Passes on twice the usual number of words on the stack, and gives them.
    ///
    /// # Safety
    /// The function takes that many there.
    pub unsafe fn widen(&mut self) -> [[usize; STACK_ARGUMENTS]; 2] {
        // SAFETY: the caller's promise.
        let words = unsafe { *(stack_arguments(self) as *const [[usize; STACK_ARGUMENTS]; 2]) };
        self.further_on_stack.write(words[1]);
        words
    }

    /// Gives the place of `value`, which lasts until the call returns.
    pub fn note<T>(&mut self, value: T) -> *const T {
        const { assert!(size_of::<T>() <= size_of::<Notes>() && align_of::<T>() <= align_of::<usize>()) };
        let place = self.notes.as_mut_ptr().cast::<T>();
        // SAFETY: it fits, as just checked.
        unsafe { place.write(value) };
        place
    }

    /// # Safety
    /// A `T` has been noted.
    pub unsafe fn noted<T>(&self) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.notes.as_ptr().cast::<T>().read() }
    }
}

/// Returned in two registers.
#[repr(C)]
pub struct Next {
    function: usize,
    returns: bool,
}

/// # Safety
/// Only the stub of binding `number` calls it, with the arguments in `call`.
pub unsafe extern "C" fn enter(call: &mut MaybeUninit<Call>, number: usize, caller: usize) -> Next {
    let fields = call.as_mut_ptr();
    // SAFETY: a stub is handed out once its binding is made. With these, every field is set.
    let call = unsafe {
        (&raw mut (*fields).binding).write(Binding::numbered(number));
        (&raw mut (*fields).caller).write(caller);
        (&raw mut (*fields).result).write(0);
        (&raw mut (*fields).leave).write(None);
        call.assume_init_mut()
    };
    let Some(thread) = thread::by_shortcut() else { return tool::enter(call) };
    match (call.binding.stand_in.enter)(thread, call) {
        Then::Jump => {}
        Then::Return(leave) => call.leave = Some(leave),
        Then::Instead(function) => return Next { function: function as usize, returns: false },
    }
    Next { function: call.binding.real, returns: call.leave.is_some() }
}

pub extern "C" fn leave(call: &mut Call, result: usize) -> usize {
    call.result = result;
    let Some(thread) = thread::by_shortcut() else { return tool::leave(call) };
    if let Some(leave) = call.leave {
        leave(thread, call);
    }
    call.result
}

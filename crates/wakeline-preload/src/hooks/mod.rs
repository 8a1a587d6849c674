//! The hooks. [`table`] gives each function a [`Shape`], and each shape has a module that knows
//! what to do before and after such a call.

mod files;
mod hook;
mod loader;
mod numbers;
mod processes;
mod streams;
mod system_call;
mod table;
mod threads;
mod tool;
pub mod waits;

pub use hook::Hook;
pub use streams::settle_open_streams;
pub use threads::{is_tool_code, thread_started};
pub use tool::{function_named, wrappable};

use crate::sys;
use crate::thread::{self, Thread};
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::plugin::OpenCall;

/// The place of an argument, from zero.
type Argument = u8;

#[derive(Clone, Copy)]
enum Shape {
    File(files::Target, files::Effect),
    Copy(files::KernelCopy),
    Stream(streams::Target, streams::Effect),
    Numbers(numbers::Change),
    Process(processes::Change),
    Thread(threads::Change),
    Loader(loader::Change),
    Wait(waits::Call),
    SystemCall,
}

/// One call in flight, on the stack of the trampoline, which has filled in `arguments`.
#[repr(C)]
pub struct Frame {
    /// Changing one changes what the real function gets.
    pub arguments: [usize; 7],
    /// One if the call came through `syscall`, whose first argument is its number.
    skipped: usize,
    hook: &'static Hook,
    caller: usize,
    real: usize,
    /// The image that made the call. The child of a fork within it does not complete its record.
    image: u32,
    /// What a shape's `enter` leaves for its `leave`.
    notes: Notes,
    /// Set only on the slow way.
    visit: MaybeUninit<crate::tool::Visit>,
}

union Notes {
    nothing: (),
    file: files::Notes,
    copy: [files::Notes; 2],
    stream: streams::Notes,
    process: processes::Notes,
    thread: threads::Notes,
    wait: waits::Notes,
}

impl Frame {
    #[inline(always)]
    fn argument(&self, index: Argument) -> usize {
        self.arguments.get(self.skipped + usize::from(index)).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn int(&self, index: Argument) -> i32 {
        self.argument(index) as i32
    }

    fn set_argument(&mut self, index: Argument, value: usize) {
        if let Some(argument) = self.arguments.get_mut(self.skipped + usize::from(index)) {
            *argument = value;
        }
    }

    /// `open` as this image may complete it.
    #[inline(always)]
    fn own(&self, thread: &Thread, open: OpenCall) -> OpenCall {
        OpenCall { place: if thread.owner.get().image == self.image { open.place } else { 0 }, ..open }
    }
}

/// Whether a hook wants to see the call return.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum Then {
    Jump = 0,
    Return = 1,
}

/// Returned in two registers.
#[repr(C)]
pub struct Next {
    function: usize,
    then: Then,
}

/// # Safety
/// Only the trampoline calls it, with the arguments in `frame`.
pub unsafe extern "C" fn enter(frame: &mut MaybeUninit<Frame>, hook: &'static Hook, caller: usize) -> Next {
    let Some(thread) = thread::by_shortcut() else { return tool::enter(frame, hook, caller) };
    let frame = start_frame(frame, hook, caller, hook.real(), thread.owner.get().image);
    if matches!(hook.shape, Shape::SystemCall) {
        system_call::identify(thread, frame);
    }
    let then = enter_shape(thread, frame);
    Next { function: frame.real, then }
}

/// As [`enter`], for the calls that a job makes by the million. The kernel leaves caches cold, and
/// this way touches no table of jumps.
///
/// # Safety
/// The same, for a transfer on the first argument, whose offset is the fourth if `IS_POSITIONED`.
pub unsafe extern "C" fn enter_transfer<const IS_POSITIONED: bool>(
    frame: &mut MaybeUninit<Frame>,
    hook: &'static Hook,
    caller: usize,
) -> Next {
    let Some(thread) = thread::by_shortcut() else { return tool::enter(frame, hook, caller) };
    let frame = start_frame(frame, hook, caller, hook.real(), thread.owner.get().image);
    let offset = if IS_POSITIONED { files::Offset::Given(3) } else { files::Offset::Current };
    let then = files::enter(thread, frame, files::Target::Fd(0), files::Effect::Transfer(offset));
    Next { function: frame.real, then }
}

/// # Safety
/// As for [`leave`], after [`enter_transfer`].
pub unsafe extern "C" fn leave_transfer(frame: &mut Frame, result: isize) -> isize {
    // SAFETY: the caller's promise.
    unsafe {
        let Some(thread) = thread::by_shortcut() else { return tool::leave(frame, result) };
        files::finish_transfer(thread, frame, &frame.notes.file, thread.now(), result);
    }
    result
}

#[inline(always)]
fn enter_shape(thread: &'static Thread, frame: &mut Frame) -> Then {
    match frame.hook.shape {
        Shape::File(target, effect) => files::enter(thread, frame, target, effect),
        Shape::Copy(copy) => files::enter_copy(thread, frame, copy),
        Shape::Stream(target, effect) => streams::enter(thread, frame, target, effect),
        Shape::Numbers(change) => numbers::enter(thread, frame, change),
        Shape::Process(change) => processes::enter(thread, frame, change),
        Shape::Thread(change) => threads::enter(frame, change),
        Shape::Loader(change) => loader::enter(thread, frame, change),
        Shape::Wait(call) => waits::enter(thread, frame, call),
        Shape::SystemCall => Then::Jump,
    }
}

#[inline(always)]
fn start_frame<'a>(
    frame: &'a mut MaybeUninit<Frame>,
    hook: &'static Hook,
    caller: usize,
    real: usize,
    image: u32,
) -> &'a mut Frame {
    let fields = frame.as_mut_ptr();
    // SAFETY: with these and the trampoline's arguments, every field is set.
    unsafe {
        (&raw mut (*fields).skipped).write(0);
        (&raw mut (*fields).hook).write(hook);
        (&raw mut (*fields).caller).write(caller);
        (&raw mut (*fields).real).write(real);
        (&raw mut (*fields).image).write(image);
        (&raw mut (*fields).notes.nothing).write(());
        frame.assume_init_mut()
    }
}

/// Hands `result` on.
///
/// # Safety
/// Only the trampoline calls it, after `enter` has asked for it.
pub unsafe extern "C" fn leave(frame: &mut Frame, result: isize) -> isize {
    if matches!(frame.hook.shape, Shape::Process(processes::Change::Fork)) && result as i32 == 0 {
        // For kernels that do not clear it themselves. A later number is the child's own already, from a
        // call in a handler of `pthread_atfork`.
        if crate::image::number().load(Relaxed) <= frame.image {
            crate::image::number().store(0, Relaxed);
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        let Some(thread) = thread::by_shortcut() else { return tool::leave(frame, result) };
        leave_shape(thread, frame, result);
    }
    result
}

/// # Safety
/// As for [`leave`].
#[inline(always)]
unsafe fn leave_shape(thread: &Thread, frame: &Frame, result: isize) {
    // SAFETY: each shape's `enter` has left its own kind of notes.
    unsafe {
        if let Shape::File(_, files::Effect::Transfer(_)) = frame.hook.shape {
            files::finish_transfer(thread, frame, &frame.notes.file, thread.now(), result);
        } else {
            leave_other(thread, frame, result);
        }
    }
}

/// # Safety
/// As for [`leave`].
#[inline(never)]
unsafe fn leave_other(thread: &Thread, frame: &Frame, result: isize) {
    // SAFETY: each shape's `enter` has left its own kind of notes.
    unsafe {
        match frame.hook.shape {
            Shape::File(_, effect) => files::leave(thread, frame, frame.notes.file, effect, result),
            Shape::Copy(_) => files::leave_copy(thread, frame, &frame.notes.copy, result),
            Shape::Stream(_, effect) => streams::leave(thread, frame, frame.notes.stream, effect, result),
            Shape::Numbers(change) => numbers::leave(thread, frame, change, result as i32),
            Shape::Process(change) => processes::leave(thread, frame, frame.notes.process, change, result),
            Shape::Thread(change) => threads::leave(thread, frame, frame.notes.thread, change, result as i32),
            Shape::Loader(_) => loader::leave(),
            Shape::Wait(call) => waits::leave(thread, frame, frame.notes.wait, call, result),
            Shape::SystemCall => {}
        }
    }
}

/// `errno` if the call `failed`, and otherwise zero.
#[inline(always)]
fn error_if(failed: bool) -> u16 {
    if failed { *sys::errno() as u16 } else { 0 }
}

//! Functions built with `-finstrument-functions`.
//!
//! Not each entry has its exit: `longjmp` skips them, and so do exceptions under clang. So each open
//! function's stack pointer is kept, and it ends once the stack is seen to have shrunk past it.

use crate::arch::{self, Caller};
use crate::elf::NextFunction;
use crate::nest::end_region;
use crate::thread::{self, Thread};
use crate::{record, sys};
use core::cell::Cell;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;
use wakeline_spool::plugin::{Function, Loss};
use wakeline_spool::{Channel, Family, Op, Source};

pub const MAX_DEPTH: usize = 1 << 16;
/// How far into a function's frame we look for its return address.
const MAX_FRAME_BYTES: usize = 2048;
const WORD: usize = size_of::<usize>();

static UNNAMED: Function = Function { name: "", family: Family::Os, op: Op::Other };

pub type Frame = Cell<Open>;

/// Functions that were inlined share the frame, and so the `return_address`, of their host.
#[derive(Clone, Copy)]
pub struct Open {
    function: usize,
    return_address: usize,
    /// The function's own call of our hook.
    hook_call: Caller,
    is_recorded: bool,
}

/// Each exported name goes on to the definition that it hides: glibc's, or a library's own.
macro_rules! watch {
    ($($watcher:ident => $($name:ident)|+;)*) => {$($(
        const _: () = {
            unsafe extern "C" fn watch(first: usize, second: usize, caller: Caller) -> usize {
                static NEXT: NextFunction = NextFunction::new(stringify!($name));
                $watcher(first, second, caller);
                NEXT.address()
            }
            export_watched!($name, watch);
        };
    )+)*};
}

watch! {
    entered => __cyg_profile_func_enter;
    exited => __cyg_profile_func_exit;
    jumps => longjmp | _longjmp | siglongjmp | __longjmp_chk;
}

#[inline(always)]
fn entered(function: usize, return_address: usize, hook_call: Caller) {
    let Some(thread) = thread::current() else { return };
    let stack = &thread.runtimes.functions;
    let is_recording = thread.spool().records(Channel::Regions);
    let mut open = Open { function, return_address, hook_call, is_recorded: is_recording };
    let free = stack.entries(thread).and_then(|frames| {
        let live = count_live(frames.get(..stack.depth.get())?, &open);
        // A signal stack may lie above the functions that its handler has interrupted.
        if live < stack.depth.get() && !sys::is_on_signal_stack() {
            unwind(thread, frames, live);
        }
        frames.get(stack.depth.get())
    });
    let Some(frame) = free else {
        if is_recording {
            thread.spool().count_loss(Loss::Event);
        }
        return;
    };
    let depth = stack.depth.get();
    // Twice, since a signal handler may take the frame until the depth says that it is ours.
    for _ in 0..2 {
        frame.set(open);
        compiler_fence(SeqCst);
        stack.depth.set(depth + 1);
        compiler_fence(SeqCst);
    }
    if is_recording && !record::begin_code(thread, Source::Function, &UNNAMED, function + 1, depth as u16) {
        open.is_recorded = false;
        frame.set(open);
    }
}

/// How many of `frames` can still be running when `new` is entered.
#[inline(always)]
fn count_live(frames: &[Frame], new: &Open) -> usize {
    let bottom = new.hook_call.stack_pointer;
    // SAFETY: the return address is on the stack, and the search ends there.
    let word = |place: usize| unsafe { (place as *const u64).read_volatile() };
    let is_top = |place: &usize| arch::unwind::without_signature(word(*place)) == new.return_address as u64;
    let top =
        (bottom..bottom + MAX_FRAME_BYTES).step_by(WORD).find(is_top).unwrap_or(bottom + MAX_FRAME_BYTES);
    let mut live = frames.len();
    for (depth, open) in frames.iter().map(Cell::get).enumerate().rev() {
        if open.hook_call.stack_pointer > top {
            break;
        }
        let is_host = open.return_address == new.return_address
            && open.hook_call.stack_pointer >= bottom
            && open.hook_call.return_address != new.hook_call.return_address;
        if !is_host {
            live = depth;
        }
    }
    live
}

#[inline(always)]
fn exited(function: usize, return_address: usize, hook_call: Caller) {
    let Some((thread, frames)) = open_frames() else { return };
    let here = hook_call.stack_pointer;
    // As its last act a function may jump to the hook, with its frame gone already.
    let is_frame_gone = hook_call.return_address == return_address;
    let is_too_deep = |last: &Frame| here < last.get().hook_call.stack_pointer + usize::from(is_frame_gone);
    if frames.get(MAX_DEPTH - 1).is_some_and(is_too_deep) {
        return;
    }
    // Deeper calls of the same function may have been left without an exit.
    let mut found = None;
    for (depth, open) in frames.iter().map(Cell::get).enumerate().rev() {
        let is_below = open.hook_call.stack_pointer < here;
        if !is_below && found.is_some() && is_frame_gone {
            break;
        }
        if open.function == function && open.return_address == return_address {
            found = Some(depth);
            if !is_below {
                break;
            }
        }
    }
    if let Some(depth) = found {
        unwind(thread, frames, depth);
    }
}

fn jumps(buffer: usize, _: usize, _: Caller) {
    let Some((thread, frames)) = open_frames() else { return };
    // SAFETY: `longjmp` is about to trust it with more.
    let target = unsafe { arch::stack_pointer_in(buffer) };
    // The nearest, since a signal stack may lie anywhere. `setjmp` is never in an inlined function.
    let heights = frames.iter().map(|frame| frame.get().hook_call.stack_pointer.checked_sub(target));
    let nearest = heights.enumerate().filter_map(|(depth, height)| Some((height?, depth))).min();
    unwind(thread, frames, nearest.map_or(0, |(_, depth)| depth + 1));
}

#[inline(always)]
fn open_frames() -> Option<(&'static Thread, &'static [Frame])> {
    let thread = thread::current()?;
    let stack = &thread.runtimes.functions;
    (stack.depth.get() > 0).then_some(())?;
    Some((thread, stack.entries(thread)?.get(..stack.depth.get())?))
}

/// Ends all but the first `kept` functions.
#[inline(always)]
fn unwind(thread: &Thread, frames: &[Frame], kept: usize) {
    let stack = &thread.runtimes.functions;
    for depth in (kept..stack.depth.get()).rev() {
        if frames.get(depth).is_some_and(|frame| frame.get().is_recorded) {
            end_region(thread, Source::Function, depth as u16);
        }
        compiler_fence(SeqCst);
        stack.depth.set(depth);
    }
}

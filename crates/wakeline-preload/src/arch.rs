//! The ways into the hooks, from each processor's code in `wakeline_arch`.
//!
//! An exported name is a stub that puts its [`Hook`] and its return address in two spare registers,
//! and goes to a trampoline. That saves the arguments in a [`Frame`] and asks
//! `enter` what to call. If the result is of no interest it jumps there, so that the function sees
//! its true caller, as `dlopen` and `vfork` must. Otherwise it calls it and then `leave`.

use crate::foreign::{self, BINDINGS, Call};
use crate::hooks::{self, Frame, Hook};
use crate::thread::Thread;
use core::arch::global_asm;
use core::mem::offset_of;

pub use wakeline_arch::*;

/// The words of a caller's stack that a binding's stub passes on.
pub const STACK_ARGUMENTS: usize = 8;

/// One spare word, and then the frame. Keeps the stack aligned to 16.
const TRAMPOLINE_STACK: usize = (8 + size_of::<Frame>()).next_multiple_of(16);
const BINDING_STACK: usize = binding_stack(size_of::<Call>());

const _: () = assert!(offset_of!(Frame, arguments) == 0);
const _: () = assert!(offset_of!(Call, on_stack) == 0 && offset_of!(Call, in_registers) == 128);
const _: () = assert!(
    wakeline_spool::CONTROL_BYTES.is_multiple_of(LARGEST_PAGE)
        && wakeline_spool::CHUNK_BYTES.is_multiple_of(LARGEST_PAGE),
    "each chunk is mapped by itself"
);

#[unsafe(naked)]
pub unsafe extern "C" fn trampoline() {
    trampoline_code!(stack = const TRAMPOLINE_STACK, enter = sym hooks::enter, leave = sym hooks::leave)
}

/// For `read`, `write` and their kin.
#[unsafe(naked)]
pub unsafe extern "C" fn transfer_trampoline() {
    trampoline_code!(stack = const TRAMPOLINE_STACK, enter = sym hooks::enter_transfer::<false>, leave = sym hooks::leave_transfer)
}

/// For `pread`, `pwrite` and their kin.
#[unsafe(naked)]
pub unsafe extern "C" fn positioned_trampoline() {
    trampoline_code!(stack = const TRAMPOLINE_STACK, enter = sym hooks::enter_transfer::<true>, leave = sym hooks::leave_transfer)
}

/// For locks and the like, which take up to three arguments and mostly need no record. Asks `quick`
/// for the result, or else where to go on with the call: to the real function, or to [`trampoline`].
#[unsafe(naked)]
pub unsafe extern "C" fn quick_trampoline() {
    quick_trampoline_code!(quick = sym hooks::waits::quick)
}

/// Calls a `printf` or `scanf` through its `va_list` twin. The number of its fixed arguments
/// is also the place of the list among the twin's.
#[unsafe(naked)]
pub unsafe extern "C" fn variadic_trampoline() {
    variadic_trampoline_code!(
        fixed_arguments = const offset_of!(Hook, fixed_arguments),
        trampoline = sym trampoline,
    )
}

/// Calls an `execl` through its `execv` twin.
#[unsafe(naked)]
pub unsafe extern "C" fn list_trampoline() {
    list_trampoline_code!(trampoline = sym trampoline)
}

/// Has the hook choose its route, and takes it with every register that can hold an argument.
#[unsafe(naked)]
pub unsafe extern "C" fn first_call() {
    first_call_code!(resolve = sym Hook::resolve)
}

/// Stands in for a new thread's routine, and is gone from the stack before that runs.
#[unsafe(naked)]
pub unsafe extern "C" fn thread_entry() {
    thread_entry_code!(started = sym hooks::thread_started)
}

export_transfer_finisher!();

/// Where the caller of the stub that holds `call` has put its arguments on the stack.
pub fn stack_arguments(call: &Call) -> usize {
    call as *const Call as usize + BINDING_STACK + PUSHED_BY_CALL
}

/// A function that makes its call as the binding of this number says.
pub fn binding_stub(number: usize) -> usize {
    stubs as *const () as usize + number * BINDING_STUB_BYTES
}

#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    binding_stubs_code!(
        count = const BINDINGS,
        stack = const BINDING_STACK,
        enter = sym foreign::enter,
        leave = sym foreign::leave,
    )
}

/// Where a watched function was called from.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    pub return_address: usize,
    /// As it was before the call.
    pub stack_pointer: usize,
}

/// Gets a call's first two arguments, and gives the function that is to take the call.
pub type Watcher = unsafe extern "C" fn(usize, usize, Caller) -> usize;

/// Exports `$name`, a function of at most two arguments, behind a [`Watcher`].
macro_rules! export_watched {
    ($name:ident, $watcher:path) => {
        const _: $crate::arch::Watcher = $watcher;

        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            watched_code!(watcher = sym $watcher)
        }
    };
}

// `thread_local!` may call malloc after a dlopen. The initial-exec model never does.
global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".p2align 4",
    ".globl wakeline_thread",
    ".hidden wakeline_thread",
    "wakeline_thread: .zero {bytes}",
    ".popsection",
    bytes = const size_of::<Thread>(),
);

/// This thread's state, which starts as zeros.
#[inline(always)]
pub fn thread_storage() -> *mut Thread {
    // SAFETY: reads the thread pointer and this library's offset from it.
    unsafe { thread_storage_address!() }
}

/// Where another thread's state lies. A `pthread_t` lies at a fixed offset from its thread pointer.
pub fn thread_storage_of(handle: usize) -> *const Thread {
    // SAFETY: has no preconditions.
    let own = unsafe { libc::pthread_self() } as usize;
    thread_storage().wrapping_byte_add(handle.wrapping_sub(own))
}

//! x86-64: the trampoline behind every hook, system calls, the clock and thread-local storage.
//!
//! An exported name is a stub that loads its [`Hook`] into r11 and its return
//! address into r10, and goes to a trampoline. That saves the arguments in a [`Frame`] and asks
//! `enter` what to call. If the result is of no interest it jumps there, so that the function sees
//! its true caller, as `dlopen` and `vfork` must. Otherwise it calls it and then `leave`.

use crate::hooks::{self, Frame, Hook};
use crate::thread::Thread;
use core::arch::{asm, global_asm, naked_asm};
use core::mem::offset_of;

pub const PAGE: usize = 4096;

/// Less than the kernel ever pushes to run a signal handler.
pub const SIGNAL_FRAME_BYTES: usize = 1024;

/// R_X86_64_64, GLOB_DAT and JUMP_SLOT: the relocations that hold an imported function's address.
pub const IMPORT_RELOCATIONS: [u32; 3] = [1, 6, 7];

/// The seventh argument of the real call, and then the frame. Keeps the stack aligned to 16.
const TRAMPOLINE_STACK: usize = (8 + size_of::<Frame>()).next_multiple_of(16);

const _: () = assert!(offset_of!(Frame, arguments) == 0);

/// Saves rbp, and is itself found from rsp. The kernel tells only rsp and rip of a blocked thread, and
/// that is then enough to unwind callers whose frames are found from rbp.
#[unsafe(naked)]
pub unsafe extern "C" fn trampoline() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        "sub rsp, {stack}",
        ".cfi_adjust_cfa_offset {stack}",
        "mov [rsp + 8], rdi",
        "mov [rsp + 16], rsi",
        "mov [rsp + 24], rdx",
        "mov [rsp + 32], rcx",
        "mov [rsp + 40], r8",
        "mov [rsp + 48], r9",
        "mov rax, [rsp + {stack} + 16]",
        "mov [rsp + 56], rax",
        "mov [rsp], rax",
        "lea rdi, [rsp + 8]",
        "mov rsi, r11",
        "mov rdx, r10",
        "call {enter}",
        "mov r11, rax",
        "test dl, dl",
        "mov rdi, [rsp + 8]",
        "mov rsi, [rsp + 16]",
        "mov rdx, [rsp + 24]",
        "mov rcx, [rsp + 32]",
        "mov r8, [rsp + 40]",
        "mov r9, [rsp + 48]",
        // A variadic function reads al as the number of floating-point arguments.
        "mov eax, 0",
        "jz 2f",
        "call r11",
        "lea rdi, [rsp + 8]",
        "mov rsi, rax",
        "call {leave}",
        ".cfi_remember_state",
        "leave",
        ".cfi_def_cfa_offset 8",
        ".cfi_restore rbp",
        "ret",
        ".cfi_restore_state",
        "2:",
        "leave",
        ".cfi_def_cfa_offset 8",
        ".cfi_restore rbp",
        "jmp r11",
        ".cfi_endproc",
        stack = const TRAMPOLINE_STACK,
        enter = sym hooks::enter,
        leave = sym hooks::leave,
    )
}

/// For locks and the like, which take up to three arguments and mostly need no record. Asks `quick`
/// for the result, or else where to go on with the call: to the real function, or to [`trampoline`].
#[unsafe(naked)]
pub unsafe extern "C" fn quick_trampoline() {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rdi, rsi, rdx, r10, r11",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov rcx, r11",
        "mov r8, r10",
        "call {quick}",
        "test dl, dl",
        "jz 2f",
        "add rsp, 40",
        ".cfi_adjust_cfa_offset -40",
        "ret",
        ".cfi_adjust_cfa_offset 40",
        "2:",
        ".irp register, r11, r10, rdx, rsi, rdi",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp rax",
        ".cfi_endproc",
        quick = sym hooks::waits::quick,
    )
}

/// Calls a `printf` or `scanf` through its `va_list` twin. The number of its fixed arguments
/// is also the place of the list among the twin's.
#[unsafe(naked)]
pub unsafe extern "C" fn variadic_trampoline() {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 200",
        ".cfi_adjust_cfa_offset 200",
        "mov [rsp + 8], rsi",
        "mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx",
        "mov [rsp + 32], r8",
        "mov [rsp + 40], r9",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups [rsp + 48 + 16 * \\n], xmm\\n",
        ".endr",
        // The va_list: offsets of the next integer and float, the stack's arguments, the registers.
        "movzx eax, byte ptr [r11 + {fixed_arguments}]",
        "lea r8d, [8 * rax]",
        "mov [rsp + 176], r8d",
        "mov dword ptr [rsp + 180], 48",
        "lea r8, [rsp + 208]",
        "mov [rsp + 184], r8",
        "mov [rsp + 192], rsp",
        "lea r8, [rsp + 176]",
        "cmp eax, 2",
        "cmovb rsi, r8",
        "cmove rdx, r8",
        "cmova rcx, r8",
        "call {trampoline}",
        "add rsp, 200",
        ".cfi_adjust_cfa_offset -200",
        "ret",
        ".cfi_endproc",
        fixed_arguments = const offset_of!(Hook, fixed_arguments),
        trampoline = sym trampoline,
    )
}

/// Calls an `execl` through its `execv` twin. With the return address out of the way, the
/// arguments in registers and those on the stack form one array.
#[unsafe(naked)]
pub unsafe extern "C" fn list_trampoline() {
    naked_asm!(
        ".cfi_startproc",
        "mov [rsp], r9",
        ".cfi_register rip, r10",
        ".irp register, r8, rcx, rdx, rsi, r10",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        ".cfi_offset rip, -48",
        "lea rsi, [rsp + 8]",
        "call {trampoline}",
        "mov r10, [rsp]",
        "add rsp, 40",
        ".cfi_adjust_cfa_offset -40",
        "mov [rsp], r10",
        ".cfi_offset rip, -8",
        "ret",
        ".cfi_endproc",
        trampoline = sym trampoline,
    )
}

/// Has the hook choose its route, and takes it with every register that can hold an argument.
#[unsafe(naked)]
pub unsafe extern "C" fn first_call() {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rax, rdi, rsi, rdx, rcx, r8, r9, r10, r11",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "sub rsp, 128",
        ".cfi_adjust_cfa_offset 128",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups [rsp + 16 * \\n], xmm\\n",
        ".endr",
        "mov rdi, r11",
        "call {resolve}",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups xmm\\n, [rsp + 16 * \\n]",
        ".endr",
        "add rsp, 128",
        ".cfi_adjust_cfa_offset -128",
        ".irp register, r11, r10, r9, r8, rcx, rdx, rsi, rdi, rax",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp [r11]",
        ".cfi_endproc",
        resolve = sym Hook::resolve,
    )
}

/// Exports `$symbol` as a stub for `$hook`.
macro_rules! export_hook {
    ($symbol:expr, $hook:path) => {
        core::arch::global_asm!(
            ".pushsection .text.hooks, \"ax\", @progbits",
            concat!(".globl ", $symbol, "\n.type ", $symbol, ", @function\n", $symbol, ":"),
            ".cfi_startproc",
            "mov r10, [rsp]",
            "lea r11, [rip + {hook}]",
            "jmp [r11]",
            ".cfi_endproc",
            concat!(".size ", $symbol, ", . - ", $symbol),
            ".popsection",
            hook = sym $hook,
        );
    };
}

/// Stands in for a new thread's routine, and is gone from the stack before that runs.
#[unsafe(naked)]
pub unsafe extern "C" fn thread_entry() {
    naked_asm!(
        ".cfi_startproc",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call {started}",
        "pop rdi",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, rdx",
        "jmp rax",
        ".cfi_endproc",
        started = sym hooks::thread_started,
    )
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
    let address;
    // SAFETY: reads the thread pointer and this library's offset from it.
    unsafe {
        asm!(
            "mov {0}, qword ptr fs:[0]",
            "add {0}, qword ptr [rip + wakeline_thread@GOTTPOFF]",
            out(reg) address,
            options(nostack, pure, readonly),
        );
    }
    address
}

/// Where another thread's state lies. A `pthread_t` is its thread's thread pointer.
pub fn thread_storage_of(handle: usize) -> *const Thread {
    // SAFETY: has no preconditions.
    let own = unsafe { libc::pthread_self() } as usize;
    thread_storage().wrapping_byte_add(handle.wrapping_sub(own))
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let address;
    // SAFETY: only copies a register.
    unsafe { asm!("mov {}, rsp", out(reg) address, options(nostack, nomem, preserves_flags)) };
    address
}

#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// # Safety
/// The kernel lets this thread read that register.
#[inline(always)]
pub unsafe fn performance_counter(index: u32) -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: the caller's promise.
    unsafe {
        asm!("rdpmc", in("ecx") index, out("eax") low, out("edx") high, options(nostack, preserves_flags))
    };
    u64::from(high) << 32 | u64::from(low)
}

/// Gives the result, or a negated error number.
///
/// # Safety
/// As for the system call.
#[inline(always)]
pub unsafe fn syscall(number: libc::c_long, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel's calling convention; the rest is the caller's promise.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") arguments[0],
            in("rsi") arguments[1],
            in("rdx") arguments[2],
            in("r10") arguments[3],
            in("r8") arguments[4],
            in("r9") arguments[5],
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack),
        );
    }
    result
}

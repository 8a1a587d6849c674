//! x86-64: the ways into [`crate::foreign`], and into functions that only watch a call go by.

use crate::foreign::{self, BINDINGS, Call};
use core::arch::naked_asm;
use core::mem::offset_of;

pub const REGISTER_ARGUMENTS: usize = 6;
pub const STACK_ARGUMENTS: usize = 8;

/// `mov r11d, number` and a `jmp`.
const STUB_BYTES: usize = 11;
const CALL_BYTES: usize = size_of::<Call>().next_multiple_of(16) + 8;

const _: () = assert!(offset_of!(Call, on_stack) == 0 && offset_of!(Call, in_registers) == 128);

/// Where the caller of the stub that holds `call` has put its arguments on the stack.
pub fn stack_arguments(call: &Call) -> usize {
    call as *const Call as usize + CALL_BYTES + 8
}

/// A function that makes its call as the binding of this number says.
pub fn binding_stub(number: usize) -> usize {
    stubs as *const () as usize + number * STUB_BYTES
}

#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    naked_asm!(
        ".cfi_startproc",
        ".set .Lbinding, 0",
        ".rept {count}",
        // As bytes, so that the assembler cannot make some shorter than others.
        ".byte 0x41, 0xbb",
        ".long .Lbinding",
        ".byte 0xe9",
        ".long 2f - . - 4",
        ".set .Lbinding, .Lbinding + 1",
        ".endr",
        "2:",
        "sub rsp, {stack}",
        ".cfi_adjust_cfa_offset {stack}",
        ".irp offset, 0, 16, 32, 48",
        "movups xmm8, [rsp + {stack} + 8 + \\offset]",
        "movups [rsp + \\offset], xmm8",
        ".endr",
        "mov [rsp + 128], rdi",
        "mov [rsp + 136], rsi",
        "mov [rsp + 144], rdx",
        "mov [rsp + 152], rcx",
        "mov [rsp + 160], r8",
        "mov [rsp + 168], r9",
        "mov rdi, rsp",
        "mov esi, r11d",
        "mov rdx, [rsp + {stack}]",
        "call {enter}",
        "mov r11, rax",
        "test dl, dl",
        "mov rdi, [rsp + 128]",
        "mov rsi, [rsp + 136]",
        "mov rdx, [rsp + 144]",
        "mov rcx, [rsp + 152]",
        "mov r8, [rsp + 160]",
        "mov r9, [rsp + 168]",
        "jz 3f",
        "call r11",
        "mov rdi, rsp",
        "mov rsi, rax",
        "call {leave}",
        "add rsp, {stack}",
        ".cfi_adjust_cfa_offset -{stack}",
        "ret",
        ".cfi_adjust_cfa_offset {stack}",
        "3:",
        "add rsp, {stack}",
        ".cfi_adjust_cfa_offset -{stack}",
        "jmp r11",
        ".cfi_endproc",
        count = const BINDINGS,
        stack = const CALL_BYTES,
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
            core::arch::naked_asm!(
                ".cfi_startproc",
                "mov rdx, [rsp]",
                "lea rcx, [rsp + 8]",
                ".irp register, rdi, rsi, rax",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                "call {watcher}",
                ".irp register, rdx, rsi, rdi",
                "pop \\register",
                ".cfi_adjust_cfa_offset -8",
                ".endr",
                "jmp rax",
                ".cfi_endproc",
                watcher = sym $watcher,
            )
        }
    };
}

/// The stack pointer that a `longjmp` to `buffer` restores. glibc hides it with a key of the thread's.
///
/// # Safety
/// `buffer` was filled by `setjmp`.
pub unsafe fn stack_pointer_in(buffer: usize) -> usize {
    let key: usize;
    // SAFETY: reads glibc's thread block, and the caller's buffer.
    unsafe {
        core::arch::asm!("mov {}, qword ptr fs:[0x30]", out(reg) key, options(nostack, pure, readonly));
        (*(buffer as *const usize).add(6)).rotate_right(17) ^ key
    }
}

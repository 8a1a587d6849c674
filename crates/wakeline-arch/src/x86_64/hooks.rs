//! A stub passes its hook in r11, and its return address in r10.

/// Exports `$symbol` as a stub for `$hook`.
#[macro_export]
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

/// Saves rbp, and is itself found from rsp. The kernel tells only rsp and rip of a blocked thread, and
/// that is then enough to unwind callers whose frames are found from rbp. Below the frame lies the
/// seventh argument of the real call.
#[macro_export]
macro_rules! trampoline_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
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
            $($operands)*
        )
    };
}

#[macro_export]
macro_rules! quick_trampoline_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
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
            $($operands)*
        )
    };
}

#[macro_export]
macro_rules! variadic_trampoline_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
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
            $($operands)*
        )
    };
}

/// With the return address out of the way, the arguments in registers and those on the stack form one array.
#[macro_export]
macro_rules! list_trampoline_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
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
            $($operands)*
        )
    };
}

#[macro_export]
macro_rules! first_call_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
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
            $($operands)*
        )
    };
}

#[macro_export]
macro_rules! thread_entry_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "push rax",
            ".cfi_adjust_cfa_offset 8",
            "call {started}",
            "pop rdi",
            ".cfi_adjust_cfa_offset -8",
            "mov rdi, rdx",
            "jmp rax",
            ".cfi_endproc",
            $($operands)*
        )
    };
}

#[macro_export]
macro_rules! watched_code {
    ($($operands:tt)*) => {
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
            $($operands)*
        )
    };
}

//! Rows of stubs, each of which passes its number in r11.

/// `mov r11d, number` and a `jmp`.
pub const BINDING_STUB_BYTES: usize = 11;
pub const TABLE_STUB_BYTES: usize = 16;

/// What a call puts on the stack, below its arguments.
pub const PUSHED_BY_CALL: usize = 8;

/// The stack that a binding's stub takes, to hold a call of this size and stay aligned.
pub const fn binding_stack(call_bytes: usize) -> usize {
    call_bytes.next_multiple_of(16) + 8
}

#[macro_export]
macro_rules! binding_stubs_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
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
            $($operands)*
        )
    };
}

/// Below its frame record it saves the arguments in registers, and gives their place to `on_call`.
#[macro_export]
macro_rules! table_stubs_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".set .Lslot, 0",
            ".rept {slots}",
            "endbr64",
            "mov $.Lslot, %r11d",
            "{{disp32}} jmp 3f",
            "int3",
            ".set .Lslot, .Lslot + 1",
            ".endr",
            "3: push %rbp",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset %rbp, -16",
            "mov %rsp, %rbp",
            ".cfi_def_cfa_register %rbp",
            "push %r9; push %r8; push %rcx; push %rdx; push %rsi; push %rdi",
            "mov %r11, %rdi",
            "mov %rsp, %rsi",
            "call {on_call}",
            "leave",
            ".cfi_def_cfa %rsp, 8",
            "ret",
            ".cfi_endproc",
            $($operands)*,
            options(att_syntax),
        )
    };
}

//! Rows of stubs, each of which passes its number in x11.

/// `mov x11, number` and a `b`.
pub const BINDING_STUB_BYTES: usize = 8;
pub const TABLE_STUB_BYTES: usize = 8;

/// What a call puts on the stack, below its arguments.
pub const PUSHED_BY_CALL: usize = 0;

/// The stack that a binding's stub takes: a call of this size, and above it a frame record and x8.
pub const fn binding_stack(call_bytes: usize) -> usize {
    call_bytes.next_multiple_of(16) + 32
}

#[macro_export]
macro_rules! binding_stubs_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".set .Lbinding, 0",
            ".rept {count}",
            "mov x11, #.Lbinding; b 2f",
            ".set .Lbinding, .Lbinding + 1",
            ".endr",
            // The caller has only just loaded our address, and the binding must not be read ahead of that.
            "2: dmb ishld",
            $crate::open_frame!("32"),
            "str x8, [x29, #16]",
            "sub sp, sp, #({stack} - 32); .cfi_def_cfa_offset {stack}",
            "ldp q16, q17, [x29, #32]; stp q16, q17, [sp]",
            "ldp q16, q17, [x29, #64]; stp q16, q17, [sp, #32]",
            $crate::integer_arguments!("stp", "128"),
            "mov x0, sp",
            "mov x1, x11",
            "mov x2, x30",
            "bl {enter}",
            "mov x16, x0",
            "tst w1, #0xff",
            $crate::integer_arguments!("ldp", "128"),
            "ldr x8, [x29, #16]",
            "b.eq 3f",
            "blr x16",
            "mov x1, x0",
            "mov x0, sp",
            "bl {leave}",
            ".cfi_remember_state",
            "mov sp, x29; .cfi_def_cfa_offset 32",
            $crate::close_frame!("32"),
            "ret",
            ".cfi_restore_state",
            "3: mov sp, x29; .cfi_def_cfa_offset 32",
            $crate::close_frame!("32"),
            "br x16",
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
            "mov x11, #.Lslot; b 2f",
            ".set .Lslot, .Lslot + 1",
            ".endr",
            "2:",
            $crate::open_frame!("16"),
            "sub sp, sp, #64; .cfi_def_cfa_offset 80",
            $crate::integer_arguments!("stp", "0"),
            "mov x0, x11",
            "mov x1, sp",
            "bl {on_call}",
            "mov sp, x29; .cfi_def_cfa_offset 16",
            $crate::close_frame!("16"),
            "ret",
            ".cfi_endproc",
            $($operands)*
        )
    };
}

//! A stub passes its hook in x11, and its return address in x10.
//!
//! Jumps go through x16, the one way other than a call into a function that branch target
//! identification guards. Our own code is not marked for that, and so needs no landing pads.

/// Takes that much stack, with a frame record at the bottom. The frame is found from sp, which is all
/// that the kernel tells of a blocked thread.
#[doc(hidden)]
#[macro_export]
macro_rules! open_frame {
    ($bytes:literal) => {
        concat!(
            concat!("sub sp, sp, #(", $bytes, "); .cfi_def_cfa_offset ", $bytes, "; stp x29, x30, [sp];"),
            concat!(".cfi_offset x29, -(", $bytes, "); .cfi_offset x30, 8 - (", $bytes, "); mov x29, sp"),
        )
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! close_frame {
    ($bytes:literal) => {
        concat!(
            "ldp x29, x30, [sp]; .cfi_restore x29; .cfi_restore x30;",
            concat!("add sp, sp, #(", $bytes, "); .cfi_def_cfa_offset 0"),
        )
    };
}

/// Applies `stp` or `ldp` to x0 to x7, from that offset in the stack.
#[doc(hidden)]
#[macro_export]
macro_rules! integer_arguments {
    ($move:literal, $at:literal) => {
        concat!(
            concat!($move, " x0, x1, [sp, #", $at, "];", $move, " x2, x3, [sp, #", $at, " + 16];"),
            concat!($move, " x4, x5, [sp, #", $at, " + 32];", $move, " x6, x7, [sp, #", $at, " + 48]"),
        )
    };
}

/// The same for q0 to q7.
#[doc(hidden)]
#[macro_export]
macro_rules! vector_arguments {
    ($move:literal, $at:literal) => {
        concat!(
            concat!($move, " q0, q1, [sp, #", $at, "];", $move, " q2, q3, [sp, #", $at, " + 32];"),
            concat!($move, " q4, q5, [sp, #", $at, " + 64];", $move, " q6, q7, [sp, #", $at, " + 96]"),
        )
    };
}

/// Exports `$symbol` as a stub for `$hook`.
#[macro_export]
macro_rules! export_hook {
    ($symbol:expr, $hook:path) => {
        core::arch::global_asm!(
            ".pushsection .text.hooks, \"ax\", @progbits",
            ".p2align 2",
            concat!(".globl ", $symbol, "\n.type ", $symbol, ", @function\n", $symbol, ":"),
            ".cfi_startproc",
            "mov x10, x30",
            "adrp x11, {hook}",
            "add x11, x11, :lo12:{hook}",
            // Whoever sees a route must also see the real function, which was stored before it.
            "ldar x16, [x11]",
            "br x16",
            ".cfi_endproc",
            concat!(".size ", $symbol, ", . - ", $symbol),
            ".popsection",
            hook = sym $hook,
        );
    };
}

/// The frame has room for seven arguments, and no hooked function takes more.
#[macro_export]
macro_rules! trampoline_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            $crate::open_frame!("16 + {stack}"),
            "stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]; str x6, [sp, #64]",
            "add x0, sp, #16",
            "mov x1, x11",
            "mov x2, x10",
            "bl {enter}",
            "mov x16, x0",
            "tst w1, #0xff",
            "ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]; ldp x4, x5, [sp, #48]; ldr x6, [sp, #64]",
            "b.eq 2f",
            "blr x16",
            "mov x1, x0",
            "add x0, sp, #16",
            "bl {leave}",
            ".cfi_remember_state",
            $crate::close_frame!("16 + {stack}"),
            "ret",
            ".cfi_restore_state",
            "2:",
            $crate::close_frame!("16 + {stack}"),
            "br x16",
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
            $crate::open_frame!("64"),
            "stp x0, x1, [sp, #16]; stp x10, x11, [sp, #32]; str x2, [sp, #48]",
            "mov x3, x11",
            "mov x4, x10",
            "bl {quick}",
            "tst w1, #0xff",
            "b.ne 2f",
            "mov x16, x0",
            "ldp x0, x1, [sp, #16]; ldp x10, x11, [sp, #32]; ldr x2, [sp, #48]",
            "2:",
            $crate::close_frame!("64"),
            "b.ne 3f",
            "br x16",
            "3: ret",
            ".cfi_endproc",
            $($operands)*
        )
    };
}

/// A `va_list` is too large for registers, so the twin takes its address.
#[macro_export]
macro_rules! variadic_trampoline_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            $crate::open_frame!("240"),
            $crate::vector_arguments!("stp", "48"),
            $crate::integer_arguments!("stp", "176"),
            // The stack's arguments, the ends of the integers and of the vectors, and the offsets
            // from those ends of the next integer and vector.
            "add x12, sp, #240; stp x12, x12, [sp, #16]",
            "add x12, sp, #176; str x12, [sp, #32]",
            "ldrb w9, [x11, #{fixed_arguments}]",
            "lsl w12, w9, #3; sub w12, w12, #64; mov w13, #-128; stp w12, w13, [sp, #40]",
            "add x12, sp, #16",
            "cmp w9, #2",
            "csel x1, x12, x1, lo",
            "csel x2, x12, x2, eq",
            "csel x3, x12, x3, hi",
            "bl {trampoline}",
            $crate::close_frame!("240"),
            "ret",
            ".cfi_endproc",
            $($operands)*
        )
    };
}

/// Saved at the top of the frame, the arguments in registers and those on the stack form one array.
#[macro_export]
macro_rules! list_trampoline_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            $crate::open_frame!("80"),
            $crate::integer_arguments!("stp", "16"),
            "add x1, sp, #24",
            "bl {trampoline}",
            $crate::close_frame!("80"),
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
            $crate::open_frame!("240"),
            $crate::integer_arguments!("stp", "16"),
            $crate::vector_arguments!("stp", "80"),
            "stp x10, x11, [sp, #208]; str x8, [sp, #224]",
            "mov x0, x11",
            "bl {resolve}",
            $crate::integer_arguments!("ldp", "16"),
            $crate::vector_arguments!("ldp", "80"),
            "ldp x10, x11, [sp, #208]; ldr x8, [sp, #224]",
            $crate::close_frame!("240"),
            "ldar x16, [x11]",
            "br x16",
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
            $crate::open_frame!("16"),
            "bl {started}",
            $crate::close_frame!("16"),
            "mov x16, x0",
            "mov x0, x1",
            "br x16",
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
            "mov x2, x30",
            "mov x3, sp",
            $crate::open_frame!("32"),
            "stp x0, x1, [sp, #16]",
            "bl {watcher}",
            "mov x16, x0",
            "ldp x0, x1, [sp, #16]",
            $crate::close_frame!("32"),
            "br x16",
            ".cfi_endproc",
            $($operands)*
        )
    };
}

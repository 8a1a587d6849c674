//! Each is a route, and so has its hook in x11 and its caller in x10.

/// Puts the thread's ledger in x9, and gives up if it has none.
#[doc(hidden)]
#[macro_export]
macro_rules! find_ledger {
    () => {
        concat!(
            "adrp x9, :gottprel:wakeline_thread; ldr x9, [x9, :gottprel_lo12:wakeline_thread];",
            "mrs x12, tpidr_el0; add x9, x9, x12; ldr x9, [x9, #{ledger}]; cbz x9, 9f",
        )
    };
}

#[macro_export]
macro_rules! lock_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            $crate::find_ledger!(),
            // As `Ledger::push` does, unless the ledger is full or the time is to be noted.
            "ldr x12, [x9, #{depth}]; cmp x12, #{entries}; b.hs 9f",
            "ldr w13, [x9, #{stamps_left}]; cbnz w13, 9f",
            "add x13, x12, #1; str x13, [x9, #{depth}]; add x12, x9, x12, lsl #5",
            "str x0, [x12, #{address}]; str x11, [x12, #{hook}]",
            "str x10, [x12, #{caller}]; str xzr, [x12, #{since}]",
            ".if {is_mutex}",
            "ldr w13, [x0, #{flags}]; tst w13, #{unsafe_to_try}; b.ne 4f",
            "adrp x12, {ledgers_used}; ldr x12, [x12, :lo12:{ledgers_used}]; cmp x12, #1; b.ls 3f",
            ".endif",
            "2:",
            $crate::open_frame!("48"),
            "stp x0, x9, [sp, #16]; stp x10, x11, [sp, #32]",
            "adrp x16, {try}; add x16, x16, :lo12:{try}; ldr x16, [x16, #{real}]; blr x16",
            "cbnz w0, 5f",
            ".cfi_remember_state",
            $crate::close_frame!("48"),
            "ret",
            ".cfi_restore_state",
            "5: ldp x0, x9, [sp, #16]; ldp x10, x11, [sp, #32]",
            $crate::close_frame!("48"),
            // It is taken, so the entry goes again. The depth stays at zero or above.
            "6: ldr x12, [x9, #{depth}]; subs x12, x12, #1; csel x12, x12, xzr, hs; str x12, [x9, #{depth}]",
            "9: b {quick}",
            // With one thread glibc locks without an atomic instruction, but it tries with one.
            "3: tst w13, #{shared}; b.ne 2b",
            "4: ldr w13, [x0]; cbnz w13, 6b",
            "ldr x16, [x11, #{real}]; br x16",
            ".cfi_endproc",
            $($operands)*
        )
    };
}

#[macro_export]
macro_rules! unlock_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "ldr w12, [x0, #{first}]",
            ".if {last} != {first}",
            "ldr w13, [x0, #{last}]; orr w12, w12, w13",
            ".endif",
            "mov w13, #({marks} & 0xffff); movk w13, #(({marks} >> 16) & 0xffff), lsl #16",
            "tst w12, w13; b.ne 9f",
            // Whether the bucket of waiters has a ticket, in the low half of any of its queues.
            "ldr x12, 8f; mul x12, x12, x0; lsr x12, x12, #{bucket_shift}",
            "adrp x13, {table}; add x13, x13, :lo12:{table}; add x13, x13, x12, lsl #6",
            "ldr w12, [x13]",
            ".irp queue, 16, 32, 48",
            "ldr w14, [x13, #\\queue]; orr w12, w12, w14",
            ".endr",
            "tst w12, #0xffff; b.ne 9f",
            $crate::find_ledger!(),
            "ldr x12, [x9, #{depth}]; sub x12, x12, #1; cmp x12, #{entries}; b.hs 9f",
            "add x13, x9, x12, lsl #5; ldr x13, [x13, #{address}]; cmp x13, x0; b.ne 9f",
            "str x12, [x9, #{depth}]",
            "ldr x16, [x11, #{real}]; br x16",
            "9: b {quick}",
            ".cfi_endproc",
            ".p2align 3",
            "8: .quad {multiplier}",
            $($operands)*
        )
    };
}

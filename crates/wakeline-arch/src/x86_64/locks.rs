//! Each is a route, and so has its hook in r11 and its caller in r10.

/// Puts the thread's ledger in rax, and gives up if it has none.
#[doc(hidden)]
#[macro_export]
macro_rules! find_ledger {
    () => {
        "mov rax, [rip + wakeline_thread@GOTTPOFF]; mov rax, fs:[rax + {ledger}]; test rax, rax; jz {quick}"
    };
}

#[macro_export]
macro_rules! lock_code {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            $crate::find_ledger!(),
            // As `Ledger::push` does, unless the ledger is full or the time is to be noted.
            "mov rcx, [rax + {depth}]; cmp rcx, {entries}; jae {quick}",
            "cmp dword ptr [rax + {stamps_left}], 0; jne {quick}",
            "lea rdx, [rcx + 1]; mov [rax + {depth}], rdx; shl ecx, 5",
            "mov [rax + rcx + {address}], rdi; mov [rax + rcx + {hook}], r11",
            "mov [rax + rcx + {caller}], r10; mov qword ptr [rax + rcx + {since}], 0",
            ".if {is_mutex}",
            "test byte ptr [rdi + {flags}], {unsafe_to_try}; jnz 4f",
            "cmp qword ptr [rip + {ledgers_used}], 1; jbe 3f",
            ".endif",
            "2: push rdi; .cfi_adjust_cfa_offset 8",
            "push r10; .cfi_adjust_cfa_offset 8",
            "push r11; .cfi_adjust_cfa_offset 8",
            "call [rip + {try} + {real}]; test eax, eax; jnz 5f",
            "add rsp, 24; .cfi_adjust_cfa_offset -24",
            "ret",
            // With one thread glibc locks without an atomic instruction, but it tries with one.
            "3: test byte ptr [rdi + {flags}], {shared}; jnz 2b",
            "4: cmp dword ptr [rdi], 0; jne 6f",
            "jmp [r11 + {real}]",
            ".cfi_adjust_cfa_offset 24",
            "5: pop r11; .cfi_adjust_cfa_offset -8",
            "pop r10; .cfi_adjust_cfa_offset -8",
            "pop rdi; .cfi_adjust_cfa_offset -8",
            $crate::find_ledger!(),
            // It is taken, so the entry goes again. The depth stays at zero or above.
            "6: cmp qword ptr [rax + {depth}], 1; adc qword ptr [rax + {depth}], -1; jmp {quick}",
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
            "test dword ptr [rdi + {first}], {marks}; jnz {quick}",
            ".if {last} != {first}",
            "test dword ptr [rdi + {last}], {marks}; jnz {quick}",
            ".endif",
            // Whether the bucket of waiters has a ticket, in the low half of any of its queues.
            "movabs rcx, {multiplier}; imul rcx, rdi; shr rcx, {bucket_shift}; shl ecx, 6",
            "lea rdx, [rip + {table}]; mov eax, [rdx + rcx]",
            "or eax, [rdx + rcx + 16]; or eax, [rdx + rcx + 32]; or eax, [rdx + rcx + 48]",
            "test ax, ax; jnz {quick}",
            $crate::find_ledger!(),
            "mov rcx, [rax + {depth}]; dec rcx; cmp rcx, {entries}; jae {quick}",
            "imul edx, ecx, 32; cmp [rax + rdx + {address}], rdi; jne {quick}",
            "mov [rax + {depth}], rcx",
            "jmp [r11 + {real}]",
            ".cfi_endproc",
            $($operands)*
        )
    };
}

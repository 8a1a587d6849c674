//! Finishing a read or write that one of the sampler's ptrace stops has cut short.
//!
//! The sampler sends the thread here and lets go, so nothing depends on the sampler afterwards. It
//! passes the bytes moved in rax, the place to go on from in rcx and the call's number in r11, since
//! a system call keeps neither of those. If it cuts this call short too, it clears r11.

core::arch::global_asm!(
    ".globl wakeline_internal_finish_transfer",
    ".type wakeline_internal_finish_transfer, @function",
    "wakeline_internal_finish_transfer:",
    ".cfi_startproc; .cfi_def_cfa_offset 0; .cfi_register rip, rcx",
    // Past the red zone.
    "lea rsp, [rsp - 128]; .cfi_adjust_cfa_offset 128",
    "push rcx; .cfi_adjust_cfa_offset 8; .cfi_offset rip, -136",
    ".irp value, rdi, rsi, rdx, r11, 0",
    "push \\value; .cfi_adjust_cfa_offset 8",
    ".endr",
    "2: add [rsp], rax",
    "cmp dword ptr [rsp + 8], {getrandom}; je 3f",
    "add rsi, rax; sub rdx, rax; jmp 4f",
    "3: add rdi, rax; sub rsi, rax",
    "4: mov eax, [rsp + 8]; syscall",
    "test rax, rax; jle 5f",
    "test r11, r11; jz 2b",
    "add [rsp], rax",
    "5:",
    ".irp register, rax, r11, rdx, rsi, rdi, rcx",
    "pop \\register; .cfi_adjust_cfa_offset -8",
    ".endr",
    ".cfi_register rip, rcx",
    "lea rsp, [rsp + 128]; .cfi_adjust_cfa_offset -128",
    "jmp rcx",
    ".cfi_endproc",
    ".size wakeline_internal_finish_transfer, . - wakeline_internal_finish_transfer",
    getrandom = const libc::SYS_getrandom,
);

//! A thread that the sampler has stopped.

use super::unwind::REGISTERS;
use crate::SystemCall;

/// Whether a stop can be hidden from the system call that it interrupts.
pub const CAN_HIDE_STOPS: bool = true;

/// The registers of a thread that ptrace has stopped.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Stopped(libc::user_regs_struct);

impl Stopped {
    /// `None` leaves the cause in `errno`.
    pub fn read(tid: u32) -> Option<Self> {
        // SAFETY: it holds only integers, and is what the request writes.
        unsafe {
            let mut registers: Self = core::mem::zeroed();
            (libc::ptrace(libc::PTRACE_GETREGS, tid, 0usize, &raw mut registers) != -1).then_some(registers)
        }
    }

    pub fn write(&self, tid: u32) {
        // SAFETY: it is what the request reads.
        unsafe { libc::ptrace(libc::PTRACE_SETREGS, tid, 0usize, self as *const Self) };
    }

    pub fn by_dwarf_number(&self) -> [u64; REGISTERS] {
        let libc::user_regs_struct {
            rax,
            rdx,
            rcx,
            rbx,
            rsi,
            rdi,
            rbp,
            rsp,
            r8,
            r9,
            r10,
            r11,
            r12,
            r13,
            r14,
            r15,
            rip,
            ..
        } = self.0;
        [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip]
    }

    pub fn system_call(&self) -> Option<SystemCall> {
        /// The code segment of 64-bit programs. Others number their calls differently.
        const USER_CS: u64 = 0x33;
        let libc::user_regs_struct { orig_rax, rax, rdi, rsi, rdx, cs, .. } = self.0;
        let (number, result) = (orig_rax as i64, rax as i64);
        (number >= 0 && cs == USER_CS).then_some(SystemCall { number, arguments: [rdi, rsi, rdx], result })
    }

    pub fn returning(mut self, result: i64) -> Self {
        self.0.rax = result as u64;
        self
    }

    /// Sent to the preloaded library's `wakeline_internal_finish_transfer`, which lies at `code`.
    pub fn finishing_in(mut self, code: core::ops::Range<u64>) -> Self {
        let registers = &mut self.0;
        match code.contains(&registers.rip) {
            true => registers.r11 = 0,
            false => {
                (registers.rcx, registers.r11, registers.rip) =
                    (registers.rip, registers.orig_rax, code.start)
            }
        }
        // Should it be stopped again before it has run, it is in no call that needs repair.
        registers.orig_rax = u64::MAX;
        self
    }
}

/// Exports code that finishes a read or write that one of the sampler's ptrace stops has cut short.
///
/// The sampler sends the thread here and lets go, so nothing depends on the sampler afterwards. It
/// passes the bytes moved in rax, the place to go on from in rcx and the call's number in r11, since
/// a system call keeps neither of those. If it cuts this call short too, it clears r11.
#[macro_export]
macro_rules! export_transfer_finisher {
    () => {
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
            getrandom = const $crate::system_calls::SYS_getrandom,
        );
    };
}

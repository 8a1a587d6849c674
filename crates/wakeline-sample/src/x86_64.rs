//! What sampling needs to know of x86-64.

/// By DWARF's numbers. The last is the instruction pointer, and the column of the return address.
pub const REGISTERS: usize = 17;
pub const FRAME_POINTER: usize = 6;
pub const STACK_POINTER: usize = 7;
pub const INSTRUCTION_POINTER: usize = 16;

/// ax to ip, and r8 to r15.
pub const PERF_REGISTER_MASK: u64 = 0x00ff_01ff;
/// DWARF's number for each of those, in perf's order.
pub const PERF_REGISTERS: [usize; REGISTERS] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15];

/// A leaf function may use this much below the stack pointer.
pub const RED_ZONE: u64 = 128;

pub const PROLOGUE_BYTES: usize = 48;

/// The most that a function saves between its frame record and its locals.
pub const SAVED_REGISTER_BYTES: u64 = 48;

/// Where `call` goes, if it is a direct one that returns to `next`.
pub fn direct_target(call: [u8; 5], next: u64) -> Option<u64> {
    let [0xe8, offset @ ..] = call else { return None };
    Some(next.wrapping_add_signed(i32::from_le_bytes(offset).into()))
}

/// Whether it only jumps through a pointer, as an entry of the PLT does.
pub fn is_stub(code: [u8; 8]) -> bool {
    let after_mark = code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(&code);
    matches!(after_mark, [0xff, 0x25, ..] | [0xf2, 0xff, 0x25, ..])
}

/// What the first `sub rsp, N` of a function sets aside.
pub fn local_bytes(prologue: &[u8]) -> u64 {
    let subtracted = (0..prologue.len()).find_map(|at| match prologue[at..] {
        [0x48, 0x83, 0xec, bytes @ 0..0x80, ..] => Some(bytes.into()),
        [0x48, 0x81, 0xec, a, b, c, 0, ..] => Some(u32::from_le_bytes([a, b, c, 0]).into()),
        _ => None,
    });
    subtracted.unwrap_or(0)
}

/// The registers of a thread that ptrace has stopped.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Stopped(libc::user_regs_struct);

/// A system call that the stopped thread is returning from.
#[derive(Clone, Copy)]
pub struct SystemCall {
    pub number: i64,
    pub arguments: [u64; 3],
    pub result: i64,
}

impl Stopped {
    pub fn zeroed() -> Self {
        // SAFETY: it holds only integers.
        Self(unsafe { std::mem::zeroed() })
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
    pub fn finishing_in(mut self, code: std::ops::Range<u64>) -> Self {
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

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

    /// Back at its `syscall` instruction, to make the call again with other arguments.
    pub fn repeating(mut self, arguments: [u64; 3]) -> Self {
        let registers = &mut self.0;
        [registers.rdi, registers.rsi, registers.rdx] = arguments;
        (registers.rip, registers.rax, registers.orig_rax) =
            (registers.rip - 2, registers.orig_rax, u64::MAX);
        self
    }
}

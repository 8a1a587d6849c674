//! What walking a stack needs to know.

use crate::SignalReturn;
use core::arch::asm;
use core::mem::offset_of;

/// By DWARF's numbers: x0 to x30, sp and pc.
pub const REGISTERS: usize = 33;
pub const FRAME_POINTER: usize = 29;
pub const STACK_POINTER: usize = 31;
pub const INSTRUCTION_POINTER: usize = 32;
pub const RETURN_ADDRESS: usize = 30;
/// A call leaves its return address in x30, and a function that makes no call need not save it.
pub const HAS_LINK_REGISTER: bool = true;

/// `mov x8, #139; svc #0` in the vDSO. The stack then holds a `siginfo_t` and a `ucontext_t`.
pub const SIGNAL_RETURN: Option<SignalReturn> = Some(SignalReturn {
    code: 0xd400_0001_d280_1168_u64.to_le_bytes(),
    registers_offset: (size_of::<libc::siginfo_t>() + offset_of!(libc::ucontext_t, uc_mcontext.regs)) as u64,
});

pub const PERF_REGISTER_MASK: u64 = (1 << REGISTERS) - 1;
/// DWARF's number for each of those, in perf's order, which is the same.
pub const PERF_REGISTERS: [usize; REGISTERS] = {
    let (mut numbers, mut number) = ([0; REGISTERS], 0);
    while number < REGISTERS {
        numbers[number] = number;
        number += 1;
    }
    numbers
};

/// Nothing is kept below the stack pointer.
pub const RED_ZONE: u64 = 0;

pub const PROLOGUE_BYTES: usize = 0;
pub const CALL_BYTES: usize = 4;

/// The most that a function saves below its frame record: d8 to d15.
pub const SAVED_REGISTER_BYTES: u64 = 64;

/// Where `call` goes, if it is a `bl` that returns to `next`.
pub fn direct_target(call: [u8; CALL_BYTES], next: u64) -> Option<u64> {
    let word = u32::from_le_bytes(call);
    let offset = (word << 6) as i32 >> 4;
    (word >> 26 == 0b10_0101).then(|| next.wrapping_sub(4).wrapping_add_signed(offset.into()))
}

/// Whether it starts as an entry of the PLT or a linker's veneer does: with `adrp x16`, perhaps after `bti c`.
pub fn is_stub(code: [u8; 8]) -> bool {
    let after_mark = code.strip_prefix(&0xd503_245f_u32.to_le_bytes()).unwrap_or(&code);
    after_mark.first_chunk().is_some_and(|word| u32::from_le_bytes(*word) & 0x9f00_001f == 0x9000_0010)
}

/// What is known to lie below a function's frame record. GCC puts the locals above it, so nothing is.
pub fn local_bytes(_prologue: &[u8]) -> u64 {
    0
}

/// The code address in a saved return address, whose upper bits may hold a pointer authentication code.
#[inline(always)]
pub fn without_signature(mut return_address: u64) -> u64 {
    // SAFETY: `xpaclri` changes only x30, and does nothing on a processor that signs nothing.
    unsafe { asm!("hint #7", inout("x30") return_address, options(nostack, nomem, pure, preserves_flags)) };
    return_address
}

/// The instruction, stack and frame pointers of the function that this is inlined into.
#[inline(always)]
pub fn here() -> [usize; 3] {
    let (instruction_pointer, stack_pointer, frame_pointer);
    // SAFETY: only reads registers. Claiming x30 has the function save its return address first.
    unsafe {
        asm!(
            "mov {}, sp",
            "mov {}, x29",
            "adr x30, .",
            out(reg) stack_pointer,
            out(reg) frame_pointer,
            out("x30") instruction_pointer,
            options(nomem, nostack, preserves_flags),
        );
    }
    [instruction_pointer, stack_pointer, frame_pointer]
}

//! What walking a stack needs to know.

use crate::SignalReturn;

/// By DWARF's numbers. The last is the instruction pointer, and the column of the return address.
pub const REGISTERS: usize = 17;
pub const FRAME_POINTER: usize = 6;
pub const STACK_POINTER: usize = 7;
pub const INSTRUCTION_POINTER: usize = 16;
pub const RETURN_ADDRESS: usize = INSTRUCTION_POINTER;
/// A call pushes its return address.
pub const HAS_LINK_REGISTER: bool = false;

/// glibc's own code returns from a handler, and has a table.
pub const SIGNAL_RETURN: Option<SignalReturn> = None;

/// ax to ip, and r8 to r15.
pub const PERF_REGISTER_MASK: u64 = 0x00ff_01ff;
/// DWARF's number for each of those, in perf's order.
pub const PERF_REGISTERS: [usize; REGISTERS] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15];

/// A leaf function may use this much below the stack pointer.
pub const RED_ZONE: u64 = 128;

pub const PROLOGUE_BYTES: usize = 48;
pub const CALL_BYTES: usize = 5;

/// The most that a function saves between its frame record and its locals.
pub const SAVED_REGISTER_BYTES: u64 = 48;

/// Where `call` goes, if it is a direct one that returns to `next`.
pub fn direct_target(call: [u8; CALL_BYTES], next: u64) -> Option<u64> {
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

/// The code address in a saved return address.
#[inline(always)]
pub fn without_signature(return_address: u64) -> u64 {
    return_address
}

/// The instruction, stack and frame pointers of the function that this is inlined into.
#[inline(always)]
pub fn here() -> [usize; 3] {
    let (instruction_pointer, stack_pointer, frame_pointer);
    // SAFETY: only reads registers. The outputs are named so that none of them is `rbp`.
    unsafe {
        core::arch::asm!(
            "lea rax, [rip]",
            "mov rcx, rsp",
            "mov rdx, rbp",
            out("rax") instruction_pointer,
            out("rcx") stack_pointer,
            out("rdx") frame_pointer,
            options(nomem, nostack, preserves_flags),
        );
    }
    [instruction_pointer, stack_pointer, frame_pointer]
}

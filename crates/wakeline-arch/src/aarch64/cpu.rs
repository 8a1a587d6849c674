//! Instructions that Rust has no portable name for.

use core::arch::asm;

/// The kernel's name for [`cycles`].
pub const CYCLES_CLOCK_SOURCE: &[u8] = b"arch_sys_counter";

/// 4, 16 or 64 KiB, as the kernel was built.
#[inline]
pub fn page_size() -> usize {
    // SAFETY: the kernel always gives it, so `errno` is left alone.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// The address of this thread's `wakeline_thread`. Unsafe, since the user must define that.
#[macro_export]
macro_rules! thread_storage_address {
    () => {{
        let address;
        core::arch::asm!(
            "adrp {0}, :gottprel:wakeline_thread",
            "ldr {0}, [{0}, :gottprel_lo12:wakeline_thread]",
            "mrs {1}, tpidr_el0",
            "add {0}, {0}, {1}",
            out(reg) address,
            out(reg) _,
            options(nostack, pure, readonly, preserves_flags),
        );
        address
    }};
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let address;
    // SAFETY: only copies a register.
    unsafe { asm!("mov {}, sp", out(reg) address, options(nostack, nomem, preserves_flags)) };
    address
}

/// The generic timer. Without the barrier it could be read ahead of the call that it is to time.
#[inline(always)]
pub fn cycles() -> u64 {
    let count;
    // SAFETY: Linux lets every program read it, or else emulates the instruction.
    unsafe { asm!("isb", "mrs {}, cntvct_el0", out(reg) count, options(nostack, preserves_flags)) };
    count
}

/// 31 is the counter of cycles, and 32 that of instructions.
///
/// # Safety
/// The kernel lets this thread read that register.
#[inline]
pub unsafe fn performance_counter(index: u32) -> u64 {
    let count;
    // SAFETY: the caller's promise. A register is named in the instruction, so each has a pair of its own.
    unsafe {
        asm!(
            "adr {count}, 2f",
            "add {count}, {count}, {index:w}, uxtw #3",
            "br {count}",
            "2:",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30",
            "mrs {count}, pmevcntr\\n\\()_el0; b 3f",
            ".endr",
            "mrs {count}, pmccntr_el0; b 3f",
            "mrs {count}, s3_3_c9_c4_0",
            "3:",
            count = out(reg) count,
            index = in(reg) index.min(32),
            options(nostack, preserves_flags),
        );
    }
    count
}

/// Gives the result, or a negated error number.
///
/// # Safety
/// As for the system call.
#[inline(always)]
pub unsafe fn syscall(number: libc::c_long, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel's calling convention; the rest is the caller's promise.
    unsafe {
        asm!(
            "svc #0",
            in("x8") number,
            inlateout("x0") arguments[0] as isize => result,
            in("x1") arguments[1],
            in("x2") arguments[2],
            in("x3") arguments[3],
            in("x4") arguments[4],
            in("x5") arguments[5],
            options(nostack, preserves_flags),
        );
    }
    result
}

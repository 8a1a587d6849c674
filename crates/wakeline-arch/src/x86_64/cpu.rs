//! Instructions that Rust has no portable name for.

use core::arch::asm;

/// The kernel's name for [`cycles`], which it uses only if that is steady and the same on every core.
pub const CYCLES_CLOCK_SOURCE: &[u8] = b"tsc";

#[inline(always)]
pub fn page_size() -> usize {
    crate::PAGE
}

/// The address of this thread's `wakeline_thread`. Unsafe, since the user must define that.
#[macro_export]
macro_rules! thread_storage_address {
    () => {{
        let address;
        core::arch::asm!(
            "mov {0}, qword ptr fs:[0]",
            "add {0}, qword ptr [rip + wakeline_thread@GOTTPOFF]",
            out(reg) address,
            options(nostack, pure, readonly),
        );
        address
    }};
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let address;
    // SAFETY: only copies a register.
    unsafe { asm!("mov {}, rsp", out(reg) address, options(nostack, nomem, preserves_flags)) };
    address
}

#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// # Safety
/// The kernel lets this thread read that register.
#[inline(always)]
pub unsafe fn performance_counter(index: u32) -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: the caller's promise.
    unsafe {
        asm!("rdpmc", in("ecx") index, out("eax") low, out("edx") high, options(nostack, preserves_flags))
    };
    u64::from(high) << 32 | u64::from(low)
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
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") arguments[0],
            in("rsi") arguments[1],
            in("rdx") arguments[2],
            in("r10") arguments[3],
            in("r8") arguments[4],
            in("r9") arguments[5],
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack),
        );
    }
    result
}

//! Arm's calling convention, and ELF and glibc on aarch64.

/// EM_AARCH64
pub const ELF_MACHINE: u16 = 183;

/// R_AARCH64_ABS64, GLOB_DAT and JUMP_SLOT: the relocations that hold an imported function's address.
pub const IMPORT_RELOCATIONS: [u32; 3] = [257, 1025, 1026];

/// Less than the kernel ever pushes to run a signal handler.
pub const SIGNAL_FRAME_BYTES: usize = 4096;

/// How many integers or pointers a function takes in registers.
pub const REGISTER_ARGUMENTS: usize = 8;

/// A structure of over 16 bytes is copied by the caller, and a pointer takes its place.
pub const PASSES_LARGE_VALUES_BY_ADDRESS: bool = true;

/// The offset of `tid` in glibc's `struct pthread`, which is what a `pthread_t` points to.
pub const PTHREAD_TID: u64 = 0xd0;

/// The value of a `pthread_spinlock_t` that nobody holds.
pub const SPIN_LOCK_FREE: u32 = 0;

/// The numbers of all system calls. Those that only older architectures have get one that is never valid.
#[allow(non_upper_case_globals)]
pub mod system_calls {
    pub use libc::*;

    pub const SYS_creat: c_long = c_long::MIN;
    pub const SYS_dup2: c_long = c_long::MIN + 1;
    pub const SYS_epoll_wait: c_long = c_long::MIN + 2;
    pub const SYS_fork: c_long = c_long::MIN + 3;
    pub const SYS_lstat: c_long = c_long::MIN + 4;
    pub const SYS_open: c_long = c_long::MIN + 5;
    pub const SYS_poll: c_long = c_long::MIN + 6;
    pub const SYS_select: c_long = c_long::MIN + 7;
    pub const SYS_stat: c_long = c_long::MIN + 8;
    pub const SYS_vfork: c_long = c_long::MIN + 9;
}

/// The port is younger than the older ABI of any `condition` or `spawn` function, so there is only one.
#[macro_export]
macro_rules! export_versions {
    ($kind:ident $name:ident, $hook:path, $older_hook:path) => {
        $crate::export_hook!(stringify!($name), $hook);
        const _: () = _ = &raw const $older_hook;
    };
}

/// The function that an indirect one stands for.
///
/// # Safety
/// `resolver` is the address of an STT_GNU_IFUNC symbol.
pub unsafe fn resolve_indirect(resolver: usize) -> usize {
    /// Says that there is a second argument, which starts with its size.
    const HAS_MORE: u64 = 1 << 62;
    // SAFETY: the kernel always gives both, and that is a resolver's type.
    unsafe {
        let features = [24, libc::getauxval(libc::AT_HWCAP), libc::getauxval(libc::AT_HWCAP2)];
        let resolve = core::mem::transmute::<usize, extern "C" fn(u64, &[u64; 3]) -> usize>(resolver);
        resolve(features[1] | HAS_MORE, &features)
    }
}

/// The word of a `jmp_buf` that holds the stack pointer.
const SAVED_STACK_POINTER: usize = 13;

/// The stack pointer that a `longjmp` to `buffer` restores. glibc hides it with a key of the process's.
///
/// # Safety
/// `buffer` was filled by `setjmp`.
pub unsafe fn stack_pointer_in(buffer: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { *(buffer as *const usize).add(SAVED_STACK_POINTER) ^ pointer_key() }
}

/// Its variable is private to glibc, so `_setjmp` is asked to hide a stack pointer that we know.
#[unsafe(naked)]
extern "C" fn pointer_key() -> usize {
    core::arch::naked_asm!(
        ".cfi_startproc",
        crate::open_frame!("336"),
        "add x0, sp, #16",
        "bl _setjmp",
        "ldr x0, [sp, #16 + 8 * {saved}]",
        "mov x1, sp",
        "eor x0, x0, x1",
        crate::close_frame!("336"),
        "ret",
        ".cfi_endproc",
        saved = const SAVED_STACK_POINTER,
    )
}

/// Defines `$name` as a C++ function that passes its one pointer to `$body`, an `extern "C"` function,
/// and returns an empty `std::unique_ptr`. The caller gives the place for such a result in x8.
#[macro_export]
macro_rules! returning_empty_unique_ptr {
    ($name:ident, $body:path) => {
        #[unsafe(naked)]
        extern "C" fn $name() {
            core::arch::naked_asm!("str xzr, [x8]", "b {body}", body = sym $body)
        }
    };
}

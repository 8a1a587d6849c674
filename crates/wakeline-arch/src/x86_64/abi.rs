//! The System V calling convention, and ELF and glibc on x86-64.

/// EM_X86_64
pub const ELF_MACHINE: u16 = 62;

/// R_X86_64_64, GLOB_DAT and JUMP_SLOT: the relocations that hold an imported function's address.
pub const IMPORT_RELOCATIONS: [u32; 3] = [1, 6, 7];

/// Less than the kernel ever pushes to run a signal handler.
pub const SIGNAL_FRAME_BYTES: usize = 1024;

/// How many integers or pointers a function takes in registers.
pub const REGISTER_ARGUMENTS: usize = 6;

/// A structure of over 16 bytes is copied to the stack, and takes no register.
pub const PASSES_LARGE_VALUES_BY_ADDRESS: bool = false;

/// The offset of `tid` in glibc's `struct pthread`, which is what a `pthread_t` points to.
pub const PTHREAD_TID: u64 = 0x2d0;

/// The value of a `pthread_spinlock_t` that nobody holds.
pub const SPIN_LOCK_FREE: u32 = 1;

/// The numbers of all system calls, with those that later architectures go without.
pub use libc as system_calls;

/// Exports the two ABIs that glibc has of a `condition` or `spawn` function. See `exports.map`.
#[macro_export]
macro_rules! export_versions {
    (condition $($rest:tt)*) => { $crate::export_versions!("GLIBC_2.2.5" "GLIBC_2.3.2" $($rest)*); };
    (spawn $($rest:tt)*) => { $crate::export_versions!("GLIBC_2.2.5" "GLIBC_2.15" $($rest)*); };
    ($old:literal $new:literal $name:ident, $hook:path, $older_hook:path) => {
        $crate::export_hook!(concat!("versioned_new_", stringify!($name)), $hook);
        $crate::export_hook!(concat!("versioned_old_", stringify!($name)), $older_hook);
        #[cfg(panic = "abort")]
        core::arch::global_asm!(
            concat!(".symver versioned_new_", stringify!($name), ", ", stringify!($name), "@@", $new),
            concat!(".symver versioned_old_", stringify!($name), ", ", stringify!($name), "@", $old),
        );
    };
}

/// The function that an indirect one stands for.
///
/// # Safety
/// `resolver` is the address of an STT_GNU_IFUNC symbol.
#[inline(always)]
pub unsafe fn resolve_indirect(resolver: usize) -> usize {
    // SAFETY: that is its type.
    unsafe { core::mem::transmute::<usize, extern "C" fn() -> usize>(resolver)() }
}

/// The stack pointer that a `longjmp` to `buffer` restores. glibc hides it with a key of the thread's.
///
/// # Safety
/// `buffer` was filled by `setjmp`.
#[inline]
pub unsafe fn stack_pointer_in(buffer: usize) -> usize {
    let key: usize;
    // SAFETY: reads glibc's thread block, and the caller's buffer.
    unsafe {
        core::arch::asm!("mov {}, qword ptr fs:[0x30]", out(reg) key, options(nostack, pure, readonly));
        (*(buffer as *const usize).add(6)).rotate_right(17) ^ key
    }
}

/// Defines `$name` as a C++ function that passes its one pointer to `$body`, an `extern "C"` function,
/// and returns an empty `std::unique_ptr`. The caller gives the place for such a result first.
#[macro_export]
macro_rules! returning_empty_unique_ptr {
    ($name:ident, $body:path) => {
        extern "C" fn $name(result: &mut core::mem::MaybeUninit<usize>, argument: usize) -> &mut usize {
            $body(argument);
            result.write(0)
        }
    };
}

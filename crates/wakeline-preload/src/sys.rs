//! System calls that bypass our own hooks, leave `errno` alone and are no cancellation points.

use crate::arch::PAGE;
use core::ffi::CStr;
use core::mem::MaybeUninit;

/// Gives the result, or the error number.
macro_rules! syscall {
    ($number:ident $(, $argument:expr)*) => {{
        let given: &[usize] = &[$($argument as usize),*];
        let mut arguments = [0; 6];
        arguments[..given.len()].copy_from_slice(given);
        match $crate::arch::syscall(libc::$number, arguments) {
            error @ -4095..0 => Err(-error as i32),
            result => Ok::<usize, i32>(result as usize),
        }
    }};
}
pub(crate) use syscall;

pub fn errno() -> &'static mut i32 {
    // SAFETY: glibc gives each thread's own variable, and callers use it at once.
    unsafe { &mut *libc::__errno_location() }
}

pub fn pid() -> u32 {
    // SAFETY: takes no arguments.
    unsafe { syscall!(SYS_getpid) }.unwrap_or(0) as u32
}

pub fn parent_pid() -> u32 {
    // SAFETY: takes no arguments.
    unsafe { syscall!(SYS_getppid) }.unwrap_or(0) as u32
}

pub fn tid() -> u32 {
    // SAFETY: takes no arguments.
    unsafe { syscall!(SYS_gettid) }.unwrap_or(0) as u32
}

pub fn close(fd: i32) {
    // SAFETY: callers pass only descriptors of our own.
    let _ = unsafe { syscall!(SYS_close, fd) };
}

pub fn thread_name(buffer: &mut [u8; 16]) -> &[u8] {
    // SAFETY: the kernel writes at most 16 bytes.
    let _ = unsafe { syscall!(SYS_prctl, libc::PR_GET_NAME, buffer.as_mut_ptr()) };
    CStr::from_bytes_until_nul(buffer).map_or(&[], CStr::to_bytes)
}

pub fn inode_of(path: &CStr) -> Option<u64> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the kernel fills `status` when it succeeds.
    unsafe {
        syscall!(SYS_newfstatat, libc::AT_FDCWD, path.as_ptr(), status.as_mut_ptr(), 0).ok()?;
        Some(status.assume_init_ref().st_ino)
    }
}

pub fn file_position(fd: i32) -> Option<i64> {
    // SAFETY: moves nothing.
    unsafe { syscall!(SYS_lseek, fd, 0, libc::SEEK_CUR) }.ok().map(|position| position as i64)
}

pub fn is_on_signal_stack() -> bool {
    let mut stack = libc::stack_t { ss_sp: core::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: only reads the setting, into `stack`.
    let _ = unsafe { syscall!(SYS_sigaltstack, 0, &raw mut stack) };
    stack.ss_flags & libc::SS_ONSTACK != 0
}

/// Whether the page of `address` can be read. The kernel fetches the mask before it looks at `how`.
pub fn is_readable(address: usize) -> bool {
    // SAFETY: with an invalid `how`, nothing changes.
    address >= PAGE
        && unsafe { syscall!(SYS_rt_sigprocmask, usize::MAX, address & !7, 0, 8) } != Err(libc::EFAULT)
}

/// Runs `work` where no handler can see its state half made, or jump out of it.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let (all, mut before) = (u64::MAX, 0u64);
    // SAFETY: both masks have the kernel's size.
    let _ = unsafe { syscall!(SYS_rt_sigprocmask, libc::SIG_BLOCK, &raw const all, &raw mut before, 8) };
    let result = work();
    // SAFETY: as above.
    let _ = unsafe { syscall!(SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const before, 0, 8) };
    result
}

/// Private zeroed memory.
pub fn allocate(bytes: usize) -> Option<usize> {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping disturbs no other.
    unsafe { syscall!(SYS_mmap, 0, bytes, access, flags, -1isize, 0) }.ok()
}

/// Puts private zeroed memory in a mapping's place.
///
/// # Safety
/// The mapping is ours.
pub unsafe fn make_private(address: usize, bytes: usize) {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the caller's promise.
    let _ =
        unsafe { syscall!(SYS_mmap, address, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1isize, 0) };
}

/// # Safety
/// The mapping is ours, and nothing uses it any more.
pub unsafe fn release(address: usize, bytes: usize) {
    // SAFETY: the caller's promise.
    let _ = unsafe { syscall!(SYS_munmap, address, bytes) };
}

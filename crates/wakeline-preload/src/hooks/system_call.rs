//! `syscall`, which is treated as the function of the same name where there is one.

use super::{Frame, Hook, numbers, processes, table};
use crate::arch::system_calls;
use crate::memory::Reader;
use crate::record;
use crate::thread::{Hosting, Thread};

macro_rules! same_as {
    ($number:expr; $($constant:ident $function:ident),* $(,)?) => {
        match $number {
            $(system_calls::$constant => Some(&table::$function::HOOK),)*
            _ => None,
        }
    };
}

fn futex_hook(operation: i32) -> Option<&'static Hook> {
    const FUTEX_LOCK_PI2: i32 = 13;
    match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAIT_REQUEUE_PI => Some(&table::FUTEX_WAIT),
        libc::FUTEX_LOCK_PI | FUTEX_LOCK_PI2 => Some(&table::FUTEX_WAIT),
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET | libc::FUTEX_WAKE_OP | libc::FUTEX_UNLOCK_PI => {
            Some(&table::FUTEX_WAKE)
        }
        libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE | libc::FUTEX_CMP_REQUEUE_PI => {
            Some(&table::FUTEX_WAKE)
        }
        _ => None,
    }
}

/// Points `frame` at the hook that knows this system call's arguments.
#[inline(never)]
pub fn identify(thread: &Thread, frame: &mut Frame) {
    let number = frame.argument(0) as libc::c_long;
    let mut hook = same_as! { number;
        SYS_read read, SYS_write write, SYS_pread64 pread, SYS_pwrite64 pwrite, SYS_readv readv, SYS_writev writev,
        SYS_preadv preadv, SYS_pwritev pwritev, SYS_preadv2 preadv2, SYS_pwritev2 pwritev2,
        SYS_open open, SYS_openat openat, SYS_creat creat, SYS_close close, SYS_lseek lseek,
        SYS_fsync fsync, SYS_fdatasync fdatasync, SYS_stat stat, SYS_lstat lstat, SYS_fstat fstat,
        SYS_newfstatat fstatat, SYS_statx statx, SYS_getdents64 getdents64, SYS_renameat2 renameat2,
        SYS_sendfile sendfile, SYS_copy_file_range copy_file_range, SYS_splice splice,
        SYS_dup dup, SYS_dup2 dup2, SYS_dup3 dup3, SYS_fcntl fcntl, SYS_close_range close_range,
        SYS_memfd_create memfd_create, SYS_unshare unshare, SYS_execve execve, SYS_execveat execveat,
        SYS_exit_group _exit, SYS_wait4 wait4, SYS_waitid waitid, SYS_fork fork,
        SYS_nanosleep nanosleep, SYS_clock_nanosleep clock_nanosleep, SYS_poll poll, SYS_ppoll ppoll,
        SYS_select select, SYS_pselect6 pselect, SYS_epoll_ctl epoll_ctl, SYS_epoll_wait epoll_wait,
        SYS_epoll_pwait epoll_pwait, SYS_epoll_pwait2 epoll_pwait2,
    };
    match number {
        libc::SYS_futex => hook = futex_hook(frame.int(2)),
        libc::SYS_io_setup => numbers::notice_async_io(thread, "io_setup"),
        libc::SYS_io_uring_setup => numbers::notice_async_io(thread, "io_uring_setup"),
        system_calls::SYS_vfork => thread.expect_guests(Hosting::ExpectsOne),
        libc::SYS_clone => processes::before_clone(thread, frame.int(1)),
        libc::SYS_clone3 => {
            processes::before_clone(thread, Reader::default().value(frame.argument(1)).unwrap_or(0))
        }
        _ => {}
    }
    // A wrapper that we stand in front of is making a call that has its row already.
    let is_wrapped = |hook: &Hook| {
        hook.interposer().is_some()
            && hook.interposer() == record::object_at(frame.caller).map(|object| object.handle())
    };
    if let Some(hook) = hook.filter(|hook| !is_wrapped(hook)) {
        (frame.hook, frame.skipped) = (hook, 1);
    }
}

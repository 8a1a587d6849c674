//! Hiding a stop from the system call that it has interrupted.
//!
//! The kernel restarts most calls by itself. Some fail with EINTR, and some return what they have
//! moved so far.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use wakeline_arch::SystemCall;
use wakeline_arch::ptrace::Stopped;
use wakeline_proc::Task;

/// Has the kernel restart the call, unless a real signal's handler is to run first.
const ERESTARTNOHAND: i64 = 514;
/// The most that one call ever moves.
const MAX_TRANSFER: i64 = 0x7fff_f000;

/// The registers to go on with, if they must change. `finisher` finds the preloaded library's code
/// that moves the rest of a transfer.
pub fn repair(
    tid: u32,
    registers: Stopped,
    finisher: impl FnOnce() -> Option<Range<u64>>,
) -> Option<Stopped> {
    let SystemCall { number, arguments, result } = registers.system_call()?;
    let length = match number {
        _ if result == -i64::from(libc::EINTR) && number != libc::SYS_close => {
            return Some(registers.returning(-ERESTARTNOHAND));
        }
        _ if !(1..MAX_TRANSFER).contains(&result) => return None,
        libc::SYS_write | libc::SYS_sendto => arguments[2],
        libc::SYS_read if is_endless(tid, arguments[0]) => arguments[2],
        libc::SYS_getrandom => arguments[1],
        _ => return None,
    };
    ((result as u64) < length).then(finisher)?.map(|finisher| registers.finishing_in(finisher))
}

/// /dev/zero and /dev/urandom, from which no read is otherwise short.
fn is_endless(tid: u32, fd: u64) -> bool {
    let status = Task::process(tid).path(&format!("fd/{fd}")).metadata();
    status
        .is_ok_and(|status| status.mode() & libc::S_IFMT == libc::S_IFCHR && libc::major(status.rdev()) == 1)
}

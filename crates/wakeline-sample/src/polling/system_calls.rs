//! Hiding a stop from the system call that it has interrupted.
//!
//! The kernel restarts most calls by itself. Some fail with EINTR, and some return what they have
//! moved so far.

use crate::x86_64::SystemCall;
use std::os::unix::fs::MetadataExt;
use wakeline_proc::Task;

/// Has the kernel restart the call, unless a real signal's handler is to run first.
const ERESTARTNOHAND: i64 = 514;
/// The most that one call ever moves.
const MAX_TRANSFER: i64 = 0x7fff_f000;

pub enum Repair {
    Return(i64),
    /// The same call with these arguments moves the rest.
    Continue([u64; 3]),
}

pub fn repair(tid: u32, call: &SystemCall) -> Option<Repair> {
    let SystemCall { number, mut arguments, result } = *call;
    if result == -i64::from(libc::EINTR) && number != libc::SYS_close {
        return Some(Repair::Return(-ERESTARTNOHAND));
    }
    let buffer = match number {
        _ if !(1..MAX_TRANSFER).contains(&result) => return None,
        libc::SYS_write | libc::SYS_sendto => 1,
        libc::SYS_read if is_endless(tid, arguments[0]) => 1,
        libc::SYS_getrandom => 0,
        _ => return None,
    };
    arguments[buffer] += result as u64;
    arguments[buffer + 1] = arguments[buffer + 1].checked_sub(result as u64).filter(|rest| *rest > 0)?;
    Some(Repair::Continue(arguments))
}

/// /dev/zero and /dev/urandom, from which no read is otherwise short.
fn is_endless(tid: u32, fd: u64) -> bool {
    let status = Task::process(tid).path(&format!("fd/{fd}")).metadata();
    status
        .is_ok_and(|status| status.mode() & libc::S_IFMT == libc::S_IFCHR && libc::major(status.rdev()) == 1)
}

//! Noting the process's totals at the moments that the collector cannot catch from outside.

use crate::spool::Clock;
use crate::sys::syscall;
use crate::thread::Thread;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::record::Usage;
use wakeline_spool::{Channel, MonotonicNs, Now};

/// The unit of `ru_inblock` and `ru_oublock`.
const BLOCK_BYTES: u64 = 512;
/// A gate that is moved more often than this in a stretch has the rest of the moves go unnoted.
const MOST_MOVES: u64 = 32;
const STRETCH_NS: u64 = 100_000_000;

/// Whatever the gate says, since the next image's counts begin from these.
#[inline(never)]
pub fn note(thread: &Thread, is_exit: bool) {
    let mut usage = MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: the kernel fills `usage` when it succeeds.
    let usage = unsafe {
        if !thread.spool().is_enabled(Channel::Telemetry)
            || syscall!(SYS_getrusage, libc::RUSAGE_SELF, usage.as_mut_ptr()).is_err()
        {
            return;
        }
        usage.assume_init_ref()
    };
    let nanoseconds = |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
    let record = Usage {
        is_exit: is_exit.into(),
        at: MonotonicNs(Clock.exact()),
        user_ns: nanoseconds(usage.ru_utime),
        system_ns: nanoseconds(usage.ru_stime),
        minor_faults: usage.ru_minflt as u64,
        major_faults: usage.ru_majflt as u64,
        voluntary: usage.ru_nvcsw as u64,
        involuntary: usage.ru_nivcsw as u64,
        read_bytes: usage.ru_inblock as u64 * BLOCK_BYTES,
        written_bytes: usage.ru_oublock as u64 * BLOCK_BYTES,
    };
    thread.append_detail(&record, &[]);
}

/// Calls `work`, which moves the gate, and notes the totals on the open side of that.
pub fn around_move(thread: &Thread, opens: bool, work: impl FnOnce()) {
    /// The stretch's number times `MOST_MOVES`, plus the moves noted in it.
    static SPENT: AtomicU64 = AtomicU64::new(0);
    let first = Clock.coarse() / STRETCH_NS * MOST_MOVES;
    let spend = |spent: u64| (spent < first + MOST_MOVES).then(|| spent.max(first) + 1);
    let is_noted = SPENT.fetch_update(Relaxed, Relaxed, spend).is_ok();
    if is_noted && !opens {
        note(thread, false);
    }
    work();
    if is_noted && opens {
        note(thread, false);
    }
}

//! The counters that each thread opens on itself, and how it hands them to the collector.
//!
//! A thread connects to a socket beside the spool and sends a [`Handover`] with the descriptors. So
//! it is counted from its first instruction, once, and its counts outlive it.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicI64, AtomicU16, AtomicU32, AtomicU64, compiler_fence};

/// `PERF_EVENT_IOC_ENABLE` and `PERF_FLAG_FD_CLOEXEC`.
pub const ENABLE: usize = 0x2400;
pub const CLOSE_ON_EXEC: usize = 8;
pub const MAX_EVENTS: usize = 32;
/// Follows the spool's path.
pub const SOCKET_SUFFIX: &str = "-counters";
/// A group reads as its number of events, its times enabled and running, and then their values.
pub const GROUP_HEAD_WORDS: usize = 3;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Event {
    pub kind: u32,
    pub excludes_user: u8,
    pub excludes_kernel: u8,
    /// The events from one that is nonzero to the next are a group.
    pub leads: u16,
    pub config: [u64; 3],
}

impl Event {
    /// A `perf_event_attr`, as far as its `config2`. A leader waits for [`ENABLE`], since an event
    /// that joins a running group does not count until the thread has next been switched out.
    pub fn attributes(&self) -> [u64; 9] {
        const TIMES_AND_GROUP: u64 = 0b1011;
        let mut words = [0; 9];
        words[0] = u64::from(self.kind) | (size_of_val(&words) as u64) << 32;
        [words[1], words[7], words[8]] = self.config;
        words[4] = TIMES_AND_GROUP;
        // A hypervisor is left out wherever the kernel is.
        words[5] = u64::from(self.leads != 0)
            | u64::from(self.excludes_user != 0) << 4
            | (u64::from(self.excludes_kernel != 0) * 0b11) << 5;
        words
    }
}

/// Why a thread's counters have been opened.
pub mod occasion {
    pub const NEW_THREAD: u32 = 0;
    /// Those that it had go on counting, and are to be replaced.
    pub const REOPENED: u32 = 1;
    /// The same, and the process's other threads are gone.
    pub const EXEC: u32 = 2;
    /// By its parent, to count until it opens its own.
    pub const SPAWNED: u32 = 3;
}

/// A thread, by the numbers that it sees itself.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Handover {
    pub monotonic_ns: u64,
    pub namespace: u32,
    pub pid: u32,
    pub tid: u32,
    pub occasion: u32,
}

/// The start of `perf_event_mmap_page`, through which a thread reads a hardware counter of its own
/// without a system call.
#[derive(Default)]
#[repr(C)]
pub struct UserPage {
    versions: u64,
    lock: AtomicU32,
    /// One more than the register that holds the counter now, or zero.
    index: AtomicU32,
    offset: AtomicI64,
    time_enabled: AtomicU64,
    time_running: AtomicU64,
    capabilities: AtomicU64,
    pmc_width: AtomicU16,
    time_shift: AtomicU16,
    time_mult: AtomicU32,
    time_offset: AtomicU64,
}

impl UserPage {
    const MAY_READ_REGISTER: u64 = 1 << 2;
    const HAS_TIME: u64 = 1 << 3;

    pub fn is_usable(&self) -> bool {
        self.capabilities.load(Relaxed) & Self::MAY_READ_REGISTER != 0
    }

    /// The times enabled and running, and the value. `None` if the kernel must be asked.
    #[inline(always)]
    pub fn read(&self, register: impl Fn(u32) -> u64, cycles: impl Fn() -> u64) -> Option<[u64; 3]> {
        let sequence = self.lock.load(Relaxed);
        compiler_fence(SeqCst);
        let index = self.index.load(Relaxed).checked_sub(1).filter(|_| self.is_usable())?;
        let (enabled, running) = (self.time_enabled.load(Relaxed), self.time_running.load(Relaxed));
        // The times are those of the counter's last start.
        let since = match self.capabilities.load(Relaxed) & Self::HAS_TIME {
            0 if enabled != running => return None,
            0 => 0,
            _ => {
                let scaled = u128::from(cycles()) * u128::from(self.time_mult.load(Relaxed));
                ((scaled >> (self.time_shift.load(Relaxed) & 63)) as u64)
                    .wrapping_add(self.time_offset.load(Relaxed))
            }
        };
        let unused_bits = u64::BITS.wrapping_sub(self.pmc_width.load(Relaxed).into());
        let raw = (register(index) as i64).wrapping_shl(unused_bits).wrapping_shr(unused_bits);
        let value = self.offset.load(Relaxed).wrapping_add(raw) as u64;
        compiler_fence(SeqCst);
        (self.lock.load(Relaxed) == sequence).then_some([
            enabled.wrapping_add(since),
            running.wrapping_add(since),
            value,
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(index: u32, capabilities: u64) -> UserPage {
        UserPage {
            index: index.into(),
            offset: 1000.into(),
            time_enabled: 90.into(),
            time_running: 50.into(),
            capabilities: capabilities.into(),
            pmc_width: 48.into(),
            time_shift: 2.into(),
            time_mult: 3.into(),
            time_offset: 295u64.wrapping_neg().into(),
            ..UserPage::default()
        }
    }

    #[test]
    fn a_register_is_signed_and_is_not_read_unless_the_counter_is_in_it() {
        let minus_one = |index| if index == 4 { (1 << 48) - 1 } else { panic!("the wrong register") };
        assert_eq!(page(5, 0b1100).read(minus_one, || 400), Some([95, 55, 999]));
        for unusable in [page(0, 0b1100), page(6, 0b1000), page(6, 0b0100)] {
            assert_eq!(unusable.read(minus_one, || 400), None);
        }
        let moved = page(5, 0b1100);
        assert_eq!(moved.read(|_| moved.lock.fetch_add(2, Relaxed).into(), || 400), None);
    }
}

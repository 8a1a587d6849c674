//! One thread's groups of events, and what they have counted.

use serde::{Deserialize, Serialize};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use wakeline_spool::counters::{CLOSE_ON_EXEC, ENABLE, Event, GROUP_HEAD_WORDS};

/// Each group as the kernel reads it, one after the other; or the difference of two such readings.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counts(pub Vec<u64>);

impl Counts {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect())
    }

    pub fn since(mut self, earlier: &Self) -> Self {
        self.0.iter_mut().zip(&earlier.0).for_each(|(word, earlier)| *word = word.saturating_sub(*earlier));
        self
    }

    pub fn add(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word = word.saturating_add(*other));
    }

    /// Whether the thread has been on a CPU: a thread's counters are enabled only there.
    pub fn has_run(&self) -> bool {
        self.0.get(1).is_some_and(|enabled_ns| *enabled_ns > 0)
    }
}

/// In the order of the plan's events.
pub struct Groups(pub Vec<OwnedFd>);

impl Groups {
    /// For a thread that cannot open its own.
    pub fn open(events: &[Event], tid: u32) -> io::Result<Self> {
        let (mut fds, mut leader) = (Vec::new(), -1);
        for event in events {
            let (attributes, group) = (event.attributes(), if event.leads != 0 { -1 } else { leader });
            // SAFETY: the attributes give their own size, and a descriptor that comes back is ours.
            unsafe {
                let fd = libc::syscall(
                    libc::SYS_perf_event_open,
                    attributes.as_ptr(),
                    tid,
                    -1,
                    group,
                    CLOSE_ON_EXEC,
                ) as i32;
                fds.push(if fd < 0 {
                    Err(io::Error::last_os_error())
                } else {
                    Ok(OwnedFd::from_raw_fd(fd))
                }?);
                leader = if event.leads != 0 { fd } else { leader };
            }
        }
        for (fd, _) in fds.iter().zip(events).filter(|(_, event)| event.leads != 0) {
            // SAFETY: the request takes only a number.
            unsafe { libc::ioctl(fd.as_raw_fd(), ENABLE as _, 0) };
        }
        Ok(Self(fds))
    }

    /// The totals since they were opened, which stay readable when the thread has gone.
    pub fn read(&self, events: &[Event]) -> Option<Counts> {
        let (mut bytes, mut first) = (Vec::new(), 0);
        for group in events.chunk_by(|_, next| next.leads == 0) {
            let start = bytes.len();
            bytes.resize(start + 8 * (GROUP_HEAD_WORDS + group.len()), 0);
            rustix::io::read(self.0.get(first)?, &mut bytes[start..])
                .ok()
                .filter(|read| start + read == bytes.len())?;
            first += group.len();
        }
        Some(Counts::from_bytes(&bytes))
    }
}

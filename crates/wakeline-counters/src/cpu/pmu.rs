//! Finds out what can be counted by counting it.

use super::Event;
use perf_event_open_sys::{bindings as perf, ioctls};
use std::hint::black_box;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

#[derive(Debug)]
pub enum Failure {
    Refused(io::Error),
    /// It opens, but never gets onto the CPU.
    NeverRuns,
    /// It runs, but does not count what certainly happened.
    StaysZero,
}

pub trait Pmu {
    /// Whether these can be counted at the same time, for one thread.
    fn try_group(&self, events: &[Event]) -> Result<(), Failure>;
    fn try_sampling(&self, event: Event, period: u64) -> io::Result<()>;
}

/// The real one.
pub struct Kernel;

/// Several turns of the kernel's rotation, in case others are counting too.
const PATIENCE_NS: u64 = 25_000_000;
/// Ends the trial where the enabled time itself stands still.
const MOST_READS: usize = 100_000;

impl Pmu for Kernel {
    fn try_group(&self, events: &[Event]) -> Result<(), Failure> {
        let group = start(events).map_err(Failure::Refused)?;
        let mut bytes = vec![0; 8 * (3 + events.len())];
        let mut failure = Failure::NeverRuns;
        for _ in 0..MOST_READS {
            (0..1000).for_each(|step| _ = black_box(step));
            rustix::io::read(&group[0], &mut bytes).map_err(|error| Failure::Refused(error.into()))?;
            let word = |index: usize| u64::from_ne_bytes(bytes.as_chunks().0[index]);
            let (enabled_ns, running_ns) = (word(1), word(2));
            if running_ns > 0 {
                if events
                    .iter()
                    .enumerate()
                    .all(|(index, event)| !event.always_rises() || word(3 + index) > 0)
                {
                    return Ok(());
                }
                failure = Failure::StaysZero;
            }
            if enabled_ns > PATIENCE_NS {
                break;
            }
        }
        Err(failure)
    }

    fn try_sampling(&self, event: Event, period: u64) -> io::Result<()> {
        let mut attributes = event.attributes();
        attributes.__bindgen_anon_1.sample_period = period;
        attributes.sample_type = perf::PERF_SAMPLE_IP.into();
        attributes.set_disabled(1);
        open(attributes, None).map(drop)
    }
}

impl Kernel {
    /// Whether this thread may read `event` with the `rdpmc` instruction.
    pub fn allows_rdpmc(&self, event: Event) -> io::Result<bool> {
        use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
        const CAP_USER_RDPMC: u64 = 1 << 2;
        let (group, length) = (start(&[event])?, rustix::param::page_size());
        // SAFETY: the kernel chooses a free place, and fills it with a `perf_event_mmap_page`.
        unsafe {
            let page = mmap(std::ptr::null_mut(), length, ProtFlags::READ, MapFlags::SHARED, &group[0], 0)?;
            let capabilities = page.cast::<perf::perf_event_mmap_page>().read().__bindgen_anon_1.capabilities;
            munmap(page, length)?;
            Ok(capabilities & CAP_USER_RDPMC != 0)
        }
    }
}

fn start(events: &[Event]) -> io::Result<Vec<OwnedFd>> {
    let mut group = Vec::new();
    for event in events {
        let mut attributes = event.attributes();
        attributes.read_format = (perf::PERF_FORMAT_GROUP
            | perf::PERF_FORMAT_TOTAL_TIME_ENABLED
            | perf::PERF_FORMAT_TOTAL_TIME_RUNNING)
            .into();
        attributes.set_disabled(group.is_empty().into());
        group.push(open(attributes, group.first())?);
    }
    let leader = group.first().ok_or(io::ErrorKind::InvalidInput)?;
    // SAFETY: the descriptor is an open event, and the request takes no pointer.
    match unsafe { ioctls::ENABLE(leader.as_raw_fd(), 0) } {
        0 => Ok(group),
        _ => Err(io::Error::last_os_error()),
    }
}

fn open(mut attributes: perf::perf_event_attr, leader: Option<&OwnedFd>) -> io::Result<OwnedFd> {
    let (leader, flags) = (leader.map_or(-1, AsRawFd::as_raw_fd), perf::PERF_FLAG_FD_CLOEXEC.into());
    // SAFETY: the attributes give their own size.
    let fd = unsafe { perf_event_open_sys::perf_event_open(&mut attributes, 0, -1, leader, flags) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

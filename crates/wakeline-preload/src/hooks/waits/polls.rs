//! `poll`, `select`, `epoll_wait` and their kin, which are named after the first descriptor that is ready.

use super::{Wait, epoll};
use crate::descriptors::{self, Descriptor};
use crate::hooks::{Argument, Frame};
use crate::memory::{Reader, element};
use crate::record::Subject;
use crate::thread::Thread;

/// How a call is told its descriptors.
#[derive(Clone, Copy)]
pub enum Watch {
    /// An array of `pollfd`, and its length.
    List,
    /// A count, and three `fd_set`s.
    Sets,
    Epoll,
}

#[derive(Clone, Copy)]
pub enum Timeout {
    Milliseconds(Argument),
    /// A `timespec` or a `timeval`.
    Pointed(Argument),
}

pub fn begin_wait(thread: &Thread, frame: &Frame, watch: Watch, timeout: Timeout) -> Wait {
    let mut reader = Reader::default();
    let blocks = match timeout {
        Timeout::Milliseconds(index) => frame.int(index) != 0,
        Timeout::Pointed(index) => reader.value(frame.argument(index)) != Some([0i64; 2]),
    };
    // So that a wait which never ends says what it is for.
    let has_one = blocks && matches!(watch, Watch::List) && frame.argument(1) == 1;
    let only = has_one.then(|| reader.value::<libc::pollfd>(frame.argument(0))).flatten();
    Wait::begin_if(blocks, thread, frame, subject(thread, only.map(|entry| entry.fd)))
}

pub fn end_wait(thread: &Thread, frame: &Frame, wait: Wait, watch: Watch, ready: i32) {
    if ready > 0 {
        // SAFETY: the call has succeeded.
        wait.end_on(thread, frame, subject(thread, unsafe { first_ready(frame, watch) }));
    } else if matches!(wait, Wait::Published { .. }) {
        wait.end_on(thread, frame, Subject::Nothing);
    }
}

pub fn subject(thread: &Thread, fd: Option<i32>) -> Subject {
    fd.filter(|fd| *fd >= 0).map_or(Subject::Nothing, |fd| Subject::Descriptor {
        fd,
        serial: descriptors::find(thread, fd).map_or(0, Descriptor::serial),
    })
}

/// # Safety
/// The kernel has just written its answer, and found a descriptor.
unsafe fn first_ready(frame: &Frame, watch: Watch) -> Option<i32> {
    // SAFETY: reads no further than the first descriptor that is ready.
    unsafe {
        match watch {
            Watch::List => (0..frame.argument(1) as u32 as usize)
                .map(|index| element::<libc::pollfd>(frame.argument(0), index))
                .find(|entry| entry.revents != 0)
                .map(|entry| entry.fd),
            Watch::Sets => (0..(frame.int(0) as usize).div_ceil(64)).find_map(|index| {
                let sets = (1..=3).map(|place| frame.argument(place)).filter(|set| *set != 0);
                let bits = sets.fold(0, |bits, set| bits | element::<u64>(set, index));
                (bits != 0).then(|| 64 * index as i32 + bits.trailing_zeros() as i32)
            }),
            Watch::Epoll => {
                epoll::descriptor_of(frame.int(0), element::<libc::epoll_event>(frame.argument(1), 0).u64)
            }
        }
    }
}

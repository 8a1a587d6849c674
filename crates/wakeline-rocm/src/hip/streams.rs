//! Which stream each launch went to. HIP's records of work name only a queue, and syncs name only streams.

use super::{Arguments, current_device};
use crate::work::Shape;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};
use wakeline_gpu::os;
use wakeline_gpu::syncs::Queue;

/// Forgetting a launch only loosens its work's bounds, and drops its shape.
const MAX_LAUNCHES: usize = 1 << 16;
/// `hipStreamLegacy` is 1 and `hipStreamPerThread` 2.
const FIRST_CREATED: u64 = 3;
const PER_THREAD: u64 = 2;

/// Stands for the stream of a launch whose arguments we do not read.
const ANY: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub struct Details {
    stream: Stream,
    /// Those whose syncs wait for its work.
    pub queues: Option<[Queue; 2]>,
    pub shape: Option<Shape>,
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stream {
    pub ordinal: u32,
    pub handle: u64,
}

impl Stream {
    pub fn is_per_thread(self) -> bool {
        self.handle == PER_THREAD
    }
}

pub struct Streams {
    /// The device of each that the program has created.
    created: BTreeMap<u64, u32>,
    captured: BTreeSet<u64>,
    launches: BTreeMap<i64, Details>,
    /// The last launch of each stream, until its work has come.
    awaited: BTreeMap<Stream, i64>,
    /// Whether some stream may wait for the null stream, and that for it.
    has_blocking: bool,
    null_launcher: Option<u32>,
}

/// Never held during a call to HIP, whose callbacks take it.
pub fn lock() -> MutexGuard<'static, Streams> {
    static STREAMS: Mutex<Streams> = Mutex::new(Streams {
        created: BTreeMap::new(),
        captured: BTreeSet::new(),
        launches: BTreeMap::new(),
        awaited: BTreeMap::new(),
        has_blocking: false,
        null_launcher: None,
    });
    crate::lock(&STREAMS)
}

/// While this is held, no stream is destroyed and no capture begins.
pub fn hold_still() -> MutexGuard<'static, ()> {
    static STILLNESS: Mutex<()> = Mutex::new(());
    crate::lock(&STILLNESS)
}

/// For a call that is about to do one of those.
pub fn change() -> MutexGuard<'static, Streams> {
    let _stillness = hold_still();
    lock()
}

pub(super) fn all_of(ordinal: u32) -> Queue {
    Queue::Context(ordinal.into())
}

impl Streams {
    /// `None` if it was created unseen.
    pub fn ordinal_of(&self, handle: u64) -> Option<u32> {
        if handle < FIRST_CREATED { Some(current_device()) } else { self.created.get(&handle).copied() }
    }

    pub(super) fn queues(&self, handle: u64) -> Option<[Queue; 2]> {
        let ordinal = self.ordinal_of(handle)?;
        // A compiler's flag can give each thread a null stream of its own, and a tracer is not told.
        let own = 1 << 63 | u64::from(ordinal) << 40 | u64::from(os::tid()) << 2 | handle;
        Some([all_of(ordinal), Queue::Stream(if handle < FIRST_CREATED { own } else { handle })])
    }

    /// False if it goes into a graph, and not to the device.
    pub(super) fn launch(&mut self, correlation: i64, arguments: &Arguments, is_wanted: bool) -> bool {
        if arguments.stream.is_some_and(|handle| self.captured.contains(&handle)) {
            return false;
        }
        let &Arguments { shape, bytes, .. } = arguments;
        let handle = arguments.stream.unwrap_or(ANY);
        let stream = Stream { ordinal: self.ordinal_of(handle).unwrap_or_else(current_device), handle };
        // See `queues` for why two threads' null streams may be two streams.
        self.has_blocking |= handle == PER_THREAD
            || handle < PER_THREAD && *self.null_launcher.get_or_insert(os::tid()) != os::tid();
        if is_wanted {
            self.launches.insert(correlation, Details { stream, queues: self.queues(handle), shape, bytes });
            self.awaited.insert(stream, correlation);
        }
        if self.launches.len() > MAX_LAUNCHES {
            self.launches.pop_first();
        }
        true
    }

    pub fn work_has_come(&mut self, correlation: i64) -> Option<Details> {
        let details = *self.launches.get(&correlation)?;
        self.expect_no_work(details.stream, correlation);
        Some(details)
    }

    /// The streams to ask after for the work of `stream`. A question about the null stream makes that wait for
    /// the blocking ones, and so them for each other, which no longer matters when the process is ending.
    pub fn to_ask(&self, stream: Stream, is_ending: bool) -> Vec<u64> {
        let null = (is_ending || !self.has_blocking).then_some(0);
        let created = self.created.iter().filter(|(_, ordinal)| **ordinal == stream.ordinal);
        match stream.handle {
            // A question about a stream would end its capture.
            _ if self.is_capturing() => Vec::new(),
            ANY => created.map(|(handle, _)| *handle).chain(null).collect(),
            PER_THREAD => Vec::new(),
            ..PER_THREAD => null.into_iter().collect(),
            handle => vec![handle],
        }
    }

    /// For a time in which we are not told of the program's calls.
    pub fn forget(&mut self) {
        self.created.clear();
        self.captured.clear();
        self.awaited.clear();
        self.has_blocking = true;
    }

    pub fn expect_no_work(&mut self, stream: Stream, correlation: i64) {
        if self.awaited.get(&stream) == Some(&correlation) {
            self.awaited.remove(&stream);
        }
    }

    /// Each with its last launch.
    pub fn awaited(&self) -> Vec<(Stream, i64)> {
        self.awaited.iter().map(|(stream, launch)| (*stream, *launch)).collect()
    }

    pub fn is_capturing(&self) -> bool {
        !self.captured.is_empty()
    }

    pub(super) fn create(&mut self, handle: u64, is_blocking: bool) {
        self.has_blocking |= is_blocking;
        self.created.insert(handle, current_device());
    }

    pub(super) fn destroy(&mut self, handle: u64) {
        self.created.remove(&handle);
        self.captured.remove(&handle);
        self.awaited.retain(|stream, _| stream.handle != handle);
    }

    pub(super) fn reset(&mut self, ordinal: u32) {
        self.created.retain(|_, device| *device != ordinal);
        self.awaited.retain(|stream, _| stream.ordinal != ordinal);
    }

    pub(super) fn capture_begins(&mut self, handle: u64) {
        self.captured.insert(handle);
    }

    pub(super) fn capture_ends(&mut self, handle: u64) {
        self.captured.remove(&handle);
    }
}

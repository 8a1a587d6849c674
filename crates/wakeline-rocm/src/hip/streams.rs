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

#[derive(Clone, Copy)]
pub struct Details {
    stream: Option<Stream>,
    /// Those whose syncs wait for its work.
    pub queues: Option<[Queue; 2]>,
    pub shape: Option<Shape>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stream {
    pub ordinal: u32,
    pub handle: u64,
}

impl Stream {
    pub fn is_null(self) -> bool {
        self.handle < PER_THREAD
    }
}

pub struct Streams {
    /// The device of each that the program has created.
    created: BTreeMap<u64, u32>,
    captured: BTreeSet<u64>,
    launches: BTreeMap<i64, Details>,
    /// The last launch of each stream, until its work has come.
    awaited: BTreeMap<Stream, i64>,
}

/// Never held during a call to HIP, whose callbacks take it.
pub fn lock() -> MutexGuard<'static, Streams> {
    static STREAMS: Mutex<Streams> = Mutex::new(Streams {
        created: BTreeMap::new(),
        captured: BTreeSet::new(),
        launches: BTreeMap::new(),
        awaited: BTreeMap::new(),
    });
    crate::lock(&STREAMS)
}

/// While this is held, no stream is destroyed and no capture begins.
pub fn hold_still() -> MutexGuard<'static, ()> {
    static STILLNESS: Mutex<()> = Mutex::new(());
    crate::lock(&STILLNESS)
}

/// For a call that is about to do one of those.
pub(super) fn change() -> MutexGuard<'static, Streams> {
    let _stillness = hold_still();
    lock()
}

pub(super) fn all_of(ordinal: u32) -> Queue {
    Queue::Context(ordinal.into())
}

impl Streams {
    fn find(&self, handle: u64) -> Option<Stream> {
        let ordinal = if handle < FIRST_CREATED { current_device() } else { *self.created.get(&handle)? };
        Some(Stream { ordinal, handle })
    }

    pub(super) fn queues(&self, handle: u64) -> Option<[Queue; 2]> {
        let Stream { ordinal, .. } = self.find(handle)?;
        // A compiler's flag can give each thread a null stream of its own, and a tracer is not told.
        let own = 1 << 63 | u64::from(ordinal) << 40 | u64::from(os::tid()) << 2 | handle;
        Some([all_of(ordinal), Queue::Stream(if handle < FIRST_CREATED { own } else { handle })])
    }

    /// False if it goes into a graph, and not to the device.
    pub(super) fn launch(&mut self, correlation: i64, arguments: &Arguments) -> bool {
        if arguments.stream.is_some_and(|handle| self.captured.contains(&handle)) {
            return false;
        }
        let stream = arguments.stream.and_then(|handle| self.find(handle));
        let queues = arguments.stream.and_then(|handle| self.queues(handle));
        self.launches.insert(correlation, Details { stream, queues, shape: arguments.shape });
        if self.launches.len() > MAX_LAUNCHES {
            self.launches.pop_first();
        }
        self.awaited.extend(stream.filter(|stream| stream.handle != PER_THREAD).zip(Some(correlation)));
        true
    }

    pub fn work_has_come(&mut self, correlation: i64) -> Option<Details> {
        let details = *self.launches.get(&correlation)?;
        details.stream.into_iter().for_each(|stream| self.expect_no_work(stream, correlation));
        Some(details)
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

    pub(super) fn create(&mut self, handle: u64) {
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

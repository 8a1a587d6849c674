//! The rows of `calls`: barriers, waits for tasks, and locks.

use super::Scope;
use crate::memory::TextBuffer;
use crate::record::{self, Object, Path, Subject};
use crate::thread::Thread;
use wakeline_spool::plugin::{Function, OpenCall};
use wakeline_spool::record::{Call, UNKNOWN};
use wakeline_spool::{Channel, Family, Op, Ticks};

/// Neither runtime says whether a lock was free, but taking a free one is much faster than this.
const CONTENDED_TICKS: u64 = 4000;
/// A barrier's `correlation` is its team's number above this many bits of its own.
const BARRIER_BITS: u32 = 24;

pub struct Kind {
    function: Function,
    channel: Channel,
}

macro_rules! kinds {
    ($($item:ident $name:literal $channel:ident,)*) => {$(
        pub static $item: Kind = Kind {
            function: Function { name: $name, family: Family::OpenMp, op: Op::Wait },
            channel: Channel::$channel,
        };
    )*};
}

kinds! {
    BARRIER "barrier" Barriers,
    WORKSHARE_BARRIER "workshare_barrier" Barriers,
    PARALLEL_BARRIER "parallel_barrier" Barriers,
    TASKWAIT "taskwait" Waits,
    TASKGROUP "taskgroup" Waits,
    CRITICAL "critical" Locks,
    ORDERED "ordered" Locks,
    LOCK "lock" Locks,
}

impl Kind {
    pub fn is_recorded(&self, thread: &Thread) -> bool {
        thread.spool().records(Channel::OpenMp) && thread.spool().is_enabled(self.channel)
    }

    /// The time, or zero if such a wait is not recorded now.
    pub fn stamp(&self, thread: &Thread) -> Ticks {
        if self.is_recorded(thread) { thread.now() } else { Ticks(0) }
    }
}

/// Not an `Option`, whose `None` need not be zeros.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Waiting {
    No = 0,
    Yes(Wait),
}

#[derive(Clone, Copy)]
pub struct Wait {
    kind: &'static Kind,
    site: usize,
    correlation: i64,
    progress: Progress,
}

#[derive(Clone, Copy)]
enum Progress {
    Published(OpenCall),
    /// Since this stamp. The thread may learn of the end much later, and must not seem to wait
    /// until then if it is killed, so nothing is written before.
    Withheld(Ticks),
}

impl Scope {
    pub fn begin_wait(&self, thread: &Thread, kind: &'static Kind, site: usize) {
        self.wait_as(thread, kind, site, Progress::Published(OpenCall::UNRECORDED));
    }

    /// A thread's part in a region ends where it reaches the last barrier.
    pub fn begin_last_barrier(&self, thread: &Thread, is_withheld: bool) {
        self.end_region(thread);
        let progress = if is_withheld {
            Progress::Withheld(Ticks(0))
        } else {
            Progress::Published(OpenCall::UNRECORDED)
        };
        self.wait_as(thread, &PARALLEL_BARRIER, self.site.get(), progress);
    }

    fn wait_as(&self, thread: &Thread, kind: &'static Kind, site: usize, progress: Progress) {
        let correlation = match kind.channel {
            // Outside a team there is nobody to wait for.
            Channel::Barriers if self.team.get() == 0 => return,
            Channel::Barriers => {
                let number = self.barriers_passed.replace(self.barriers_passed.get() + 1);
                ((self.team.get() << BARRIER_BITS) | (number % (1 << BARRIER_BITS))) as i64
            }
            _ => UNKNOWN,
        };
        self.wait.set(Waiting::Yes(Wait { kind, site, correlation, progress }));
        self.resume_wait(thread);
    }

    pub fn resume_wait(&self, thread: &Thread) {
        let Waiting::Yes(wait @ Wait { kind, site, correlation, .. }) = self.wait.get() else { return };
        let progress = match wait.progress {
            Progress::Withheld(_) => Progress::Withheld(kind.stamp(thread)),
            Progress::Published(_) if kind.is_recorded(thread) => Progress::Published(
                record::begin(thread, &kind.function, site, Subject::Nothing, correlation).0,
            ),
            Progress::Published(_) => Progress::Published(OpenCall::UNRECORDED),
        };
        self.wait.set(Waiting::Yes(Wait { progress, ..wait }));
    }

    pub fn pause_wait(&self, thread: &Thread) {
        if let Waiting::Yes(wait) = self.wait.get() {
            wait.finish(thread, thread.now());
        }
    }

    pub fn end_wait(&self, thread: &Thread, end: Ticks) {
        if let Waiting::Yes(wait) = self.wait.replace(Waiting::No) {
            wait.finish(thread, end);
        }
    }

    pub fn is_at_last_barrier(&self) -> bool {
        matches!(self.wait.get(), Waiting::Yes(wait) if core::ptr::eq(wait.kind, &PARALLEL_BARRIER))
    }
}

impl Wait {
    fn finish(&self, thread: &Thread, end: Ticks) {
        match self.progress {
            Progress::Published(open) => {
                record::finish(thread, &OpenCall { call: Call { end, ..open.call }, ..open }, || ())
            }
            Progress::Withheld(Ticks(0)) => {}
            Progress::Withheld(start) => self.record_past(thread, Subject::Nothing, start, end),
        }
    }

    fn record_past(&self, thread: &Thread, subject: Subject, start: Ticks, end: Ticks) {
        let (mut open, _) = record::begin(thread, &self.kind.function, self.site, subject, self.correlation);
        let is_rewritten = thread.with_lane(|lane| {
            (lane.place() == open.place).then_some(())?;
            lane.with_room(0)?.complete_call(&Call { start, end: Ticks(end.0.max(start.0)), ..open.call });
            Some(())
        });
        // A signal handler has written since, so the start must stay as it was published.
        if is_rewritten.is_none() {
            open.call.end = open.call.start;
            record::finish(thread, &open, || ());
        }
    }
}

/// For a lock that the thread asked for at the stamp `start`. Its `address` is zero if unknown.
pub fn lock_taken(thread: &Thread, kind: &'static Kind, site: usize, address: usize, start: Ticks) {
    if start == Ticks(0) {
        return;
    }
    let end = thread.now();
    if end.0.saturating_sub(start.0) < CONTENDED_TICKS {
        return;
    }
    let mut name = [0u8; 24];
    let object = if address == 0 {
        // SAFETY: the array outlives the buffer, and its last byte stays zero.
        let mut text = unsafe { TextBuffer::new(name.as_mut_ptr(), name.len() - 1) };
        text.push(kind.function.name.as_bytes());
        Subject::Path { path: Path::Searched { name: text.bytes().as_ptr() as usize }, serial: 0 }
    } else {
        Subject::Object(Object::at(address, false))
    };
    Wait { kind, site, correlation: UNKNOWN, progress: Progress::Withheld(start) }
        .record_past(thread, object, start, end);
}

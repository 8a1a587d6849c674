//! The row of one wait or wake.

use super::locks;
use crate::hooks::Frame;
use crate::record::{self, Subject};
use crate::thread::Thread;
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::{Call, UNKNOWN, WaitEnd};
use wakeline_spool::{Op, Ticks, WaitOutcome};

#[derive(Clone, Copy)]
pub enum Wait {
    Unrecorded,
    /// In the spool already, so that it shows if it never ends.
    Published {
        site: u8,
        start: Ticks,
    },
    /// A call that cannot block. It gets a row only if it finds something.
    Deferred {
        subject: Subject,
        start: Ticks,
    },
}

impl Wait {
    pub fn begin(thread: &Thread, frame: &Frame, subject: Subject) -> Self {
        Self::begin_round(thread, frame, subject, None)
    }

    pub fn begin_if(blocks: bool, thread: &Thread, frame: &Frame, subject: Subject) -> Self {
        if blocks {
            Self::begin(thread, frame, subject)
        } else {
            Self::Deferred { subject, start: thread.now() }
        }
    }

    pub fn begin_round(thread: &Thread, frame: &Frame, subject: Subject, round: Option<u32>) -> Self {
        let start = thread.now();
        if frame.hook.function.op == Op::Wait {
            locks::before_blocking(thread, start);
        }
        append(thread, frame, &subject, round.map_or(UNKNOWN, i64::from), start, Ticks(0))
            .map_or(Self::Unrecorded, |site| Self::Published { site, start })
    }

    pub fn end(self, thread: &Thread, frame: &Frame) {
        match self {
            Self::Deferred { subject, .. } => self.end_on(thread, frame, subject),
            _ => self.complete(thread, frame, WaitOutcome::Kept, &Subject::Nothing),
        }
    }

    /// With the `subject` that has turned out to end it.
    pub fn end_on(self, thread: &Thread, frame: &Frame, subject: Subject) {
        match self {
            Self::Deferred { start, .. } => {
                append(thread, frame, &subject, UNKNOWN, start, thread.now());
            }
            _ => self.complete(thread, frame, WaitOutcome::Renamed, &subject),
        }
    }

    /// For a call that has found nothing, which is a row only if it could block.
    pub fn end_in_vain(self, thread: &Thread, frame: &Frame) {
        self.complete(thread, frame, WaitOutcome::Kept, &Subject::Nothing);
    }

    /// For a call that was refused without waiting.
    pub fn withdraw(self, thread: &Thread, frame: &Frame) {
        self.complete(thread, frame, WaitOutcome::Withdrawn, &Subject::Nothing);
    }

    fn complete(self, thread: &Thread, frame: &Frame, outcome: WaitOutcome, subject: &Subject) {
        // The child of a fork within the call leaves the row to its parent.
        if let Self::Published { site, start } = self
            && thread.owner.get().image == frame.image
        {
            let end = thread.now();
            record::append_on(thread, subject, |file| WaitEnd { site, file, outcome, start, end });
        }
    }
}

fn append(
    thread: &Thread,
    frame: &Frame,
    subject: &Subject,
    position: i64,
    start: Ticks,
    end: Ticks,
) -> Option<u8> {
    let call = |site, file| Call { site, file, errno: 0, start, position, bytes: UNKNOWN, end };
    record::append_at_site(thread, (&frame.hook.function, frame.caller), subject, Loss::Event, call)
}

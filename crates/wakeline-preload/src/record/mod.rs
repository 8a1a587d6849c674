//! Putting records in the spool.

mod call;
mod definitions;
mod lane;
mod mappings;
mod modules;
pub mod near;
mod object;
mod path;
mod ranges;

pub use call::{append_at_site, append_often, append_on, begin, begin_code, begin_from, finish};
pub use definitions::Subject;
pub use lane::{Lanes, expect_other_stacks};
pub use mappings::forget_mappings;
pub use modules::{forget_modules, generation, object_at};
pub use object::{Object, identity_of, is_in_module};
pub use path::Path;

use crate::memory::{TextBuffer, strings};
use crate::thread::Thread;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::Trouble;
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::{Fixed, MAX_TEXT_BYTES, Notice, UNKNOWN};

impl Thread {
    /// False means that the record found no room, and was counted as lost.
    #[inline(always)]
    pub fn append_words(&self, fixed: &[u64], text: &[u8], loss: Loss) -> bool {
        let text = &text[..text.len().min(MAX_TEXT_BYTES)];
        self.append_built(fixed, text.len(), loss, |buffer| buffer.push(text))
    }

    /// The same, with text that `fill` writes in place. `capacity` is at most [`MAX_TEXT_BYTES`].
    #[inline(always)]
    pub fn append_built(
        &self,
        fixed: &[u64],
        capacity: usize,
        loss: Loss,
        fill: impl FnOnce(&mut TextBuffer),
    ) -> bool {
        let stored = self.with_lane(
            #[inline(always)]
            |lane| {
                lane.reserve(self, fixed.len() + capacity.div_ceil(8))?;
                lane.append(fixed, capacity, fill);
                Some(())
            },
        );
        if stored.is_none() {
            self.spool().count_loss(loss);
        }
        stored.is_some()
    }

    #[inline(always)]
    pub fn append_event(&self, record: &impl Fixed, text: &[u8]) -> bool {
        self.append_words(record.words().as_ref(), text, Loss::Event)
    }

    /// For a record that is no row in itself, and is written whatever the gate says.
    pub fn append_detail(&self, record: &impl Fixed, text: &[u8]) {
        #[inline(never)]
        fn append(thread: &Thread, fixed: &[u64], text: &[u8]) {
            thread.append_words(fixed, text, Loss::Detail);
        }
        append(self, record.words().as_ref(), text);
    }

    pub fn notice(&self, trouble: Trouble, cause: &[u8]) {
        self.append_detail(&Notice { trouble, count: UNKNOWN, at: self.now() }, cause);
    }
}

/// A diagnostic that a process gives once.
pub struct Complaint(AtomicBool, Trouble, &'static str);

impl Complaint {
    pub const fn new(trouble: Trouble, cause: &'static str) -> Self {
        Self(AtomicBool::new(false), trouble, cause)
    }

    #[cold]
    pub fn make(&self, thread: &Thread) {
        // Looking first spares threads that keep coming here a contended write.
        if !self.0.load(Relaxed) && !self.0.swap(true, Relaxed) {
            thread.notice(self.1, self.2.as_bytes());
        }
    }
}

/// Appends a record whose text is a program's path and its arguments.
pub fn command<R: Fixed>(thread: &Thread, record: &R, program: Path, argv: usize) {
    let argument_bytes: usize =
        strings(argv, MAX_TEXT_BYTES).take(MAX_TEXT_BYTES).map(|word| word.len() + 1).sum();
    let capacity = (Path::MAX_BYTES + argument_bytes).min(MAX_TEXT_BYTES);
    thread.append_built(record.words().as_ref(), capacity, Loss::Detail, |text| {
        program.write(thread, text);
        text.push(b"\0");
        for word in strings(argv, MAX_TEXT_BYTES).take(MAX_TEXT_BYTES) {
            text.push(word);
            text.push(b"\0");
        }
    });
}

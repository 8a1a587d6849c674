//! Which of the user's Python functions a thread was in lately, for the sites of its calls.

use crate::clock::EpochNs;
use foldhash::HashMap;
use std::collections::VecDeque;
use std::ops::Range;
use wakeline_sample::{PythonFrame, Stack, ThreadId};
use wakeline_trace::Text;
use wakeline_trace::tables::Site;

const KEPT_FOR_THREAD: usize = 512;
/// Past this, those that have not been seen for a while are forgotten.
const MAX_THREADS: usize = 4096;
const A_WHILE_NS: i64 = 5_000_000_000;

/// A pid namespace, and a tid in it.
pub type ThreadKey = (u32, u32);

/// Each thread's are in the order of time.
#[derive(Default)]
pub struct Sightings(HashMap<ThreadKey, VecDeque<(Range<EpochNs>, PythonFrame)>>);

impl Sightings {
    pub fn note(&mut self, thread: &ThreadId, when: Range<EpochNs>, stack: &Stack) {
        // Of equals, this takes the innermost.
        let Some(frame) = stack.python.iter().max_by_key(|frame| nearness(frame.function.file())) else {
            return;
        };
        let key = (thread.namespace, thread.tid);
        if self.0.len() >= MAX_THREADS && !self.0.contains_key(&key) {
            self.0
                .retain(|_, seen| seen.back().is_some_and(|(last, _)| when.end.since(last.end) < A_WHILE_NS));
        }
        let seen = self.0.entry(key).or_default();
        if seen.len() == KEPT_FOR_THREAD {
            seen.pop_front();
        }
        seen.push_back((when, frame.clone()));
    }

    /// The caller of a call that lasted so long, if the thread was seen meanwhile.
    pub fn during(&self, thread: ThreadKey, call: Range<EpochNs>) -> Option<Site> {
        let seen = self.0.get(&thread)?;
        let (when, frame) = seen.get(seen.partition_point(|(when, _)| when.start < call.start))?;
        (when.end <= call.end).then(|| python_site(frame))
    }
}

/// The user's own code is nearest, then installed packages, and then the standard library.
fn nearness(file: &str) -> u8 {
    match () {
        _ if file.contains("/site-packages/") || file.contains("/dist-packages/") => 1,
        _ if ["/lib/python3", "/lib64/python3"].iter().any(|folder| file.contains(folder)) => 0,
        _ if file.starts_with("<frozen ") => 0,
        _ => 2,
    }
}

pub fn python_site(frame: &PythonFrame) -> Site {
    Site {
        site: Text::escape(frame.function.name().as_bytes()),
        site_file: Text::escape(frame.function.file().as_bytes()),
        site_line: frame.line.map(i64::from),
    }
}

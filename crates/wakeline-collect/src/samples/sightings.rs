//! Which of the user's own functions a thread was in lately, for the sites of its calls.

use crate::clock::EpochNs;
use foldhash::HashMap;
use std::collections::VecDeque;
use std::ops::Range;
use wakeline_sample::ThreadId;
use wakeline_trace::tables::Site;

const KEPT_FOR_THREAD: usize = 512;
/// Past this, those that have not been seen for a while are forgotten.
const MAX_THREADS: usize = 4096;
const A_WHILE_NS: i64 = 5_000_000_000;

/// A pid namespace, and a tid in it.
pub type ThreadKey = (u32, u32);

#[derive(Default)]
pub struct Sightings {
    /// Each thread's are in the order of time.
    threads: HashMap<ThreadKey, VecDeque<(Range<EpochNs>, Site)>>,
    shortest_ns: Option<i64>,
}

impl Sightings {
    pub fn note(&mut self, thread: &ThreadId, when: Range<EpochNs>, site: Site) {
        let key = (thread.namespace, thread.tid);
        if self.threads.len() >= MAX_THREADS && !self.threads.contains_key(&key) {
            self.threads
                .retain(|_, seen| seen.back().is_some_and(|(last, _)| when.end.since(last.end) < A_WHILE_NS));
        }
        self.shortest_ns = Some(self.shortest_ns().min(when.end.since(when.start)));
        let seen = self.threads.entry(key).or_default();
        if seen.len() == KEPT_FOR_THREAD {
            seen.pop_front();
        }
        seen.push_back((when, site));
    }

    /// No call that is over sooner holds a sighting.
    pub fn shortest_ns(&self) -> i64 {
        self.shortest_ns.unwrap_or(i64::MAX)
    }

    /// The caller of a call that lasted so long, if the thread was seen meanwhile.
    pub fn during(&self, thread: ThreadKey, call: Range<EpochNs>) -> Option<Site> {
        let seen = self.threads.get(&thread)?;
        let (when, site) = seen.get(seen.partition_point(|(when, _)| when.start < call.start))?;
        (when.end <= call.end).then(|| site.clone())
    }
}

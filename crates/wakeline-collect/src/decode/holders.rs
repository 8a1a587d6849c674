//! Who was last seen to hold each lock, for the waits that never end.

use super::slots::CallSite;
use super::thread::{Outcome, Thread, push_call, span};
use crate::clock::EpochNs;
use crate::output::Rows;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use wakeline_spool::record::UNKNOWN;
use wakeline_trace::Text;
use wakeline_trace::tables::Origin;

/// Past this, the locks that are free are forgotten, or failing that all of them.
const MAX_LOCKS: usize = 1024;

#[derive(Serialize, Deserialize)]
pub struct OpenHold {
    pub tid: u32,
    /// Whether the thread is another process's.
    pub is_foreign: bool,
    pub site: CallSite,
    pub start: EpochNs,
}

/// The latest news of each lock, by its `object`. Threads' chunks are read in any order.
#[derive(Default, Serialize, Deserialize)]
pub struct Holders(HashMap<String, (EpochNs, Option<OpenHold>)>);

impl Holders {
    /// With no `hold`, the lock was let go `at` that time.
    pub fn note(&mut self, lock: &Text, at: EpochNs, hold: Option<OpenHold>) {
        let Some(lock) = lock.get() else { return };
        if let Some(known) = self.0.get_mut(lock) {
            if at >= known.0 {
                *known = (at, hold);
            }
            return;
        }
        if self.0.len() >= MAX_LOCKS {
            self.0.retain(|_, (_, hold)| hold.is_some());
            if self.0.len() >= MAX_LOCKS / 2 {
                self.0.clear();
            }
        }
        self.0.insert(lock.into(), (at, hold));
    }

    /// An unfinished hold for each lock that one of `threads` is still waiting for.
    pub fn push_rows<'a>(
        &self,
        threads: impl Iterator<Item = &'a Thread>,
        rows: &mut Rows,
        origin: &Origin,
        end: EpochNs,
    ) {
        let unknown = Origin { host: origin.host.clone(), ..Origin::default() };
        for lock in threads.flat_map(Thread::awaited).collect::<HashSet<_>>() {
            if let Some((_, Some(hold))) = lock.get().and_then(|lock| self.0.get(lock)) {
                let outcome = Outcome {
                    span: span(hold.tid, hold.start, end, false),
                    position: UNKNOWN,
                    bytes: UNKNOWN,
                    errno: 0,
                };
                push_call(rows, if hold.is_foreign { &unknown } else { origin }, &hold.site, lock, outcome);
            }
        }
    }
}

//! The launches of one image, from when their calls are read until their work has come.

use super::store::{Id, Recent, saved_as_tuple};
use serde::{Deserialize, Serialize};

saved_as_tuple! {
    Launch {
        tid: u32,
        /// As in its row of `calls`.
        start: i64,
        credit: Id,
        is_graph: bool,
    }
}

/// By correlation.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Launches {
    unanswered: Recent<Launch, { 1 << 16 }>,
    /// One call can give several rows.
    answered: Recent<Launch, 512>,
    /// A graph's rows may come over a long time, while other streams run much else.
    graphs: Recent<Launch, 1024>,
    /// By tid, the start of the last launch that has had work.
    last_answered: Recent<i64, 1024>,
}

impl Launches {
    /// A call may be noted twice: when it begins, and when it has returned.
    pub fn note(&mut self, correlation: i64, launch: Launch) {
        if self.answered.get(correlation).or(self.graphs.get(correlation)).is_none() {
            self.unanswered.insert(correlation, launch);
        }
    }

    pub fn expect_no_work(&mut self, correlation: i64) {
        self.unanswered.remove(correlation);
    }

    /// The launch of some work that has come.
    pub fn answer(&mut self, correlation: i64) -> Option<Launch> {
        let Some(launch) = self.unanswered.remove(correlation) else {
            let graph = self.graphs.get(correlation).inspect(|graph| self.graphs.insert(correlation, *graph));
            return graph.or_else(|| self.answered.get(correlation));
        };
        if launch.is_graph {
            self.graphs.insert(correlation, launch);
        } else {
            self.answered.insert(correlation, launch);
        }
        if self.is_past_last_answer(&launch) {
            self.last_answered.insert(launch.tid.into(), launch.start);
        }
        Some(launch)
    }

    fn is_past_last_answer(&self, launch: &Launch) -> bool {
        self.last_answered.get(launch.tid.into()).is_none_or(|last| last < launch.start)
    }

    /// A launch that later ones have overtaken is taken to have had no work, as a prefetch has none.
    pub fn count_trailing(&self) -> usize {
        self.unanswered.values().filter(|launch| self.is_past_last_answer(launch)).count()
    }

    pub fn credits(&self) -> impl Iterator<Item = Id> {
        let all = self.unanswered.values().chain(self.answered.values()).chain(self.graphs.values());
        all.map(|launch| launch.credit)
    }
}

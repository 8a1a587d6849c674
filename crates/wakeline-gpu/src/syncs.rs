//! Remembers which launches each sync has waited for, which bounds their work whatever the device's clock says.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasherDefault, DefaultHasher};
use wakeline_spool::Ticks;

type Map<Key, Value> = HashMap<Key, Value, BuildHasherDefault<DefaultHasher>>;

/// Forgetting a sync only loosens a bound.
const MAX_SYNCS: usize = 1 << 17;
const MAX_EVENTS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Queue {
    /// All the streams of a context or a device.
    Context(u64),
    Stream(u64),
}

/// The work of a queue whose launches had returned by a certain time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backlog {
    pub queue: Queue,
    pub launched_by: Ticks,
}

pub struct Syncs {
    /// Each sync's `launched_by` and end. Both rise.
    by_queue: Map<Queue, VecDeque<(Ticks, Ticks)>>,
    /// The queue of each, oldest first.
    order: VecDeque<Queue>,
    events: Map<u64, Backlog>,
}

impl Syncs {
    pub(crate) const fn new() -> Self {
        let hasher = BuildHasherDefault::new;
        Self {
            by_queue: Map::with_hasher(hasher()),
            order: VecDeque::new(),
            events: Map::with_hasher(hasher()),
        }
    }

    /// Calls must come in the order of `at`.
    pub fn has_finished(&mut self, backlog: Backlog, at: Ticks) {
        let syncs = self.by_queue.entry(backlog.queue).or_default();
        if syncs.back().is_some_and(|(launched_by, _)| *launched_by >= backlog.launched_by) {
            return;
        }
        syncs.push_back((backlog.launched_by, at));
        self.order.push_back(backlog.queue);
        if self.order.len() > MAX_SYNCS
            && let Some(oldest) = self.order.pop_front()
            && let Some(syncs) = self.by_queue.get_mut(&oldest)
        {
            syncs.pop_front();
            if syncs.is_empty() {
                self.by_queue.remove(&oldest);
            }
        }
    }

    /// The end of the first sync that waited for this.
    pub fn first_after(&self, backlog: Backlog) -> Option<Ticks> {
        let syncs = self.by_queue.get(&backlog.queue)?;
        let first = syncs.partition_point(|(launched_by, _)| *launched_by < backlog.launched_by);
        syncs.get(first).map(|(_, end)| *end)
    }

    /// `None` if a wait for the event tells nothing.
    pub fn set_event(&mut self, event: u64, backlog: Option<Backlog>) {
        if self.events.len() == MAX_EVENTS {
            self.events.clear();
        }
        match backlog {
            Some(backlog) => self.events.insert(event, backlog),
            None => self.events.remove(&event),
        };
    }

    pub fn event(&self, event: u64) -> Option<Backlog> {
        self.events.get(&event).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn backlog(stream: u64, launched_by: u64) -> Backlog {
        Backlog { queue: Queue::Stream(stream), launched_by: Ticks(launched_by) }
    }

    #[test]
    fn work_is_bounded_by_the_first_sync_that_began_after_its_launch() {
        let mut syncs = Syncs::new();
        // The third waits for an old event, and so tells nothing new.
        for (stream, launched_by, end) in [(1, 10, 20), (2, 15, 21), (1, 5, 25), (1, 30, 40)] {
            syncs.has_finished(backlog(stream, launched_by), Ticks(end));
        }
        let ends = [(1, 4), (1, 10), (1, 11), (1, 31), (2, 11), (3, 1)]
            .map(|(stream, launched)| syncs.first_after(backlog(stream, launched)).map(|end| end.0));
        assert_eq!(ends, [Some(20), Some(20), Some(40), None, Some(21), None]);
    }

    #[test]
    fn endless_streams_take_bounded_memory() {
        let mut syncs = Syncs::new();
        (0..2 * MAX_SYNCS as u64)
            .for_each(|number| syncs.has_finished(backlog(number, number), Ticks(number)));
        assert_eq!(syncs.by_queue.len(), MAX_SYNCS);
    }
}

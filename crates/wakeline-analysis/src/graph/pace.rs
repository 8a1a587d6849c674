//! Which thread sets the job's pace at each time: the one that ends last, of those that do
//! something. Where it only waits for others to finish, one of those does.

use super::timeline::{ActorId, Need};
use super::{Graph, Leg, Pause};
use foldhash::HashSet;
use std::collections::BTreeMap;
use std::ops::Range;

/// Fewer waits than this are a hand-over, and no supply.
pub(crate) const LEAST_FEEDS: usize = 4;
/// An actor with less of its time to itself does nothing but wait.
pub(super) const LEAST_OWN_SHARE: f64 = 0.02;

impl Graph {
    /// The actor's waits for what other threads hand it, with their places.
    pub fn feeds_of(&self, actor: ActorId) -> impl Iterator<Item = usize> {
        self.places_of(actor).filter(|&place| {
            let pause = &self.pauses[place];
            pause.wait.need.is_feed() && self.release(pause).is_some()
        })
    }

    fn does_something(&self, id: ActorId) -> bool {
        let (actor, midlife) = (self.actor(id), self.actor(id).midlife());
        let works =
            self.own_ns(id, midlife.clone()) as f64 >= LEAST_OWN_SHARE * (midlife.end - midlife.start) as f64;
        !actor.is_device() && ((works && !self.is_idle(id)) || self.is_rank(id) || self.lives_on_feeds(id))
    }

    /// A launcher that copies its children's output is fed too, but by other programs.
    fn lives_on_feeds(&self, id: ActorId) -> bool {
        let actor = self.actor(id);
        let is_from_kin = |pause: &&Pause| {
            self.release(pause).is_some_and(|source| self.actor(source.actor).program == actor.program)
        };
        let feeds = self.feeds_of(id).map(|place| &self.pauses[place]).filter(is_from_kin);
        let mut lengths: Vec<_> = feeds.map(|pause| pause.wait.length()).collect();
        lengths.sort_unstable();
        let but_the_longest = &lengths[..lengths.len().saturating_sub(LEAST_FEEDS - 1)];
        actor.is_main_thread() && 5 * but_the_longest.iter().sum::<i64>() > actor.life()
    }

    /// Stretches that do not overlap, in order of time.
    pub fn pace_setters(&self) -> Vec<Leg> {
        let joins = self.pauses.iter().filter(|pause| pause.wait.need == Need::Thread);
        let joined: HashSet<_> =
            joins.flat_map(|pause| self.sources_of(pause)).map(|source| source.actor).collect();
        let mut candidates: Vec<_> =
            (0..self.actors.len() as ActorId).filter(|&id| self.does_something(id)).collect();
        // A thread that nobody joins is cut off by its process's end, and says nothing by ending late.
        candidates
            .sort_by_key(|id| (self.actor(*id).is_main_thread() || joined.contains(id), self.actor(*id).end));

        let extent = self.extent();
        let slight = (extent.end - extent.start) / 100;
        let (mut open, mut setters) = (BTreeMap::from([(extent.end, extent.start)]), Vec::new());
        for &actor in candidates.iter().rev() {
            for span in self.working_spans(actor, slight) {
                let gaps = open.range(span.start + 1..).take_while(|(_, start)| **start < span.end);
                for (end, start) in gaps.map(|(end, start)| (*end, *start)).collect::<Vec<_>>() {
                    open.remove(&end);
                    let taken = start.max(span.start)..end.min(span.end);
                    open.extend(
                        [(taken.start, start), (end, taken.end)]
                            .into_iter()
                            .filter(|(end, start)| start < end),
                    );
                    setters.push(Leg { actor, span: taken, pause: None });
                }
            }
        }
        setters.sort_by_key(|leg| leg.span.start);
        setters
    }

    /// Its life, less its long waits for others to finish.
    fn working_spans(&self, id: ActorId, slight: i64) -> Vec<Range<i64>> {
        let is_fed = self.feeds_of(id).nth(LEAST_FEEDS - 1).is_some();
        let (mut spans, mut since) = (Vec::new(), self.actor(id).start);
        for wait in self.pauses_of(id).iter().map(|pause| &pause.wait) {
            let is_handed_over =
                matches!(wait.need, Need::Thread | Need::Child) || (wait.need.is_feed() && !is_fed);
            if is_handed_over && wait.length() > slight {
                spans.push(since..wait.start);
                since = wait.end;
            }
        }
        spans.push(since..self.actor(id).end);
        spans.retain(|span| !span.is_empty());
        spans
    }
}

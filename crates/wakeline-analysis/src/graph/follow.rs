//! Goes back from a moment, through each wait to whoever ended it.

use super::timeline::{ActorId, Need};
use super::{Graph, Profile};
use std::collections::BTreeSet;
use std::ops::Range;

/// A piece of a path.
pub(crate) struct Leg {
    pub actor: ActorId,
    pub span: Range<i64>,
    /// The pause that it lies in, if it is a lag: the time from a release until the waiter went on.
    pub pause: Option<usize>,
}

impl Leg {
    pub fn length(&self) -> i64 {
        self.span.end - self.span.start
    }
}

impl Graph {
    /// Visits what `actor` was really waiting for during that time, the latest first.
    pub fn follow(&self, mut actor: ActorId, during: Range<i64>, mut visit: impl FnMut(Leg)) {
        let mut now = during.end;
        let mut step = |actor, now: &mut i64, back_to: i64, pause| {
            let span = back_to.max(during.start)..*now;
            *now = span.start.min(span.end);
            if !span.is_empty() {
                visit(Leg { actor, span, pause });
            }
        };
        // The pauses passed since the path last met a release, and the latest of their starts.
        let (mut unreleased, mut latest_start) = (BTreeSet::new(), i64::MIN);
        while now > during.start {
            let begun = self.pauses_of(actor).partition_point(|pause| pause.wait.start < now);
            let Some(place) = self.places_of(actor).take(begun).next_back() else { return };
            let pause = &self.pauses[place];
            step(actor, &mut now, pause.wait.end, None);
            // A background thread that had a lock for a moment was not awaited before that.
            let is_passing =
                |holder| pause.wait.need.is_lock() && self.is_idle(holder) && pause.wait.start > during.start;
            match self.release(pause).filter(|source| source.actor != actor && !is_passing(source.actor)) {
                Some(source) => {
                    latest_start = latest_start.max(pause.wait.start);
                    // Actors that wait for each other in a ring have done so since the last of them began.
                    let is_ring = source.at >= now && !unreleased.insert(place);
                    let released = if is_ring { latest_start } else { source.at };
                    if is_ring || released < now {
                        (unreleased, latest_start) = (BTreeSet::new(), i64::MIN);
                    }
                    // Each turn goes back a little, so that equal times cannot hold it.
                    let released = released.min(now - 1);
                    step(actor, &mut now, released, Some(place));
                    actor = source.actor;
                }
                None if pause.wait.need == Need::Birth => return,
                None => step(actor, &mut now, pause.wait.start, Some(place)),
            }
        }
    }

    /// Adds the work on that path, `factor` times over.
    pub fn profile_path(&self, actor: ActorId, during: Range<i64>, factor: f64, profile: &mut Profile) {
        self.follow(actor, during, |leg| {
            if leg.pause.is_none() {
                self.profile(leg.actor, leg.span, factor, profile);
            }
        });
    }
}

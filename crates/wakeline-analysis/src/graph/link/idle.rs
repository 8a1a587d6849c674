//! Launchers, heartbeats and spare workers last as long as the rest of the job, however long that is.

use crate::graph::pace::LEAST_OWN_SHARE;
use crate::graph::timeline::{Need, Timeline};
use crate::graph::{Actor, Pause, Source, overlap};
use foldhash::HashSet;

/// An actor with this many exchanges with others takes part in the work, though it sleeps.
const LEAST_EXCHANGES: u32 = 4;

#[derive(Clone, Default)]
struct Habits {
    slept_ns: i64,
    /// In waits that nothing in the job is seen to end, or that a child's end does.
    listened_ns: i64,
    /// In waits of any other kind, leaving out the actor's start and end.
    waited_ns: i64,
    exchanges: u32,
    is_working: bool,
}

pub(super) fn find(timeline: &Timeline, pauses: &[Pause], sources: &[Source]) -> Vec<bool> {
    let mut habits = vec![Habits::default(); timeline.actors.len()];
    for Pause { wait, sources: places } in pauses {
        let own = &mut habits[wait.actor as usize];
        own.is_working |= wait.need.is_communication() || matches!(wait.need, Need::Launch | Need::Device);
        if wait.need != Need::Sleep {
            own.waited_ns += overlap(&wait.span(), &timeline.actors[wait.actor as usize].midlife());
        }
        match (wait.need, places.clone().last()) {
            (Need::Sleep, _) => own.slept_ns += wait.length(),
            (Need::Runtime, _) => {}
            (Need::Thread | Need::Child, _) | (_, None) => own.listened_ns += wait.length(),
            (Need::Gil, _) => {}
            (_, Some(last)) => {
                own.exchanges += 1;
                habits[sources[last as usize].actor as usize].exchanges += 1;
            }
        }
    }
    let relayed_ns = longest_relayed_waits(&timeline.actors, pauses, sources);
    habits.iter_mut().zip(relayed_ns).for_each(|(habits, ns)| habits.listened_ns += ns);
    let parents: HashSet<_> = timeline.actors.iter().filter_map(|actor| actor.parent).collect();
    let is_idle = |(actor, habits): (&Actor, Habits)| {
        let supervises = actor.party.process.is_some_and(|process| parents.contains(&process));
        // A job of one process that waits for the outside world is not idle: that wait is its work.
        let has_company = supervises || !actor.is_main_thread();
        let listens = has_company && habits.listened_ns * 2 > actor.life();
        let midlife = actor.midlife();
        let relays = has_company
            && habits.waited_ns as f64 > (1.0 - LEAST_OWN_SHARE) * (midlife.end - midlife.start) as f64;
        let dozes = (has_company || actor.parent.is_some())
            && habits.exchanges < LEAST_EXCHANGES
            && (habits.slept_ns + habits.listened_ns) as f64 > 0.95 * actor.life() as f64;
        !habits.is_working && (listens || relays || dozes)
    };
    timeline.actors.iter().zip(habits).map(is_idle).collect()
}

/// A launcher's main thread may leave the listening to another. Only one wait counts, since many are a supply.
fn longest_relayed_waits(actors: &[Actor], pauses: &[Pause], sources: &[Source]) -> Vec<i64> {
    let mut longest = vec![0; actors.len()];
    for Pause { wait, sources: places } in pauses.iter().filter(|pause| pause.wait.need.is_feed()) {
        let Some(last) = places.clone().last() else { continue };
        let (own, relay) = (wait.actor as usize, sources[last as usize].actor as usize);
        if actors[own].is_main_thread() && actors[relay].party.process == actors[own].party.process {
            longest[own] = wait.length().max(longest[own]);
        }
    }
    longest
}

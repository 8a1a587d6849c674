//! Python and Rust build their locks from semaphores and futexes, which have no rows for a holder.

use crate::graph::timeline::{Need, Seen, Timeline};
use crate::graph::{Pause, Source};
use foldhash::HashSet;

/// What tells a lock from a queue is that whoever lets a waiter through waits there at other times.
pub(super) fn tell_from_semaphores(pauses: &mut [Pause], sources: &[Source], timeline: &Timeline) {
    let function = |site: u32| timeline.sites[site as usize].function.as_deref();
    let conditions = timeline.samples.iter().filter(|sample| sample.seen == Seen::BlockedOnCondition);
    let conditions: HashSet<_> =
        conditions.map(|sample| (function(sample.site), timeline.sites[sample.site as usize].line)).collect();
    let is_candidate = |pause: &Pause| {
        let site = pause.wait.site;
        pause.wait.need == Need::Semaphore
            && !pause.sources.is_empty()
            && !conditions.contains(&(function(site), timeline.sites[site as usize].line))
    };
    let (mut at_object, mut at_site) = (HashSet::default(), HashSet::default());
    for Pause { wait, .. } in pauses.iter().filter(|pause| is_candidate(pause)) {
        at_object.insert((wait.actor, wait.key));
        at_site.extend((wait.site != 0).then_some((wait.actor, wait.site)));
    }
    for pause in pauses.iter_mut().filter(|pause| is_candidate(pause)) {
        let waker = sources[pause.sources.start as usize].actor;
        if at_object.contains(&(waker, pause.wait.key)) || at_site.contains(&(waker, pause.wait.site)) {
            pause.wait.need = Need::Lock;
        }
    }
}

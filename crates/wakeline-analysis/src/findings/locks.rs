//! Threads queue on a lock while its holder works.

use super::{Activity, Cause, Finding, FindingKind, Inquiry};
use crate::graph::{ActorId, Profile};
use std::collections::{BTreeMap, BTreeSet};

pub(super) fn contention(inquiry: &Inquiry) -> Vec<Finding> {
    let graph = inquiry.graph;
    let mut locks = BTreeMap::<_, Vec<usize>>::new();
    for (place, pause) in graph.pauses.iter().enumerate() {
        if pause.wait.need.is_lock() && graph.release(pause).is_some() {
            // One in the heap has another name in each process and each run, but the same code takes it.
            let name = graph.text(pause.wait.object).filter(|name| !name.contains(":["));
            let taker = name.is_none().then(|| inquiry.function(pause.wait.site));
            locks.entry((name, taker)).or_default().push(place);
        }
    }
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for places in inquiry.candidates(locks.into_values(), |places| inquiry.waited_ns(places)) {
        let keys = |places: &[usize]| {
            places.iter().map(|&place| graph.pauses[place].wait.key).collect::<BTreeSet<_>>()
        };
        match groups.iter_mut().find(|known| !keys(known).is_disjoint(&keys(&places))) {
            Some(same_lock) => same_lock.extend(places),
            None => groups.push(places),
        }
    }
    groups.iter().filter_map(|places| examine(inquiry, places)).collect()
}

fn examine(inquiry: &Inquiry, places: &[usize]) -> Option<Finding> {
    let graph = inquiry.graph;
    let wait = |place: &usize| &graph.pauses[*place].wait;
    // Many waiters see the same hold, which counts once.
    let (mut holds, mut passed_on_ns) = (Vec::new(), 0);
    for place in places.iter().step_by(places.len().div_ceil(20_000)) {
        let mut is_holding = true;
        graph.follow(wait(place).actor, wait(place).span(), |leg| match leg.pause {
            Some(place) if !wait(&place).need.is_lock() => {
                is_holding = false;
                passed_on_ns += leg.length();
            }
            Some(_) => {}
            None if is_holding => holds.push((leg.actor, leg.span.start, leg.span.end)),
            None => passed_on_ns += leg.length(),
        });
    }
    // Idle workers queue on the lock of an empty queue, whose holder waits too.
    if holds.iter().map(|hold| hold.2 - hold.1).sum::<i64>() < passed_on_ns {
        return None;
    }
    holds.sort_unstable();
    let (mut profile, mut counted) = (Profile::default(), (0, i64::MIN));
    for (actor, start, end) in holds {
        let start = if counted.0 == actor { start.max(counted.1) } else { start };
        if start < end {
            graph.profile(actor, start..end, 1.0, &mut profile);
            counted = (actor, end);
        }
    }
    // A holder that has lost its CPU holds any lock for long.
    if profile.ns_of(|_, activity| activity == Activity::Runnable) > 2.0 * profile.work_ns() {
        return None;
    }
    let blame = Some(inquiry.blame(&profile)).filter(|blame| blame.function.is_some());
    let blame =
        blame.unwrap_or_else(|| super::blame::Blame { activity: None, ..inquiry.blame_waits(places) });

    let waiters: BTreeSet<_> = places.iter().map(|place| wait(place).actor).collect();
    let first = graph.actor(wait(&places[0]).actor);
    let is_private = !graph.text(wait(&places[0]).object).is_some_and(|name| name.starts_with("shared:"));
    let together = waiters
        .iter()
        .filter(|actor| !is_private || graph.actor(**actor).party.process == first.party.process);
    let saving_ns = inquiry.saving(|fix| places.iter().for_each(|&place| fix.cut(place)));
    let cause = Cause::Lock {
        object: inquiry.text(wait(&places[0]).object).filter(|name| !name.contains(":[")),
        threads: together.count().max(2),
        waits: inquiry.whole(places.len() as i64),
        activity: blame.activity,
    };
    Some(Finding {
        kind: FindingKind::LockContention,
        saving_ns: saving_ns.min(spare_time(inquiry, places)),
        culprit: blame.site,
        cause,
        examples: inquiry.examples_of_pauses(places),
    })
}

/// Holders that compute can overlap only as far as there are CPUs to spare.
fn spare_time(inquiry: &Inquiry, places: &[usize]) -> i64 {
    let graph = inquiry.graph;
    let waits = || places.iter().map(|&place| &graph.pauses[place].wait);
    let span =
        waits().map(|wait| wait.start).min().unwrap_or(0)..waits().map(|wait| wait.end).max().unwrap_or(0);
    let one = graph.pauses[places[0]].wait.actor;
    let Some(cpus) = graph.host_of(one).cpus else { return i64::MAX };
    let is_near = |actor: &ActorId| {
        !graph.actor(*actor).is_device() && graph.actor(*actor).party.host == graph.actor(one).party.host
    };
    let doings = (0..graph.actors.len() as ActorId).filter(is_near).flat_map(|actor| graph.doings_of(actor));
    let computing = doings.filter(|doing| doing.activity == Activity::Computing && span.contains(&doing.end));
    inquiry
        .whole(span.end - span.start - computing.map(|doing| doing.ns).sum::<i64>() / i64::from(cpus.max(1)))
}

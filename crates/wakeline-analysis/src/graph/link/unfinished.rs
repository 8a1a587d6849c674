//! Whom each wait that never ended was waiting for.

use super::matching::Matcher;
use crate::graph::timeline::{ActorId, Need, Wait};
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;

pub(crate) struct Unfinished {
    pub wait: Wait,
    pub awaited: Option<ActorId>,
}

/// The waits must be in order. An actor's outermost is the one that is given.
pub(super) fn find(matcher: &Matcher, waits: &[Wait]) -> Vec<Unfinished> {
    let mut last: Vec<Wait> = Vec::new();
    for own in waits.chunk_by(|one, next| one.actor == next.actor) {
        // One that was jumped out of is unfinished too, but its thread went on.
        let end = own.iter().map(|wait| wait.end).max();
        last.extend(own.iter().find(|wait| !wait.is_finished && Some(wait.end) == end));
    }
    if last.is_empty() {
        return Vec::new();
    }
    let actors = &matcher.timeline.actors;
    let mut members = HashMap::<_, Vec<ActorId>>::default();
    let mut ranks = BTreeMap::new();
    for wait in waits
        .iter()
        .filter(|wait| wait.need.is_communication() || matches!(wait.need, Need::Barrier | Need::Runtime))
    {
        let known = members.entry(wait.object).or_default();
        known.extend((known.last() != Some(&wait.actor)).then_some(wait.actor));
        ranks.extend(actors[wait.actor as usize].party.rank.map(|rank| (rank, wait.actor)));
    }
    let all_ranks: Vec<_> = ranks.values().copied().collect();
    let mut threads = HashMap::<_, Vec<ActorId>>::default();
    (0..).zip(actors).for_each(|(id, actor)| threads.entry(actor.party.process).or_default().push(id));

    let mut absentees = HashMap::default();
    let mut absentee = |wait: &Wait| {
        *absentees.entry(wait.key).or_insert_with(|| {
            let arrived: HashSet<_> =
                matcher.signals_of(wait.key).iter().map(|signal| signal.actor).collect();
            let process = actors[wait.actor as usize].party.process;
            let others = if wait.is_of_ranks() { &all_ranks } else { &threads[&process] };
            let known = members.get(&wait.object).into_iter().flatten().copied();
            known.chain(others.iter().copied()).find(|actor| !arrived.contains(actor))
        })
    };
    let explained = last.into_iter().map(|mut wait| {
        matcher.resolve(&mut wait);
        let holder = || matcher.signals_of(wait.key).iter().find(|hold| hold.is_held).map(|hold| hold.actor);
        let awaited = match wait.need {
            Need::Lock => holder(),
            Need::Collective | Need::Barrier => absentee(&wait),
            Need::Message | Need::Receiver | Need::Request => ranks.get(&wait.peer.into()).copied(),
            // Whoever ended such a wait before.
            _ => matcher.last_source(&wait, i64::MIN).map(|source| source.actor),
        };
        Unfinished { wait, awaited }
    });
    explained.collect()
}

//! The thread that sets the pace keeps waiting for what others hand it.

use super::blame::heaviest;
use super::{Activity, Cause, Finding, FindingKind, Inquiry};
use crate::graph::{ActorId, LEAST_FEEDS, Need, Profile};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A waiter that does less than this between its waits only collects the results.
const COLLECTOR_SHARE: f64 = 0.03;
const PARALLEL_COLLECTOR_SHARE: f64 = 0.08;
const COMPUTING_SHARE: f64 = 0.6;
/// An actor with less of the awaited work only passes things on.
const PRODUCER_SHARE: f64 = 0.05;

pub(super) fn of_input(inquiry: &Inquiry) -> Vec<Finding> {
    let graph = inquiry.graph;
    let setters: BTreeSet<_> = inquiry.pace_setters.iter().map(|leg| leg.actor).collect();
    let fed = setters.into_iter().map(|actor| (actor, graph.feeds_of(actor).collect::<Vec<_>>()));
    let candidates = inquiry.candidates(fed.filter(|(_, feeds)| feeds.len() >= LEAST_FEEDS), |(_, feeds)| {
        inquiry.waited_ns(feeds)
    });
    let mut findings: Vec<Finding> = Vec::new();
    for finding in candidates.iter().filter_map(|(waiter, feeds)| examine(inquiry, *waiter, feeds)) {
        if findings.iter().all(|known| known.culprit.function != finding.culprit.function) {
            findings.push(finding);
        }
    }
    findings
}

fn examine(inquiry: &Inquiry, waiter: ActorId, feeds: &[usize]) -> Option<Finding> {
    let graph = inquiry.graph;
    let wait = |place: &usize| &graph.pauses[*place].wait;
    let span = wait(feeds.first()?).start..wait(feeds.last()?).end;
    let waited_ns = inquiry.waited_ns(feeds);
    let (mut profile, mut awaited) = (Profile::default(), BTreeMap::<ActorId, i64>::new());
    let mut locked_ns = 0;
    for place in feeds {
        graph.follow(waiter, wait(place).span(), |leg| match leg.pause {
            None if leg.actor != waiter => {
                *awaited.entry(leg.actor).or_default() += leg.length();
                graph.profile(leg.actor, leg.span, 1.0, &mut profile);
            }
            Some(place) if graph.pauses[place].wait.need == Need::Gil => locked_ns += leg.length(),
            _ => {}
        });
    }
    let awaited_ns: i64 = awaited.values().sum();
    // Waiting for a thread that launches work, as PyTorch's autograd does, is waiting for the GPU.
    let launches =
        |actor: &ActorId| graph.actor(*actor).is_device() || super::gpu::is_launcher(graph, *actor);
    awaited.retain(|actor, ns| !launches(actor) && *ns as f64 >= PRODUCER_SHARE * awaited_ns as f64);
    if awaited.values().sum::<i64>() * 2 < awaited_ns.max(1) + locked_ns {
        return None;
    }
    let producer = *awaited.iter().max_by_key(|(_, ns)| **ns)?.0;
    let blame = inquiry.blame(&profile);

    // Others that do the same work would be mended too, though they may never have been the last.
    let is_like = |actor: &ActorId| {
        let is_rank = graph.pauses_of(*actor).iter().any(|pause| pause.wait.need.is_communication());
        let does_it =
            || graph.doings_of(*actor).iter().any(|doing| inquiry.function(doing.site) == blame.function);
        *actor != waiter && !is_rank && blame.function.is_some() && does_it()
    };
    let like = (0..graph.actors.len() as ActorId).filter(is_like);
    let producers: BTreeSet<_> = like.chain(awaited.into_keys()).collect();

    let computing = profile.ns_of(|_, activity| activity == Activity::Computing);
    if computing >= COMPUTING_SHARE * profile.work_ns()
        && only_delegates(inquiry, waiter, feeds, &producers, &span)
    {
        return None;
    }
    let saving_ns = inquiry.saving(|fix| {
        for &producer in &producers {
            fix.shorten(producer, span.clone(), i64::MAX);
        }
    });
    let own = graph.actor(waiter).party.rank;
    let count = producers.iter().filter(|actor| graph.actor(**actor).party.rank == own).count().max(1);
    let own_ns = span.end - span.start - waited_ns;
    let needed =
        (own_ns > 0).then(|| (count as f64 * (span.end - span.start) as f64 / own_ns as f64).ceil() as usize);
    let need =
        heaviest(feeds.iter().map(|place| (wait(place).need == Need::Room, wait(place).length() as f64)));
    let cause = Cause::Starved {
        waiter: inquiry.party(waiter),
        waits_in: inquiry
            .blame_sites(feeds.iter().map(|place| (wait(place).site, wait(place).length())))
            .site,
        waits: inquiry.whole(feeds.len() as i64),
        waited_ns: inquiry.whole(waited_ns),
        producer: inquiry.party(producer),
        producers: count,
        producers_needed: needed.filter(|needed| *needed <= 64 * count),
        activity: blame.activity,
        share: blame.ns / profile.work_ns().max(1.0),
        is_backed_up: need.is_some_and(|most| most.0),
    };
    let examples = inquiry.examples_of_pauses(feeds);
    Some(Finding { kind: FindingKind::InputStarvation, saving_ns, culprit: blame.site, cause, examples })
}

/// Whether the others' computing is the job itself: the waiter only collects it, or hands it out to
/// a team and waits for all of it.
fn only_delegates(
    inquiry: &Inquiry,
    waiter: ActorId,
    feeds: &[usize],
    producers: &BTreeSet<ActorId>,
    span: &Range<i64>,
) -> bool {
    let graph = inquiry.graph;
    let length = (span.end - span.start).max(1) as f64;
    let runnable = graph
        .doings_of(waiter)
        .iter()
        .filter(|doing| doing.activity == Activity::Runnable && span.contains(&doing.end));
    let own_ns = graph.own_ns(waiter, span.clone()) - runnable.map(|doing| doing.ns).sum::<i64>();
    let working_ns: i64 = producers.iter().map(|&producer| graph.own_ns(producer, span.clone())).sum();
    let is_team = working_ns as f64 > 1.3 * inquiry.waited_ns(feeds) as f64 && producers.len() > 1;
    // A team that is handed its work stands still while the waiter does its own.
    let (mut between_ns, mut overlapped_ns) = (0, 0);
    for pair in feeds.windows(2) {
        let between = graph.pauses[pair[0]].wait.end..graph.pauses[pair[1]].wait.start;
        between_ns += between.end - between.start;
        overlapped_ns += producers
            .iter()
            .take(8)
            .map(|&producer| graph.own_ns(producer, between.clone()))
            .max()
            .unwrap_or(0);
    }
    let least_share = if is_team { PARALLEL_COLLECTOR_SHARE } else { COLLECTOR_SHARE };
    (own_ns as f64) < least_share * length || (is_team && 2 * overlapped_ns < between_ns)
}

//! The thread that sets the pace keeps waiting for what others hand it.

use super::blame::heaviest;
use super::{Activity, Cause, Finding, FindingKind, Inquiry};
use crate::graph::{ActorId, Graph, LEAST_FEEDS, Need, Profile, overlap};
use crate::runtime::Owner;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use wakeline_trace::stack::Frame;

/// A waiter that does less than this between its waits only collects the results.
const COLLECTOR_SHARE: f64 = 0.03;
const PARALLEL_COLLECTOR_SHARE: f64 = 0.08;
const COMPUTING_SHARE: f64 = 0.6;
const LEAST_RUNTIME_SHARE: f64 = 0.25;
/// An actor with less of the awaited work, beside the one with the most, only passes things on.
const PRODUCER_SHARE: f64 = 0.05;
/// What they read from pipes is the output of commands that they call, as in `$(...)`.
const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish"];

pub(super) fn of_input(inquiry: &Inquiry) -> Vec<Finding> {
    let graph = inquiry.graph;
    let mut paces = BTreeMap::<ActorId, Vec<&Range<i64>>>::new();
    inquiry.pace_setters.iter().for_each(|leg| paces.entry(leg.actor).or_default().push(&leg.span));
    paces.retain(|actor, _| {
        !graph.text(graph.actor(*actor).program).is_some_and(|name| SHELLS.contains(&name))
    });
    // A producer sets the pace while it makes the first item. Its later waits for room are as they should be.
    let fed = paces.into_iter().map(|(actor, spans)| {
        let sets_pace = |place: &usize| {
            let wait = &graph.pauses[*place].wait;
            spans
                .get(spans.partition_point(|span| span.end <= wait.start))
                .is_some_and(|span| span.start < wait.end)
        };
        (actor, without_joins(graph, graph.feeds_of(actor).filter(sets_pace).collect()))
    });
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

/// Python joins a thread by waiting on a semaphore, after one wait for its start. A few such waits are no part of a supply.
fn without_joins(graph: &Graph, mut feeds: Vec<usize>) -> Vec<usize> {
    let release = |place: &usize| graph.release(&graph.pauses[*place]);
    let mut counts = BTreeMap::<ActorId, usize>::new();
    feeds.iter().filter_map(release).for_each(|source| *counts.entry(source.actor).or_default() += 1);
    let is_join = |place: &usize| {
        release(place).is_some_and(|source| {
            let lives_on_ns = graph.actor(source.actor).end - source.at;
            counts[&source.actor] <= 2 && lives_on_ns <= graph.pauses[*place].wait.length() / 8
        })
    };
    if feeds.iter().filter(|place| is_join(place)).count() < LEAST_FEEDS {
        feeds.retain(|place| !is_join(place));
    }
    feeds
}

fn examine(inquiry: &Inquiry, waiter: ActorId, feeds: &[usize]) -> Option<Finding> {
    let graph = inquiry.graph;
    let wait = |place: &usize| &graph.pauses[*place].wait;
    let (feeds, start) = after_start_up(inquiry, feeds)?;
    let span = start..wait(feeds.last()?).end;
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
    let launches = |actor: &ActorId| graph.actor(*actor).is_device() || inquiry.launchers.contains(actor);
    let most_ns = awaited.values().copied().max()?;
    awaited.retain(|actor, ns| !launches(actor) && *ns as f64 >= PRODUCER_SHARE * most_ns as f64);
    if awaited.values().sum::<i64>() * 2 < awaited_ns.max(1) + locked_ns {
        return None;
    }
    let producer = *awaited.iter().max_by_key(|(_, ns)| **ns)?.0;
    let blame = inquiry.blame(&profile);
    let share = blame.ns / profile.work_ns().max(1.0);
    // Such a wait is the hand-over itself, and there is nothing of the user's to change.
    let frame =
        Frame { name: blame.function.unwrap_or_default(), file: blame.site.file.as_deref(), line: None };
    if share < LEAST_RUNTIME_SHARE && Owner::of(&frame) == Owner::PythonRuntime {
        return None;
    }

    // Others that do the same work would be mended too, though they may never have been the last.
    let is_like = |actor: &ActorId| {
        let does_it =
            || graph.doings_of(*actor).iter().any(|doing| inquiry.function(doing.site) == blame.function);
        *actor != waiter && !graph.is_rank(*actor) && blame.function.is_some() && does_it()
    };
    let like: Vec<_> = (0..graph.actors.len() as ActorId).filter(is_like).collect();
    let producers: BTreeSet<_> = like.iter().copied().chain(awaited.into_keys()).collect();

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
    let count = at_once(inquiry, like.iter().filter(|actor| graph.actor(**actor).party.rank == own), &span);
    let own_ns = span.end - span.start - waited_ns;
    let needed =
        (own_ns > 0).then(|| (count as f64 * (span.end - span.start) as f64 / own_ns as f64).ceil() as usize);
    let need =
        heaviest(feeds.iter().map(|place| (wait(place).need == Need::Room, wait(place).length() as f64)));
    let cause = Cause::Starved {
        waiter: inquiry.party(waiter),
        waits_in: inquiry.blame_waits(feeds).site,
        waits: inquiry.whole(feeds.len() as i64),
        waited_ns: inquiry.whole(waited_ns),
        producer: inquiry.party(producer),
        producers: count,
        producers_needed: needed.filter(|needed| *needed <= 64 * count),
        activity: blame.activity,
        share,
        is_backed_up: need.is_some_and(|most| most.0),
    };
    let examples = inquiry.examples_of_pauses(feeds);
    Some(Finding { kind: FindingKind::InputStarvation, saving_ns, culprit: blame.site, cause, examples })
}

/// An early wait that dwarfs the later ones, and is for other work, is for the producers to start.
/// Gives the waits after it, and the time at which the work may have begun.
fn after_start_up<'a>(inquiry: &Inquiry, feeds: &'a [usize]) -> Option<(&'a [usize], i64)> {
    let wait = |place: &usize| &inquiry.graph.pauses[*place].wait;
    let awaited = |places: &[usize]| {
        let mut profile = Profile::default();
        places
            .iter()
            .map(wait)
            .for_each(|wait| inquiry.graph.profile_path(wait.actor, wait.span(), 1.0, &mut profile));
        profile
    };
    for early in (0..2 * LEAST_FEEDS).take(feeds.len().saturating_sub(LEAST_FEEDS)).rev() {
        let (first, later) = (wait(&feeds[early]), &feeds[early + 1..]);
        let mut lengths: Vec<_> = later.iter().map(|place| wait(place).length()).collect();
        let long = *lengths.select_nth_unstable(later.len() * 9 / 10).1;
        let is_other_work = || {
            let usual = inquiry.blame(&awaited(later)).function;
            2.0 * awaited(&feeds[early..=early]).ns_of(|site, _| inquiry.function(site) == usual)
                < first.length() as f64
        };
        if first.length() > 3 * long && is_other_work() {
            return Some((later, first.end - long));
        }
    }
    Some((feeds, wait(feeds.first()?).start))
}

/// How many of them there are at a time.
fn at_once<'a>(inquiry: &Inquiry, actors: impl Iterator<Item = &'a ActorId>, span: &Range<i64>) -> usize {
    let lives: f64 = actors.map(|actor| overlap(&inquiry.graph.extent_of(*actor), span) as f64).sum();
    ((lives / (span.end - span.start).max(1) as f64).round() as usize).max(1)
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
    let is_team = working_ns as f64 > 1.3 * inquiry.waited_ns(feeds) as f64
        && at_once(inquiry, producers.iter(), span) > 1;
    // A team that is handed its work stands still while the waiter does its own.
    let (mut between_ns, mut overlapped_ns) = (0, 0);
    for pair in feeds.windows(2) {
        let between = graph.pauses[pair[0]].wait.end..graph.pauses[pair[1]].wait.start;
        between_ns += between.end - between.start;
        // Of producers that come and go, only the next is there.
        let next = graph
            .release(&graph.pauses[pair[1]])
            .map(|source| source.actor)
            .filter(|actor| producers.contains(actor));
        overlapped_ns += producers
            .iter()
            .take(8)
            .chain(&next)
            .map(|&producer| graph.own_ns(producer, between.clone()))
            .max()
            .unwrap_or(0);
    }
    let least_share = if is_team { PARALLEL_COLLECTOR_SHARE } else { COLLECTOR_SHARE };
    (own_ns as f64) < least_share * length || (is_team && 2 * overlapped_ns < between_ns)
}

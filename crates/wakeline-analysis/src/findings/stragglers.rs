//! Ranks or threads wait for one that has more to do since they last met.

use super::blame::heaviest;
use super::rounds::{Round, rounds};
use super::{Activity, Cause, Finding, FindingKind, Inquiry};
use crate::graph::{ActorId, Graph, Need, Profile};
use foldhash::HashSet;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

/// The excess must be this share of the function's time, or it may be the machine's unevenness.
/// Less will do if it is always the same one that is late.
const LEAST_EXCESS: f64 = 0.35;
const LEAST_STEADY_EXCESS: f64 = 0.2;
const STEADY_SHARE: f64 = 0.8;
/// So many places of waiting are each searched for a culprit of their own.
const MOST_SITES: usize = 8;

pub(super) fn find(inquiry: &Inquiry) -> Vec<Finding> {
    let graph = inquiry.graph;
    let mut groups = BTreeMap::<_, Vec<Round>>::new();
    for round in rounds(graph) {
        let wait = &graph.pauses[round.place].wait;
        let is_of_threads =
            graph.actor(wait.actor).party.process == graph.actor(round.last().0).party.process;
        // Threads that have nothing to do until one is through with a serial part are merely idle.
        let have_work = round.waiters.iter().any(|(_, span)| 20 * (span.end - span.start) >= round.last().2);
        if have_work || !is_of_threads {
            groups.entry(is_of_threads).or_default().push(round);
        }
    }
    let groups = groups.into_values().flat_map(|rounds| by_culprit(inquiry, rounds));
    let groups = inquiry.candidates(groups, |rounds| gaps_ns(rounds));
    groups.iter().filter_map(|rounds| examine(inquiry, rounds)).collect()
}

fn gaps_ns<'a>(rounds: impl IntoIterator<Item = &'a Round>) -> i64 {
    rounds.into_iter().map(|round| round.last().2).sum()
}

/// Waits at several places are one finding, unless a function clearly accounts for one place alone.
fn by_culprit(inquiry: &Inquiry, rounds: Vec<Round>) -> Vec<Vec<Round>> {
    let mut sites = BTreeMap::<_, Vec<Round>>::new();
    for round in rounds {
        let wait = &inquiry.graph.pauses[round.place].wait;
        sites.entry((wait.site, wait.call)).or_default().push(round);
    }
    let mut sites: Vec<_> = sites.into_values().collect();
    sites.sort_by_cached_key(|rounds| Reverse(gaps_ns(rounds)));
    let mut groups: Vec<(Option<&str>, Vec<Round>)> = Vec::new();
    for (place, rounds) in sites.into_iter().enumerate() {
        let gaps_ns = gaps_ns(&rounds);
        let blame = (place < MOST_SITES && inquiry.may_matter(gaps_ns))
            .then(|| inquiry.blame(&excess(inquiry.graph, &rounds).0));
        let function = blame
            .filter(|blame| place == 0 || 2.0 * blame.ns > gaps_ns as f64)
            .and_then(|blame| blame.function);
        match groups.iter_mut().find(|known| function.is_none() || known.0 == function) {
            Some(known) => known.1.extend(rounds),
            None => groups.push((function, rounds)),
        }
    }
    groups.into_iter().map(|(_, rounds)| rounds).collect()
}

/// What the late ones did beyond the waiters, and all that they did.
fn excess<'a>(graph: &Graph, rounds: impl IntoIterator<Item = &'a Round>) -> (Profile, Profile) {
    // A device that is late may have been waiting for its host.
    let profile = |actor: ActorId, span: &Range<i64>, factor: f64, profile: &mut Profile| match graph
        .actor(actor)
        .is_device()
    {
        true => graph.profile_path(actor, span.clone(), factor, profile),
        false => graph.profile(actor, span.clone(), factor, profile),
    };
    let (mut of_late, mut of_waiters) = (Profile::default(), Profile::default());
    for round in rounds {
        let (late, span, _) = round.last();
        profile(*late, span, 1.0, &mut of_late);
        for (waiter, span) in &round.waiters {
            profile(*waiter, span, 1.0 / round.waiters.len() as f64, &mut of_waiters);
        }
    }
    (of_late.beyond(&of_waiters, 1.0), of_late)
}

fn examine(inquiry: &Inquiry, rounds: &[Round]) -> Option<Finding> {
    let graph = inquiry.graph;
    // A round in which nobody waited long would only add the samples' noise.
    let rounds: Vec<_> = rounds
        .iter()
        .filter(|round| 20 * round.last().2 >= round.last().1.end - round.last().1.start)
        .collect();
    let (excess, of_late) = excess(graph, rounds.iter().copied());
    let blame = inquiry.blame(&excess);
    let gaps_ns = gaps_ns(rounds.iter().copied());
    let (late, late_ns) = heaviest(rounds.iter().map(|round| (round.last().0, round.last().2 as f64)))?;
    let share = late_ns / gaps_ns as f64;
    let own_ns = of_late
        .ns_of(|site, activity| inquiry.function(site) == blame.function && activity != Activity::Runnable);
    let is_sampled = of_late.work_ns() > 0.0;
    let least_excess =
        if share >= STEADY_SHARE && rounds.len() > 4 { LEAST_STEADY_EXCESS } else { LEAST_EXCESS };
    // With no more work in all, it is chance in which function the samples fell.
    let is_chance = excess.work_ns() < 0.25 * blame.ns.min(gaps_ns as f64);
    let is_noise = if is_sampled {
        is_chance || blame.ns < least_excess * own_ns.max(1.0)
    } else {
        share < STEADY_SHARE
    };
    if is_noise || is_farm(graph, &rounds) {
        return None;
    }

    // The rest of the gaps is another's doing: a lock's, the scheduler's, or that of a rank further on.
    let explained = if is_sampled { (excess.work_ns().max(blame.ns) / gaps_ns as f64).min(1.0) } else { 1.0 };
    let is_shared = blame.ns < 0.95 * own_ns;
    let saving_ns = inquiry.saving(|fix| {
        for round in &rounds {
            // The excess of an OpenMP loop does not go away, but to the others.
            let is_loop = is_shared
                && graph
                    .text(graph.pauses[round.place].wait.call)
                    .is_some_and(|call| !call.contains("pthread") && call.ends_with("barrier"));
            let kept_ns = if is_loop { round.shared_ns } else { 0 };
            for (actor, span, gap_ns) in &round.late {
                fix.shorten(*actor, span.clone(), ((gap_ns - kept_ns).max(0) as f64 * explained) as i64);
            }
        }
    });
    let own = || rounds.iter().filter(|round| round.last().0 == late);
    let wait = |round: &Round| graph.pauses[round.place].wait;
    let ((waiter, call), _) =
        heaviest(own().map(|round| ((wait(round).actor, wait(round).call), round.last().2 as f64)))?;
    let cause = Cause::Late {
        waiter: inquiry.party(waiter),
        call: inquiry.text(call),
        late: inquiry.party(late),
        share,
        times: inquiry.whole(own().count() as i64),
        excess_ns: inquiry.whole(blame.ns as i64),
        activity: blame.activity,
    };
    let examples = inquiry.examples(rounds.iter().map(|round| (wait(round).actor, wait(round).span())));
    Some(Finding { kind: FindingKind::Straggler, saving_ns, culprit: blame.site, cause, examples })
}

/// A rank that only hands out work and collects it from several others is not held up by them.
fn is_farm(graph: &Graph, rounds: &[&Round]) -> bool {
    let Some((waiter, _)) = heaviest(rounds.iter().map(|round| (round.waiters[0].0, round.last().2 as f64)))
    else {
        return false;
    };
    let is_message = |round: &&&Round| {
        graph.pauses[round.place].wait.need == Need::Message && round.waiters[0].0 == waiter
    };
    let senders: HashSet<_> = rounds.iter().filter(is_message).map(|round| round.last().0).collect();
    let (own_ns, waited_ns) = rounds.iter().filter(is_message).fold((0, 0), |(own_ns, waited_ns), round| {
        (own_ns + graph.own_ns(waiter, round.waiters[0].1.clone()), waited_ns + round.last().2)
    });
    senders.len() > 1 && 10 * own_ns < waited_ns
}

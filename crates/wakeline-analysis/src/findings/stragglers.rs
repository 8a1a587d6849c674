//! Ranks or threads wait for one that has more to do since they last met.

use super::blame::heaviest;
use super::{Activity, Cause, Finding, FindingKind, Inquiry};
use crate::graph::{ActorId, Graph, Need, Profile, Source};
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;
use std::ops::Range;

/// The excess must be this share of the function's time, or it may be the machine's unevenness.
/// Less will do if it is always the same one that is late.
const LEAST_EXCESS: f64 = 0.35;
const LEAST_STEADY_EXCESS: f64 = 0.2;
const STEADY_SHARE: f64 = 0.8;
/// Of a large meeting, so many of the waiters are looked at.
const MOST_WAITERS: usize = 8;

/// A meeting or a message, and what each party had done since the last.
struct Round {
    /// The pause of the one that waited longest.
    place: usize,
    waiters: Vec<(ActorId, Range<i64>)>,
    /// Those that came after the waiters' mean, and by how much. The latest is last.
    late: Vec<(ActorId, Range<i64>, i64)>,
}

impl Round {
    fn last(&self) -> &(ActorId, Range<i64>, i64) {
        self.late.last().expect("someone is last")
    }
}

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
    let groups =
        inquiry.candidates(groups.into_values(), |rounds| rounds.iter().map(|round| round.last().2).sum());
    groups.iter().filter_map(|rounds| examine(inquiry, rounds)).collect()
}

fn rounds(graph: &Graph) -> Vec<Round> {
    let is_meeting =
        |place: &usize| matches!(graph.pauses[*place].wait.need, Need::Collective | Need::Barrier);
    // Where each actor's work for a pause began: at the end of its last pause for the same thing.
    let mut began = vec![0; graph.pauses.len()];
    let mut meetings = BTreeMap::<u64, Vec<usize>>::new();
    let mut rounds = Vec::new();
    let mut sent = HashMap::<(ActorId, ActorId), i64>::default();
    for actor in 0..graph.actors.len() as ActorId {
        let (born, mut met) = (graph.actor(actor).start, HashMap::default());
        for place in graph.places_of(actor) {
            let (pause, wait) = (&graph.pauses[place], &graph.pauses[place].wait);
            let Some(source) = graph.sources_of(pause).last() else { continue };
            if is_meeting(&place) {
                let is_of_ranks = wait.need == Need::Collective || wait.object == 0;
                began[place] = met.insert((None, is_of_ranks), wait.end).unwrap_or(born);
                meetings.entry(wait.key).or_default().push(place);
            } else if matches!(wait.need, Need::Message | Need::Receiver) {
                let together = met.get(&(None, true)).copied().unwrap_or(born);
                let since = met.insert((Some(source.actor), true), wait.end).unwrap_or(born).max(together);
                let last_sent =
                    sent.insert((source.actor, actor), source.at).unwrap_or(graph.actor(source.actor).start);
                let late =
                    (source.actor, last_sent.max(together).min(source.at)..source.at, source.at - wait.start);
                rounds.push(Round { place, waiters: vec![(actor, since..wait.start)], late: vec![late] });
            }
        }
    }
    rounds.extend(meetings.into_values().filter_map(|places| meeting(graph, places, &began)));
    rounds.retain(|round| {
        let (late, _, gap_ns) = *round.last();
        let is_apart = graph.actor(late).party.host != graph.actor(round.waiters[0].0).party.host;
        gap_ns > if is_apart { 2 * graph.clock_error_ns } else { 0 }
    });
    rounds
}

fn meeting(graph: &Graph, mut places: Vec<usize>, began: &[i64]) -> Option<Round> {
    let wait = |place: &usize| &graph.pauses[*place].wait;
    places.sort_by_key(|place| wait(place).start);
    let Source { at, actor } =
        places.iter().filter_map(|place| graph.release(&graph.pauses[*place])).max()?;
    let waiters: Vec<_> =
        places.iter().filter(|place| wait(place).start < at && wait(place).end >= at).collect();
    let &&first = waiters.first()?;
    let mean = wait(&first).start
        + waiters.iter().map(|place| wait(place).start - wait(&first).start).sum::<i64>()
            / waiters.len() as i64;
    let worked = |place: &usize| (wait(place).actor, began[*place]..wait(place).start);
    let late = waiters.iter().filter(|place| wait(place).start > mean).map(|place| worked(place));
    let since =
        places.iter().find(|place| wait(place).actor == actor).map_or(began[first], |place| began[*place]);
    let late =
        late.chain([(actor, since.min(at)..at)]).map(|(actor, span)| (actor, span.clone(), span.end - mean));
    let some = waiters.iter().step_by(waiters.len().div_ceil(MOST_WAITERS));
    Some(Round { place: first, waiters: some.map(|place| worked(place)).collect(), late: late.collect() })
}

fn examine(inquiry: &Inquiry, rounds: &[Round]) -> Option<Finding> {
    let graph = inquiry.graph;
    // A device that is late may have been waiting for its host.
    let profile = |actor: ActorId, span: &Range<i64>, factor: f64, profile: &mut Profile| match graph
        .actor(actor)
        .is_device()
    {
        true => graph.profile_path(actor, span.clone(), factor, profile),
        false => graph.profile(actor, span.clone(), factor, profile),
    };
    // A round in which nobody waited long would only add the samples' noise.
    let rounds: Vec<_> = rounds
        .iter()
        .filter(|round| 20 * round.last().2 >= round.last().1.end - round.last().1.start)
        .collect();
    let (mut excess, mut of_late) = (Profile::default(), Profile::default());
    for round in &rounds {
        let (late, span, _) = round.last();
        profile(*late, span, 1.0, &mut of_late);
        profile(*late, span, 1.0, &mut excess);
        for (waiter, span) in &round.waiters {
            profile(*waiter, span, -1.0 / round.waiters.len() as f64, &mut excess);
        }
    }
    let blame = inquiry.blame(&excess);
    let gaps_ns: i64 = rounds.iter().map(|round| round.last().2).sum();
    let (late, late_ns) = heaviest(rounds.iter().map(|round| (round.last().0, round.last().2 as f64)))?;
    let share = late_ns / gaps_ns as f64;
    let own_ns = of_late
        .ns_of(|site, activity| inquiry.function(site) == blame.function && activity != Activity::Runnable);
    let is_sampled = of_late.work_ns() > 0.0;
    let least_excess =
        if share >= STEADY_SHARE && rounds.len() > 4 { LEAST_STEADY_EXCESS } else { LEAST_EXCESS };
    if (is_sampled && blame.ns < least_excess * own_ns.max(1.0))
        || (!is_sampled && share < STEADY_SHARE)
        || is_farm(graph, &rounds)
    {
        return None;
    }

    // The rest of the gaps is another's doing: a lock's, the scheduler's, or that of a rank further on.
    let explained = if is_sampled { (excess.work_ns().max(blame.ns) / gaps_ns as f64).min(1.0) } else { 1.0 };
    let saving_ns = inquiry.saving(|fix| {
        for (actor, span, gap_ns) in rounds.iter().flat_map(|round| &round.late) {
            fix.shorten(*actor, span.clone(), (*gap_ns as f64 * explained) as i64);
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

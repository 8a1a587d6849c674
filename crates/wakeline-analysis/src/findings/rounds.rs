//! The meetings and messages at which someone came late.

use crate::graph::{ActorId, Graph, Need, Source};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// Of a large meeting, so many of the waiters are looked at.
const MOST_WAITERS: usize = 8;

/// A meeting or a message, and what each party had done since the last.
pub(super) struct Round {
    /// The pause of the one that waited longest.
    pub place: usize,
    pub waiters: Vec<(ActorId, Range<i64>)>,
    /// Those that came after the waiters' mean, and by how much. The latest is last.
    pub late: Vec<(ActorId, Range<i64>, i64)>,
    /// How much later than the waiters all would have come, had they shared the work evenly.
    pub shared_ns: i64,
}

impl Round {
    pub fn last(&self) -> &(ActorId, Range<i64>, i64) {
        self.late.last().expect("someone is last")
    }
}

pub(super) fn rounds(graph: &Graph) -> Vec<Round> {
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
                began[place] = met.insert((None, wait.is_of_ranks()), wait.end).unwrap_or(born);
                meetings.entry(wait.key).or_default().push(place);
            } else if matches!(wait.need, Need::Message | Need::Receiver) {
                let together = met.get(&(None, true)).copied().unwrap_or(born);
                let since = met.insert((Some(source.actor), true), wait.end).unwrap_or(born).max(together);
                let last_sent =
                    sent.insert((source.actor, actor), source.at).unwrap_or(graph.actor(source.actor).start);
                let late =
                    (source.actor, last_sent.max(together).min(source.at)..source.at, source.at - wait.start);
                let round = Round {
                    place,
                    waiters: vec![(actor, since..wait.start)],
                    late: vec![late],
                    shared_ns: 0,
                };
                rounds.extend(Some(round).filter(|round| !is_passed_on(graph, round)));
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

/// In a ring or a chain, a sender may be late only because it waited too.
fn is_passed_on(graph: &Graph, round: &Round) -> bool {
    let ((sender, span, gap_ns), (waiter, worked)) = (round.last(), &round.waiters[0]);
    let own_ns = graph.own_ns(*sender, span.clone());
    2 * (span.end - span.start - own_ns) > *gap_ns
        && 4 * (own_ns - graph.own_ns(*waiter, worked.clone())) < *gap_ns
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
    let shared_ns = (at - mean) / (waiters.len() as i64 + 1);
    let some = waiters.iter().step_by(waiters.len().div_ceil(MOST_WAITERS));
    Some(Round {
        place: first,
        waiters: some.map(|place| worked(place)).collect(),
        late: late.collect(),
        shared_ns,
    })
}

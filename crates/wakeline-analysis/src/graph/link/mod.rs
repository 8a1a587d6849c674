//! Turns waits into pauses, by finding the signals that ended each.

mod devices;
mod futures;
mod idle;
mod locks;
mod matching;
mod unfinished;

pub(crate) use unfinished::Unfinished;

use super::timeline::{ActorId, Need, Timeline, Wait};
use super::{Pause, Source};
use matching::Matcher;
use std::cmp::Reverse;

/// A loop that waits again within this time has only timed out or polled in vain.
const RETRY_NS: i64 = 100_000;
/// A signal this close after a pause needs no moment of its own.
const NEAR_NS: i64 = 200_000;

pub(super) struct Linked {
    pub pauses: Vec<Pause>,
    pub sources: Vec<Source>,
    /// Sleeps, and waits for something outside the job. They count as their actor's own time.
    pub unlinked: Vec<Wait>,
    pub unfinished: Vec<Unfinished>,
    pub is_idle: Vec<bool>,
}

pub(super) fn link(timeline: &mut Timeline) -> Linked {
    timeline.kernels.sort_by_key(|kernel| (kernel.actor, kernel.start, kernel.end));
    timeline.io.sort_by_key(|run| (run.actor, run.start));
    let mut waits = std::mem::take(&mut timeline.waits);
    devices::add_waits(timeline, &mut waits);
    // Of waits that start together, the longest holds the others.
    waits.sort_by_key(|wait| (wait.actor, wait.start, Reverse(wait.end)));

    let mut matcher = Matcher::new(timeline, &waits);
    let timeline = matcher.timeline;
    let unfinished = unfinished::find(&matcher, &waits);
    let mut pauses: Vec<Pause> = Vec::with_capacity(waits.len() + 2 * timeline.actors.len());
    for mut wait in waits {
        let sources = matcher.sources(&mut wait);
        push(&mut pauses, Pause { wait, sources }, &mut matcher);
    }
    locks::tell_from_semaphores(&mut pauses, &matcher.sources, timeline);
    let suppliers = futures::tell_from_joins(&mut pauses, &matcher.sources, &timeline.actors);

    let mut is_idle = idle::find(timeline, &pauses, &matcher.sources);
    // One that sleeps through its short life looks like a heartbeat.
    suppliers.into_iter().for_each(|supplier| is_idle[supplier as usize] = false);
    let is_own = |pause: &mut Pause| pause.sources.is_empty() && !is_idle[pause.wait.actor as usize];
    let unlinked = pauses.extract_if(.., is_own).map(|pause| pause.wait).collect();
    add_births_and_deaths(&mut pauses, &mut matcher);
    let sources = matcher.sources;
    add_moments(&mut pauses, &sources);
    Linked { pauses, sources, unlinked, unfinished, is_idle }
}

/// Keeps only outermost waits, and joins a wait to the fruitless ones just before it.
fn push(pauses: &mut Vec<Pause>, mut pause: Pause, matcher: &mut Matcher) {
    let wait = &mut pause.wait;
    if wait.need == Need::Copy && pause.sources.is_empty() {
        return;
    }
    let Some(last) = pauses.last_mut().filter(|last| last.wait.actor == wait.actor) else {
        return pauses.push(pause);
    };
    let is_mpi = last.wait.need.is_communication() && wait.need.is_communication();
    // A call that completes many requests has a row for each.
    if wait.start < last.wait.end || (is_mpi && wait.length() == 0 && wait.start == last.wait.end) {
        if is_mpi && wait.length() == 0 {
            matcher.add_completion(last, *wait);
        }
        return;
    }
    let patience = if last.wait.is_folded { RETRY_NS + 4 * last.wait.length() } else { RETRY_NS };
    let is_same_loop =
        is_mpi || (last.wait.call == wait.call && !matches!(wait.need, Need::Sleep | Need::Launch));
    if last.sources.is_empty() && is_same_loop && wait.start - last.wait.end <= patience {
        wait.start = last.wait.start;
        wait.is_folded = false;
        // Python's waits have their site only if a sample fell within them.
        wait.site = if wait.site == 0 { last.wait.site } else { wait.site };
        pauses.pop();
    }
    pauses.push(pause);
}

fn moment(actor: ActorId, start: i64, end: i64, need: Need) -> Wait {
    let (site, call, object) = (0, 0, 0);
    Wait {
        actor,
        start,
        end,
        need,
        key: 0,
        site,
        call,
        object,
        peer: -1,
        bytes: 0,
        is_finished: true,
        is_folded: false,
    }
}

fn add_births_and_deaths(pauses: &mut Vec<Pause>, matcher: &mut Matcher) {
    let actors = &matcher.timeline.actors;
    let before_all = actors.iter().map(|actor| actor.start).min().unwrap_or(0) - 1;
    for (id, actor) in (0..).zip(actors) {
        let parent = matcher.parent_of(id).map(|parent| Source { at: actor.start, actor: parent });
        let sources = matcher.store(parent);
        pauses.push(Pause { wait: moment(id, before_all, actor.start, Need::Birth), sources });
        pauses.push(Pause { wait: moment(id, actor.end, actor.end, Need::Moment), sources: 0..0 });
    }
    sort(pauses);
}

/// The replay spreads what it takes out evenly between two pauses. A signal in a long stretch
/// splits it, so that only the work before the signal moves it.
fn add_moments(pauses: &mut Vec<Pause>, sources: &[Source]) {
    let mut sources: Vec<_> = sources.iter().map(|source| (source.actor, source.at)).collect();
    sources.sort_unstable();
    let (mut moments, mut next, mut last) = (Vec::new(), 0, (0, i64::MIN / 2));
    for (actor, at) in sources {
        while pauses.get(next).is_some_and(|pause| (pause.wait.actor, pause.wait.end) <= (actor, at)) {
            last = (pauses[next].wait.actor, pauses[next].wait.end);
            next += 1;
        }
        let is_before_next =
            pauses.get(next).is_some_and(|next| next.wait.actor == actor && next.wait.start - at > NEAR_NS);
        if last.0 == actor && at - last.1 > NEAR_NS && is_before_next {
            moments.push(Pause { wait: moment(actor, at, at, Need::Moment), sources: 0..0 });
            last = (actor, at);
        }
    }
    pauses.append(&mut moments);
    sort(pauses);
}

fn sort(pauses: &mut [Pause]) {
    pauses.sort_by_key(|pause| (pause.wait.actor, pause.wait.start, pause.wait.end));
}

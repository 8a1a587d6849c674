//! A job's steps, and those that take far longer than the rest.

use super::blame::median;
use super::{Activity, Cause, Finding, FindingKind, Inquiry, StepSource, Steps, Stint};
use crate::graph::{ActorId, Profile, Repeats};
use std::collections::BTreeMap;

const LEAST_PERIODS: usize = 8;
/// How far most periods may lie from their median.
const UNEVENNESS: f64 = 0.25;
/// A slow step is beyond 5 median deviations, and this many medians: a steady job has next to no deviation.
const SLOW_MEDIANS: f64 = 1.75;
/// A function is new in slow steps if its share of the others is at most this part of its share of those.
const NEW_SHARE: f64 = 0.25;
const SHORTEST_PERIOD_NS: i64 = 200_000;

type Spans = Vec<(i64, i64)>;

fn between(starts: impl Iterator<Item = i64> + Clone) -> Spans {
    starts.clone().zip(starts.skip(1)).collect()
}

fn lengths(spans: &[(i64, i64)]) -> Vec<i64> {
    spans.iter().map(|(start, end)| end.saturating_sub(*start)).collect()
}

/// The median, and the median distance from it.
fn spread(lengths: &[i64]) -> (i64, i64) {
    let middle = median(lengths.to_vec());
    (middle, median(lengths.iter().map(|length| (length - middle).abs()).collect()))
}

pub(super) fn find(inquiry: &Inquiry) -> Option<Steps> {
    let mut paces = BTreeMap::<ActorId, i64>::new();
    inquiry.pace_setters.iter().for_each(|leg| *paces.entry(leg.actor).or_default() += leg.length());
    let (source, actor, spans) =
        marked(inquiry, &paces).or_else(|| periodic(inquiry, *paces.iter().max_by_key(|pace| pace.1)?.0))?;
    Some(Steps { source, party: inquiry.party(actor), spans })
}

fn marked(inquiry: &Inquiry, paces: &BTreeMap<ActorId, i64>) -> Option<(StepSource, ActorId, Spans)> {
    let graph = inquiry.graph;
    let name = |repeats: &Repeats| graph.text(repeats.name).unwrap_or_default();
    let merit = |repeats: &&Repeats| {
        (
            repeats.likeness(name(repeats)),
            paces.contains_key(&repeats.actor),
            repeats.covered_ns(),
            repeats.spans.len(),
        )
    };
    let repeats = graph.repeats.iter().filter(|repeats| repeats.is_enough()).max_by_key(merit)?;
    let mut spans = repeats.spans.clone();
    spans.sort_unstable();
    // One that holds others of its name is the step.
    spans.dedup_by(|next, last| next.0 < last.1);
    let periods = between(spans.iter().map(|span| span.0));
    // Ranges that fill their periods are the steps. Others are only a part of each.
    let fills = median(lengths(&spans)) as f64 >= 0.9 * median(lengths(&periods)) as f64;
    let source = if repeats.is_mark { StepSource::Marks } else { StepSource::Region(name(repeats).into()) };
    Some((source, repeats.actor, if fills { spans } else { periods }))
}

/// Of the calls that recur evenly on the thread, the one whose even periods cover the most of its life.
fn periodic(inquiry: &Inquiry, actor: ActorId) -> Option<(StepSource, ActorId, Spans)> {
    let graph = inquiry.graph;
    let mut series = BTreeMap::<_, Vec<(i64, i64)>>::new();
    let waits = graph.pauses_of(actor).iter().map(|pause| &pause.wait).filter(|wait| !wait.need.is_lock());
    // A wait's end is steadier than its start.
    waits.for_each(|wait| series.entry((wait.site, wait.call)).or_default().push((wait.end, wait.end)));
    for doing in graph.doings_of(actor).iter().filter(|doing| doing.is_call) {
        series
            .entry((doing.site, 0))
            .or_default()
            .push((doing.start, if doing.activity == Activity::Io { doing.end } else { doing.start }));
    }
    let candidates =
        series.into_iter().filter(|((site, _), _)| *site != 0).filter_map(|((site, _), mut times)| {
            times.sort_unstable();
            times.dedup_by(|next, last| {
                let is_joined = next.0 - last.1 < SHORTEST_PERIOD_NS;
                last.1 = if is_joined { last.1.max(next.1) } else { last.1 };
                is_joined
            });
            let mut spans = between(times.iter().map(|time| graph.windows.stretch(time.0)));
            // One that reaches from a window to the next has lost calls.
            spans.retain(|(start, end)| {
                graph.windows.squeeze(*end) - graph.windows.squeeze(*start) == end - start
            });
            let (middle, deviation) = spread(&lengths(&spans));
            let even_ns: i64 =
                lengths(&spans).into_iter().filter(|length| (length - middle).abs() * 2 <= middle).sum();
            let is_even = spans.len() >= LEAST_PERIODS && deviation as f64 <= UNEVENNESS * middle as f64;
            let eighths = even_ns * 8 / graph.actor(actor).life().max(1);
            (is_even && eighths >= 2).then_some((eighths, site, spans))
        });
    // A call that comes in every tenth step is as even, and covers the slow steps too.
    let (_, site, spans) = candidates.max_by_key(|(eighths, _, spans)| (spans.len() / 2 * 2, *eighths))?;
    Some((StepSource::Period(inquiry.function(site)?.into()), actor, spans))
}

pub(super) fn slow(inquiry: &Inquiry, steps: &Steps) -> Option<Finding> {
    let graph = inquiry.graph;
    let actor = graph.actors.iter().position(|actor| actor.party == steps.party)? as ActorId;
    // The first warms up.
    let spans = steps.spans.get(1..).filter(|spans| spans.len() >= LEAST_PERIODS)?;
    let (middle, deviation) = spread(&lengths(spans));
    let limit = (middle + 5 * deviation).max((middle as f64 * SLOW_MEDIANS) as i64);
    let (mut slow, usual): (Spans, Spans) = spans.iter().partition(|(start, end)| end - start > limit);
    let mut excess_ns = lengths(&slow).into_iter().map(|length| length - middle).sum::<i64>();
    (slow.len() >= 2).then_some(())?;
    let [of_slow, of_usual] = [&slow, &usual].map(|spans| {
        let mut profile = Profile::default();
        for (start, end) in spans {
            let span = graph.windows.squeeze(*start)..graph.windows.squeeze(*end);
            graph.profile_path(actor, span, 1.0, &mut profile);
        }
        profile
    });
    let excess = of_slow.beyond(&of_usual, slow.len() as f64 / usual.len() as f64);
    let blame = inquiry.blame(&excess);

    let is_inferred = matches!(steps.source, StepSource::Period(_));
    if is_inferred {
        excess_ns = inquiry.whole(excess_ns);
    }
    // A step may be slow for want of a CPU, or because the whole machine stood still.
    let seen_ns = inquiry.whole(excess.work_ns() as i64);
    let is_sampled = !of_slow.0.is_empty();
    let share = |profile: &Profile| {
        let is_culprit =
            |site, activity| inquiry.function(site) == blame.function && activity != Activity::Runnable;
        profile.ns_of(is_culprit) / profile.work_ns().max(1.0)
    };
    // A call that is missing from some periods, or hidden in a run of I/O, joins them with nothing new in them.
    let is_new = blame.ns > 0.0 && share(&of_usual) <= NEW_SHARE * share(&of_slow);
    if (is_inferred && !is_new) || (is_sampled && 2 * seen_ns < excess_ns) {
        return None;
    }
    slow.sort_by_key(|(start, end)| start - end);
    let stint = |&(start_ns, end_ns): &(i64, i64)| Stint { party: steps.party.clone(), start_ns, end_ns };
    Some(Finding {
        kind: FindingKind::SlowSteps,
        saving_ns: excess_ns,
        cause: Cause::SlowSteps {
            slow: slow.len(),
            steps: steps.spans.len(),
            median_ns: middle,
            longest_ns: slow[0].1 - slow[0].0,
            activity: blame.activity,
        },
        culprit: blame.site,
        examples: slow.iter().take(super::EXAMPLES).map(stint).collect(),
    })
}

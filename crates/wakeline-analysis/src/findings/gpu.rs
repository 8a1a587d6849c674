//! A device stands idle because its host has not given it the next work.

use super::blame::heaviest;
use super::{Activity, Cause, Finding, FindingKind, Inquiry};
use crate::graph::{ActorId, Graph, Need, Profile};
use std::collections::{BTreeMap, BTreeSet};

const LEAST_REPEATS: usize = 5;
/// A gap that is longer than this many of its usual length has another cause, such as loading code.
const USUAL_GAPS: i64 = 4;
/// With fewer launches between two syncs, the host's work after a sync is itself what the device waits for.
const LEAST_BATCH: usize = 10;
/// What lies between two kernels even in a replayed graph, as measured on an H200.
const LEAST_GAP_NS: i64 = 600;

/// The threads that make a fifth of their process's launches. One that only copies its batches to the
/// device is a producer like any other.
pub(super) fn launchers(graph: &Graph) -> BTreeSet<ActorId> {
    let (mut of_process, mut of_thread) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
    let process = |actor| graph.actor(actor).party.process;
    let kernels = graph.pauses.iter().filter(|pause| pause.wait.need == Need::Launch);
    // All the kernels of a graph are one launch.
    let launches: BTreeSet<_> = kernels.flat_map(|pause| graph.sources_of(pause)).collect();
    for launch in launches {
        *of_process.entry(process(launch.actor)).or_default() += 1;
        *of_thread.entry(launch.actor).or_default() += 1;
    }
    of_thread
        .retain(|actor, launched| of_process.get(&process(*actor)).is_some_and(|all| *launched * 5 > *all));
    of_thread.into_keys().collect()
}

fn is_sync(graph: &Graph, place: usize) -> bool {
    let pause = &graph.pauses[place];
    matches!(pause.wait.need, Need::Device | Need::Copy) && graph.release(pause).is_some()
}

pub(super) fn needless_syncs(inquiry: &Inquiry) -> Vec<Finding> {
    let graph = inquiry.graph;
    let mut sites = BTreeMap::<_, Vec<usize>>::new();
    for place in (0..graph.pauses.len()).filter(|&place| is_sync(graph, place)) {
        sites.entry(inquiry.function(graph.pauses[place].wait.site)).or_default().push(place);
    }
    let recurring = sites.into_values().filter(|places| places.len() >= LEAST_REPEATS);
    let examine = |places: Vec<usize>| {
        let wait = |place: &usize| &graph.pauses[*place].wait;
        // Each thread must still wait for the last of its work.
        let saving_ns = inquiry.saving(|fix| {
            places
                .windows(2)
                .filter(|pair| wait(&pair[0]).actor == wait(&pair[1]).actor)
                .for_each(|pair| fix.cut(pair[0]));
        });
        let call = heaviest(places.iter().map(|place| (wait(place).call, wait(place).length() as f64)));
        Finding {
            kind: FindingKind::NeedlessSync,
            saving_ns,
            culprit: inquiry.blame_waits(&places).site,
            cause: Cause::Sync {
                call: call.and_then(|call| inquiry.text(call.0)),
                syncs: inquiry.whole(places.len() as i64),
            },
            examples: inquiry.examples_of_pauses(&places),
        }
    };
    inquiry.candidates(recurring, |places| inquiry.waited_ns(places)).into_iter().map(examine).collect()
}

pub(super) fn host_bound(inquiry: &Inquiry) -> Vec<Finding> {
    let graph = inquiry.graph;
    let wait = |place: &usize| &graph.pauses[*place].wait;
    let mut kinds = BTreeMap::<_, Vec<usize>>::new();
    for (place, pause) in graph.pauses.iter().enumerate().filter(|(_, pause)| pause.wait.need == Need::Launch)
    {
        kinds.entry((pause.wait.site, pause.wait.call)).or_default().push(place);
    }
    let mut idle = Vec::new();
    for places in kinds.into_values().filter(|places| places.len() >= LEAST_REPEATS) {
        let starved: Vec<_> =
            places.into_iter().filter(|&place| graph.release(&graph.pauses[place]).is_some()).collect();
        // One kernel may follow gaps of several lengths, so what is usual is judged by the longer ones.
        let mut lengths: Vec<_> = starved.iter().map(|place| wait(place).length()).collect();
        lengths.sort_unstable_by(|one, other| other.cmp(one));
        let usual = lengths.get((lengths.len() / 50).max(LEAST_REPEATS - 1)).copied().unwrap_or(0);
        for place in starved.into_iter().filter(|place| wait(place).length() <= USUAL_GAPS * usual) {
            let (mut own, mut has_other_cause, mut follows_sync) = (Vec::new(), false, false);
            graph.follow(wait(&place).actor, wait(&place).span(), |leg| match leg.pause {
                // After a sync that outlasts it, the gap is the sync's doing.
                Some(pause) if is_sync(graph, pause) => {
                    follows_sync = true;
                    has_other_cause = wait(&pause).length() > wait(&place).length()
                }
                Some(_) => {}
                None => own.push(leg),
            });
            if !has_other_cause {
                // The launch itself is the host's time too.
                own.iter_mut().take(1).for_each(|last| last.span.end = wait(&place).end);
                idle.push((place, own, follows_sync));
            }
        }
    }
    // No graph or fused kernel reaches across a sync, so the gap between two batches of launches stays.
    if idle.iter().filter(|(.., follows_sync)| *follows_sync).count() * LEAST_BATCH < idle.len() {
        idle.retain(|(.., follows_sync)| !follows_sync);
    }
    let gaps: Vec<_> = idle.iter().map(|(place, ..)| *place).collect();
    let mut legs: Vec<_> = idle.into_iter().flat_map(|(_, legs, _)| legs).collect();
    legs.retain(|leg| inquiry.launchers.contains(&leg.actor));
    let host_ns = legs.iter().map(|leg| leg.length()).sum();
    if !inquiry.may_matter(host_ns) {
        return Vec::new();
    }
    let mut profile = Profile::default();
    legs.iter().for_each(|leg| graph.profile(leg.actor, leg.span.clone(), 1.0, &mut profile));
    let elsewhere = profile.ns_of(|_, activity| activity == Activity::Io);
    let share = 1.0 - (elsewhere / host_ns as f64).min(1.0);
    profile.0.retain(|(_, activity), _| *activity != Activity::Io);
    let saving_ns = inquiry.saving(|fix| {
        legs.iter()
            .for_each(|leg| fix.shorten(leg.actor, leg.span.clone(), (leg.length() as f64 * share) as i64));
        gaps.iter().for_each(|&place| fix.remove_lag(place));
    });

    let Some((device, idle_ns)) =
        heaviest(gaps.iter().map(|place| (wait(place).actor, wait(place).length() as f64)))
    else {
        return Vec::new();
    };
    let own_gaps = gaps.iter().filter(|place| wait(place).actor == device).count() as i64;
    let kernels = graph.kernels.iter().filter(|kernel| kernel.actor == device).count() as i64;
    let busy_ns = graph.own_ns(device, graph.extent_of(device));
    let cause = Cause::HostBound {
        device: inquiry.party(device),
        idle_share: idle_ns / (idle_ns + busy_ns as f64),
        launches: inquiry.whole(kernels),
        mean_kernel_ns: busy_ns / kernels.max(1),
        mean_gap_ns: idle_ns as i64 / own_gaps.max(1),
    };
    let unsaved_ns = inquiry.whole(own_gaps) * (crate::graph::LAUNCH_COST_NS + LEAST_GAP_NS);
    let blame = Some(inquiry.blame(&profile)).filter(|blame| blame.function.is_some());
    let blame = blame.unwrap_or_else(|| inquiry.blame_waits(&gaps));
    let examples = inquiry.examples_of_pauses(&gaps);
    vec![Finding {
        kind: FindingKind::HostBoundGpu,
        saving_ns: saving_ns - unsaved_ns,
        culprit: blame.site,
        cause,
        examples,
    }]
}

//! Who waits for whom at the end of a job that was killed, or still runs.

use super::{Cause, Finding, FindingKind, Inquiry, Stall};
use crate::graph::{ActorId, Need, Profile, Unfinished};
use crate::groups::Site;
use foldhash::{HashMap, HashSet};

const LEAST_NS: i64 = 100_000_000;
/// A wait is no hang until it is this many times as long as any of its kind that ended.
const PATIENCE: i64 = 3;
const LONGEST_CHAIN: usize = 64;
const MOST_BESIDE: usize = 3;

struct Chain<'a> {
    waits: Vec<&'a Unfinished>,
    /// The one that the last waits for, if that is not waiting itself.
    worker: Option<ActorId>,
    is_cycle: bool,
}

pub(super) fn find(inquiry: &Inquiry) -> Vec<Finding> {
    let graph = inquiry.graph;
    let mut roots = graph.actors.iter().filter(|actor| actor.is_main_thread());
    let first_pid = roots.clone().min_by_key(|actor| actor.start).map(|actor| actor.party.pid);
    if roots.any(|actor| Some(actor.party.pid) == first_pid && actor.has_succeeded) {
        return Vec::new();
    }
    let end = graph.extent().end;
    let lasting = graph
        .unfinished
        .iter()
        .filter(|unfinished| end - unfinished.wait.end <= unfinished.wait.length().max(inquiry.wall_ns / 2));
    let waiting: HashMap<_, _> =
        lasting.clone().map(|unfinished| (unfinished.wait.actor, unfinished)).collect();
    let outlasts_its_like = |unfinished: &Unfinished| {
        let wait = &unfinished.wait;
        let earlier = graph.pauses_of(wait.actor).iter().map(|pause| &pause.wait);
        let like = earlier.filter(|earlier| earlier.is_finished && earlier.need == wait.need);
        let longest = like.map(|earlier| earlier.length()).max().unwrap_or(0);
        inquiry.whole(wait.length()) >= LEAST_NS && wait.length() > PATIENCE * longest
    };
    let long: HashSet<_> =
        lasting.clone().filter(|one| outlasts_its_like(one)).map(|one| one.wait.actor).collect();
    let is_long = |unfinished: &Unfinished| long.contains(&unfinished.wait.actor);
    let was_active = |id: &ActorId| {
        let actor = graph.actor(*id);
        !graph.is_idle(*id)
            && !actor.is_device()
            && !waiting.contains_key(id)
            && inquiry.whole(end - actor.end) < LEAST_NS
    };
    let is_all_still = !(0..graph.actors.len() as ActorId).any(|id| was_active(&id));
    let is_blocking =
        |need: Need| need.is_communication() || matches!(need, Need::Lock | Need::Barrier | Need::Device);
    // To wait for a thread or a child that works is no hang, and nor is it to wait for work.
    let is_hang = |chain: &Chain| {
        let is_held_up =
            chain.waits.iter().any(|unfinished| is_blocking(unfinished.wait.need) && is_long(unfinished));
        let is_main = graph.actor(chain.waits[0].wait.actor).is_main_thread();
        let is_asleep = chain.waits.len() == 1 && chain.waits[0].wait.need == Need::Sleep;
        is_held_up
            || (chain.waits.iter().all(|unfinished| is_long(unfinished))
                && (chain.is_cycle || (is_all_still && is_main && !is_asleep)))
    };
    let chains = lasting.clone().map(|first| chain(first, &waiting)).filter(is_hang);
    let merit = |chain: &Chain| {
        let first = &chain.waits[0].wait;
        let working = chain.waits.iter().filter(|unfinished| {
            unfinished.wait.site != 0 && !matches!(unfinished.wait.need, Need::Child | Need::Readiness)
        });
        (chain.is_cycle, is_blocking(first.need), working.count(), -first.start)
    };
    let Some(chain) = chains.max_by_key(merit) else { return Vec::new() };
    // Who should end the last wait is not known, but it is likely a thread that is held up beside it.
    let last = chain.waits[chain.waits.len() - 1];
    let process = |one: &Unfinished| graph.actor(one.wait.actor).party.process;
    let beside = lasting.filter(|other| {
        let is_new = chain.waits.iter().all(|known| known.wait.actor != other.wait.actor);
        let is_alike = process(other) == process(last) && other.wait.need == last.wait.need;
        last.awaited.is_none() && is_alike && is_new && is_long(other) && other.wait.site != 0
    });
    vec![describe(inquiry, &chain, beside.take(MOST_BESIDE).collect())]
}

fn chain<'a>(first: &'a Unfinished, waiting: &HashMap<ActorId, &'a Unfinished>) -> Chain<'a> {
    let mut waits = vec![first];
    while let Some(next) = waits[waits.len() - 1].awaited.filter(|_| waits.len() < LONGEST_CHAIN) {
        if let Some(again) = waits.iter().position(|known| known.wait.actor == next) {
            return Chain { waits: waits.split_off(again), worker: None, is_cycle: true };
        }
        let Some(unfinished) = waiting.get(&next) else {
            return Chain { waits, worker: Some(next), is_cycle: false };
        };
        waits.push(unfinished);
    }
    Chain { waits, worker: None, is_cycle: false }
}

fn describe(inquiry: &Inquiry, chain: &Chain, beside: Vec<&Unfinished>) -> Finding {
    let graph = inquiry.graph;
    let waits = || chain.waits.iter().map(|unfinished| &unfinished.wait);
    let stall = |wait: &crate::graph::Wait| Stall {
        party: inquiry.party(wait.actor),
        site: inquiry.site(wait.site),
        call: inquiry.text(wait.call),
        object: inquiry.text(wait.object),
        since_ns: graph.windows.stretch(wait.start),
        has_ended: false,
    };
    let first = &chain.waits[0].wait;
    let mut stalls: Vec<_> = waits().map(stall).collect();
    stalls.extend(chain.worker.map(|worker| {
        let mut profile = Profile::default();
        graph.profile(worker, first.start..first.end, 1.0, &mut profile);
        let site = inquiry.blame(&profile).site;
        // One that was killed before the others was stuck until then.
        let actor = graph.actor(worker);
        let has_ended = (actor.has_succeeded || !actor.is_main_thread())
            && 2 * (actor.end - first.start) < first.length();
        let site = if has_ended { Site::default() } else { site };
        Stall {
            party: inquiry.party(worker),
            site,
            call: None,
            object: None,
            since_ns: stalls[0].since_ns,
            has_ended,
        }
    }));
    let culprit = stalls.iter().rev().map(|stall| &stall.site).find(|site| site.function.is_some());
    Finding {
        kind: FindingKind::Stuck,
        saving_ns: inquiry.whole(first.length()),
        culprit: culprit.cloned().unwrap_or_default(),
        examples: waits().take(super::EXAMPLES).map(|wait| inquiry.stint(wait.actor, wait.span())).collect(),
        cause: Cause::Stuck {
            chain: stalls,
            is_cycle: chain.is_cycle,
            beside: beside.iter().map(|other| stall(&other.wait)).collect(),
        },
    }
}

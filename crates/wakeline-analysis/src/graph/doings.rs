//! What actors did in their own time, from the exact rows where there are any, and else from samples.

use super::timeline::{ActorId, Need, Sample, Seen, SiteId, Timeline, Wait};
use super::{Graph, firsts, overlap};
use crate::findings::Activity;
use crate::runtime::Owner;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;
use std::ops::Range;
use wakeline_trace::stack::Frame;

/// No doing is longer, so that a search by their ends can stop.
const LONGEST_NS: i64 = 20_000_000;

/// `ns` of the time from `start` to `end`. A sample has no length, and stands for the time before it.
#[derive(Clone, Copy)]
pub(crate) struct Doing {
    pub actor: ActorId,
    pub start: i64,
    pub end: i64,
    pub ns: i64,
    pub site: SiteId,
    pub activity: Activity,
    /// It begins with a call that was recorded, and is no sample.
    pub is_call: bool,
}

impl Doing {
    fn ns_within(&self, during: &Range<i64>) -> f64 {
        match self.end - self.start {
            0 if during.start < self.end && self.end <= during.end => self.ns as f64,
            0 => 0.0,
            length => self.ns as f64 * overlap(&(self.start..self.end), during) as f64 / length as f64,
        }
    }
}

/// A runtime's function is no culprit. Such a site is replaced by the user's own, where the thread
/// was seen in a like call, and is otherwise unknown. Without samples there is nothing better.
pub(super) fn mend_sites(timeline: &mut Timeline) {
    let Timeline { sites, actors, texts, samples, waits, io, .. } = timeline;
    if samples.is_empty() {
        return;
    }
    let sampled: HashSet<_> = samples.iter().map(|sample| &sites[sample.site as usize].function).collect();
    let is_sampled: Vec<_> =
        sites.iter().map(|site| site.function.is_some() && sampled.contains(&site.function)).collect();
    let is_own = |name: &String| Owner::of(&Frame { name, file: None, line: None }) != Owner::NativeRuntime;
    let is_native: Vec<_> = sites.iter().map(|site| site.function.as_ref().is_some_and(is_own)).collect();
    let is_script = |sample: &&Sample| {
        sites[sample.site as usize].file.as_ref().is_some_and(|file| file.ends_with(".py"))
    };
    let scripts: HashSet<_> =
        samples.iter().filter(is_script).map(|sample| actors[sample.actor as usize].program).collect();
    let is_good = |actor: ActorId, site: SiteId| {
        let program = actors[actor as usize].program;
        let is_python = scripts.contains(&program) || texts[program as usize].starts_with("python");
        is_sampled[site as usize] || (is_native[site as usize] && !is_python)
    };

    waits.sort_by_key(|wait| (wait.actor, wait.start));
    inherit(waits.iter_mut().map(|wait| ((wait.actor, wait.call), &mut wait.site)).collect(), is_good);
    io.sort_by_key(|run| (run.actor, run.start));
    inherit(io.iter_mut().map(|run| ((run.actor, run.class as u32), &mut run.site)).collect(), is_good);
}

/// Gives each bad site the nearest good one of its kind: the last before it, or else the next.
fn inherit(mut rows: Vec<((ActorId, u32), &mut SiteId)>, is_good: impl Fn(ActorId, SiteId) -> bool) {
    rows.iter_mut().filter(|(kind, site)| !is_good(kind.0, **site)).for_each(|(_, site)| **site = 0);
    for _ in 0..2 {
        let mut known = HashMap::default();
        for (kind, site) in &mut rows {
            match **site {
                0 => **site = known.get(kind).copied().unwrap_or(0),
                good => _ = known.insert(*kind, good),
            }
        }
        rows.reverse();
    }
}

/// Whether a time lies within one of some spans, which are sorted and may overlap.
struct Cover(Vec<(ActorId, i64, i64)>);

impl Cover {
    fn new(spans: impl Iterator<Item = (ActorId, i64, i64)>) -> Self {
        let mut spans: Vec<_> = spans.filter(|span| span.2 > span.1).collect();
        spans.sort_unstable();
        spans.dedup_by(|next, last| {
            let is_joined = next.0 == last.0 && next.1 <= last.2;
            last.2 = if is_joined { last.2.max(next.2) } else { last.2 };
            is_joined
        });
        Self(spans)
    }

    fn holds(&self, actor: ActorId, from: i64, to: i64) -> bool {
        let before = &self.0[..self.0.partition_point(|span| (span.0, span.1) <= (actor, from))];
        before.last().is_some_and(|span| span.0 == actor && to <= span.2)
    }
}

impl Graph {
    pub(super) fn gather_doings(&mut self, unlinked: &[Wait], samples: &[Sample]) {
        let span = |wait: &Wait| (wait.actor, wait.start, wait.end);
        let hidden = unlinked.iter().filter(|wait| wait.need == Need::Runtime);
        let paused = Cover::new(self.pauses.iter().map(|pause| &pause.wait).chain(hidden).map(span));
        self.io.retain(|run| !paused.holds(run.actor, run.start, run.end));
        let waiting = Cover::new(unlinked.iter().filter(|wait| wait.site != 0).map(span));
        let in_io =
            Cover::new(self.io.iter().filter(|run| run.site != 0).map(|run| (run.actor, run.start, run.end)));

        let mut doings = Vec::new();
        let mut add = |doing: Doing| {
            let pieces =
                (doing.end - doing.start).max(1).unsigned_abs().div_ceil(LONGEST_NS as u64).min(1000) as i64;
            let edge = |piece| doing.start + (doing.end - doing.start) / pieces * piece;
            let piece = |piece| Doing {
                start: edge(piece),
                end: edge(piece + 1),
                ns: doing.ns / pieces,
                is_call: doing.is_call && piece == 0,
                ..doing
            };
            doings.extend((0..pieces).map(piece));
        };
        for wait in unlinked.iter().filter(|wait| wait.site != 0 && wait.need != Need::Runtime) {
            let activity = if wait.need == Need::Sleep { Activity::Sleeping } else { Activity::Blocked };
            add(Doing {
                actor: wait.actor,
                start: wait.start,
                end: wait.end,
                ns: wait.length(),
                site: wait.site,
                activity,
                is_call: true,
            });
        }
        for run in &self.io {
            add(Doing {
                actor: run.actor,
                start: run.start,
                end: run.end,
                ns: run.busy_ns,
                site: run.site,
                activity: Activity::Io,
                is_call: true,
            });
        }
        for kernel in &self.kernels {
            let ns = kernel.end - kernel.start;
            add(Doing {
                actor: kernel.actor,
                start: kernel.start,
                end: kernel.end,
                ns,
                site: kernel.site,
                activity: Activity::Computing,
                is_call: true,
            });
        }
        for sample in samples {
            let Sample { actor, at, weight_ns: ns, site, seen } = *sample;
            let activity = match seen {
                _ if paused.holds(actor, at, at) => continue,
                Seen::Runnable => Activity::Runnable,
                _ if waiting.holds(actor, at, at) => continue,
                Seen::Running => Activity::Computing,
                _ if in_io.holds(actor, at, at) => continue,
                Seen::Kernel => Activity::Computing,
                Seen::Blocked | Seen::BlockedOnCondition => Activity::Blocked,
            };
            add(Doing { actor, start: at, end: sample.end(), ns, site, activity, is_call: false });
        }
        doings.sort_by_key(|doing| (doing.actor, doing.end));
        self.first_doings = firsts(&doings, self.actors.len(), |doing| doing.actor);
        self.doings = doings;
    }

    pub fn doings_of(&self, actor: ActorId) -> &[Doing] {
        &self.doings[self.first_doings[actor as usize]..self.first_doings[actor as usize + 1]]
    }

    /// Adds what the actor did during that time, `factor` times over.
    pub fn profile(&self, actor: ActorId, during: Range<i64>, factor: f64, profile: &mut Profile) {
        let all = self.doings_of(actor);
        let later = &all[all.partition_point(|doing| doing.end <= during.start)..];
        for doing in later.iter().take_while(|doing| doing.end <= during.end + LONGEST_NS) {
            let ns = doing.ns_within(&during);
            if ns > 0.0 {
                *profile.0.entry((doing.site, doing.activity)).or_default() += ns * factor;
            }
        }
    }
}

/// Time by site and activity. It is ordered, so that sums come out the same on every run.
#[derive(Default)]
pub(crate) struct Profile(pub BTreeMap<(SiteId, Activity), f64>);

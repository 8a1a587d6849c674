//! What a job waited for, and what fixing that would save.
//!
//! Each rule picks out some of the [`Graph`], says how a fix would change it, and lets the replay
//! price that. `docs/findings.md` gives the rules in words.

mod blame;
mod communication;
mod cpu;
mod files;
mod gpu;
mod locks;
mod model;
mod path;
mod rounds;
mod starvation;
mod steps;
mod stragglers;
mod stuck;

pub use model::*;

use crate::graph::{ActorId, Fix, Graph, Leg, SiteId, TextId};
use crate::groups::Site;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

/// The share of the wall time from which a finding is reported, and that from which it is listed as harmless.
const NOTABLE_SHARE: f64 = 0.05;
const LISTED_SHARE: f64 = 0.01;
/// Less than this is within the noise of starting a process.
const LEAST_SAVING_NS: i64 = 20_000_000;
/// Each costs a replay.
const MOST_CANDIDATES: usize = 4;
const EXAMPLES: usize = 5;

/// What the rules work from.
struct Inquiry<'a> {
    graph: &'a Graph,
    pace_setters: Vec<Leg>,
    launchers: BTreeSet<ActorId>,
    /// In the graph's time.
    wall_ns: i64,
}

impl Findings {
    pub(crate) fn of(graph: &Graph) -> Self {
        let extent = graph.extent();
        let inquiry = Inquiry {
            graph,
            pace_setters: graph.pace_setters(),
            launchers: gpu::launchers(graph),
            wall_ns: extent.end - extent.start,
        };
        let steps = steps::find(&inquiry);
        let rules = [
            cpu::starvation,
            starvation::of_input,
            stragglers::find,
            locks::contention,
            files::checkpoints,
            files::small_io,
            files::metadata_storm,
            gpu::needless_syncs,
            gpu::host_bound,
            communication::exposed,
            stuck::find,
        ];
        let mut all: Vec<_> = rules.iter().flat_map(|rule| rule(&inquiry)).collect();
        all.extend(steps.as_ref().and_then(|steps| steps::slow(&inquiry, steps)));
        all.sort_by_key(|finding| (Reverse(finding.saving_ns), finding.kind));

        let least = |share: f64| (inquiry.whole(inquiry.wall_ns) as f64 * share) as i64;
        all.retain(|finding| finding.saving_ns >= least(LISTED_SHARE).max(1));
        let notable_ns = least(NOTABLE_SHARE).max(LEAST_SAVING_NS);
        let is_explained = |finding: &Finding| {
            all.iter().any(|other| other.saving_ns >= notable_ns && other.explains(finding))
        };
        let is_kept: Vec<_> = all.iter().map(|finding| !is_explained(finding)).collect();
        let kept = all.into_iter().zip(is_kept).filter(|(_, is_kept)| *is_kept).map(|(finding, _)| finding);
        let (notable, harmless) = kept.partition(|finding| finding.saving_ns >= notable_ns);
        let (critical_path, overhead_ns) = path::critical(&inquiry);
        Self { notable, harmless, critical_path, steps, overhead_ns, examined: graph.windows.share() }
    }
}

impl Finding {
    /// Whether `other` is only a symptom of this one.
    fn explains(&self, other: &Self) -> bool {
        use FindingKind::*;
        let has_same_culprit = self.culprit.function == other.culprit.function;
        match (self.kind, other.kind) {
            (SlowSteps, _) => false,
            // A rank that is off its CPU takes long over any message.
            (CpuStarvation, ExposedCommunication) => true,
            (CpuStarvation | Stuck, SlowSteps) => true,
            (_, SlowSteps) => has_same_culprit,
            // No buffer makes a small file larger.
            (MetadataStorm, SmallIo) => has_same_culprit && self.saving_ns > other.saving_ns,
            (LockContention, InputStarvation | Straggler) => {
                has_same_culprit && 2 * self.saving_ns > other.saving_ns
            }
            _ => false,
        }
    }
}

impl Inquiry<'_> {
    /// Scales up what was measured in the graph's windows.
    fn whole(&self, amount: i64) -> i64 {
        (amount as f64 / self.graph.windows.share()) as i64
    }

    /// Whether so much time could be worth listing.
    fn may_matter(&self, ns: i64) -> bool {
        ns > 0 && ns as f64 >= self.wall_ns as f64 * LISTED_SHARE
    }

    /// The heaviest few of those that may matter. Ties keep their order.
    fn candidates<T>(&self, all: impl IntoIterator<Item = T>, ns: impl Fn(&T) -> i64) -> Vec<T> {
        let mut all: Vec<_> =
            all.into_iter().map(|one| (ns(&one), one)).filter(|(ns, _)| self.may_matter(*ns)).collect();
        all.sort_by_key(|(ns, _)| Reverse(*ns));
        all.into_iter().take(MOST_CANDIDATES).map(|(_, one)| one).collect()
    }

    fn saving(&self, change: impl FnOnce(&mut Fix)) -> i64 {
        let mut fix = Fix::new(self.graph);
        change(&mut fix);
        self.whole(self.graph.saving(&fix))
    }

    fn party(&self, actor: ActorId) -> Party {
        self.graph.actor(actor).party.clone()
    }

    fn site(&self, site: SiteId) -> Site {
        self.graph.sites[site as usize].clone()
    }

    fn text(&self, text: TextId) -> Option<String> {
        self.graph.text(text).map(String::from)
    }

    fn stint(&self, actor: ActorId, span: Range<i64>) -> Stint {
        let windows = &self.graph.windows;
        // An end on a window's edge belongs to that window.
        Stint {
            party: self.party(actor),
            start_ns: windows.stretch(span.start),
            end_ns: windows.stretch(span.end - 1) + 1,
        }
    }

    fn examples(&self, places: impl IntoIterator<Item = (ActorId, Range<i64>)>) -> Vec<Stint> {
        let mut places: Vec<_> = places.into_iter().collect();
        places.sort_by_key(|(_, span)| span.start - span.end);
        places.into_iter().take(EXAMPLES).map(|(actor, span)| self.stint(actor, span)).collect()
    }

    fn examples_of_pauses(&self, places: &[usize]) -> Vec<Stint> {
        self.examples(
            places.iter().map(|&place| &self.graph.pauses[place].wait).map(|wait| (wait.actor, wait.span())),
        )
    }

    fn waited_ns(&self, places: &[usize]) -> i64 {
        places.iter().map(|&place| self.graph.pauses[place].wait.length()).sum()
    }
}

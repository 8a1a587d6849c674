//! What changed between two runs of a job, and whether by more than its steps vary.

mod change;
mod findings;
mod flaws;
mod items;
mod pace;
mod pairing;
mod patterns;
mod series;
mod sums;

pub use change::{Change, Noise};
pub use findings::FindingChange;
pub use flaws::Flaw;
pub use items::Item;
pub use pace::{LEAST_STEPS, Pace, Unpaced};
pub use sums::{Amount, Subject};

use crate::Summary;
use serde::Serialize;
use std::collections::BTreeSet;
use wakeline_trace::{Result, Trace};

/// A smaller change that cannot be judged is not called one.
const LEAST_UNJUDGED: f64 = 0.02;
/// The settings that only say where files go.
const PLACES: [&str; 2] = ["output", "spool-dir"];

pub struct Run<'a> {
    /// On the time line of its summary.
    pub trace: Trace,
    pub summary: &'a Summary,
}

impl<'a> Run<'a> {
    pub fn new(trace: &Trace, summary: &'a Summary) -> Self {
        Self { trace: trace.aligned(summary.overview.clocks.clone()), summary }
    }
}

/// Each array has the earlier run first.
pub struct Diff<'a> {
    pub runs: [Run<'a>; 2],
    pub flaws: [Vec<Flaw>; 2],
    pub wall: Change,
    pub pace: std::result::Result<Pace, Unpaced>,
    /// By subject, and then the largest change first.
    pub items: Vec<Item>,
    pub findings: Vec<FindingChange<'a>>,
    /// Functions are compared only if both runs have samples.
    pub is_sampled: [bool; 2],
    /// The slowdown that is allowed, in percent.
    pub limit: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Slower,
    Faster,
    Same,
    /// A run has a flaw.
    Incomparable,
}

/// What a verdict rests on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Wall,
    Step,
}

impl<'a> Diff<'a> {
    pub fn of(runs: [Run<'a>; 2], limit: Option<f64>) -> Result<Self> {
        let overviews = runs.each_ref().map(|run| &run.summary.overview);
        let pace = Pace::of(overviews.map(|overview| overview.findings.steps.as_ref()));
        let walls = overviews.map(|overview| overview.job.wall_ns);
        let (wall, rescaling) = match &pace {
            Ok(pace) => (Change::of_totals(walls, pace.durations, pace.is_rescaled), pace.rescaling()),
            Err(_) => (Change::unjudged(walls), 1.0),
        };
        let is_sampled = overviews.map(|overview| overview.profile.states.all_ns().is_some());
        let mut items = Vec::new();
        for subject in Subject::ALL.into_iter().filter(|subject| subject.is_compared(is_sampled)) {
            items.extend(items::compare(&runs, pace.as_ref().ok(), subject)?);
        }
        let mut diff = Self {
            flaws: [flaws::flaws(&runs[0], &runs[1])?, flaws::flaws(&runs[1], &runs[0])?],
            findings: findings::compare(overviews.map(|overview| &overview.findings), rescaling),
            runs,
            wall,
            pace,
            items,
            is_sampled,
            limit,
        };
        let trend = diff.leading().map_or(0, |(_, change)| change.change_ns.signum());
        diff.items.iter_mut().for_each(|item| item.weigh(walls[0], trend));
        Ok(diff)
    }

    /// The changes of the whole job that are not known to be noise, as shares.
    fn changes(&self) -> impl Iterator<Item = (Measure, &Change, f64)> {
        let pace = self.pace.iter().filter(|pace| pace.is_like_for_like());
        let all = pace.map(|pace| (Measure::Step, &pace.step)).chain([(Measure::Wall, &self.wall)]);
        let real = all.filter(|(_, change)| change.noise != Noise::Within);
        real.filter_map(|(measure, change)| Some((measure, change, change.share()?)))
    }

    /// The worst change, if it is over the limit.
    pub fn regression(&self) -> Option<(Measure, &Change)> {
        let (measure, change, _) = self.changes().max_by(|a, b| a.2.total_cmp(&b.2))?;
        // Without a division, so that a slowdown of just the limit is never rounded over it.
        (change.change_ns as f64 * 100.0 > self.limit? * change.before_ns as f64).then_some((measure, change))
    }

    /// The change to tell first.
    pub fn leading(&self) -> Option<(Measure, &Change)> {
        let clear = self
            .changes()
            .filter(|(_, change, share)| change.noise == Noise::Beyond || share.abs() >= LEAST_UNJUDGED);
        let largest = clear.max_by(|a, b| a.2.abs().total_cmp(&b.2.abs()));
        self.regression().or(largest.map(|(measure, change, _)| (measure, change)))
    }

    pub fn verdict(&self) -> Verdict {
        match self.leading() {
            _ if self.flaws.iter().any(|flaws| !flaws.is_empty()) => Verdict::Incomparable,
            Some((_, change)) if change.change_ns > 0 => Verdict::Slower,
            Some(_) => Verdict::Faster,
            None => Verdict::Same,
        }
    }

    /// The settings that both runs recorded, with other values.
    pub fn changed_settings(&self) -> BTreeSet<&str> {
        let [before, after] = self.runs.each_ref().map(|run| &run.trace.manifest.settings);
        let changed =
            before.iter().filter(|(name, value)| after.get(*name).is_some_and(|other| other != *value));
        changed.map(|(name, _)| name.as_str()).filter(|name| !PLACES.contains(name)).collect()
    }
}

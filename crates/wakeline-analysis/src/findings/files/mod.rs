//! Time that goes into files in a way that can be changed.

mod bursts;
mod checkpoints;
mod small;
mod storm;

pub(super) use checkpoints::checkpoints;
pub(super) use small::small_io;
pub(super) use storm::metadata_storm;

use super::blame::heaviest;
use super::{Cause, Finding, FindingKind, Inquiry};
use crate::graph::{Fix, IoRun, Profile};
use crate::groups::Site;
use std::collections::BTreeSet;

/// What moving a byte costs in a large call, and the part of a call's time that is our own clock's.
const NS_A_BYTE: f64 = 0.5;
const CLOCK_NS: f64 = 30.0;

fn sum(runs: &[&IoRun], part: impl Fn(&IoRun) -> i64) -> i64 {
    runs.iter().map(|run| part(run)).fold(0, i64::saturating_add)
}

/// The deepest folder or file that has more than that share of the weight.
fn folder_with<'a>(share: f64, paths: &[(&'a str, f64)]) -> Option<&'a str> {
    let all: f64 = paths.iter().map(|path| path.1).sum();
    let cut = |path: &'a str, depth| path.match_indices('/').nth(depth).map_or(path, |(at, _)| &path[..at]);
    let by_depth =
        (1..32).map_while(|depth| heaviest(paths.iter().map(|(path, ns)| (cut(path, depth), *ns))));
    by_depth.take_while(|(_, ns)| *ns > all * share).last().map(|(folder, _)| folder)
}

/// Takes the calls out, but for what their bytes would cost in large ones.
fn batch(fix: &mut Fix, runs: &[&IoRun]) {
    for run in runs {
        let kept_ns = run.bytes as f64 * NS_A_BYTE + run.calls as f64 * CLOCK_NS;
        fix.shorten(run.actor, run.start..run.end, (run.busy_ns as f64 - kept_ns).max(0.0) as i64);
    }
}

impl Inquiry<'_> {
    /// A runtime's calls may have no site of the user's, but then a sample has fallen near them.
    fn caller(&self, runs: &[&IoRun]) -> Site {
        let blame = self.blame_sites(runs.iter().map(|run| (run.site, run.busy_ns)));
        if blame.function.is_some() {
            return blame.site;
        }
        let mut profile = Profile::default();
        runs.iter().for_each(|run| self.graph.profile(run.actor, run.start..run.end, 1.0, &mut profile));
        self.blame(&profile).site
    }

    /// What the runs' paths share, with a `*` for the rest.
    fn paths(&self, runs: &[&IoRun]) -> Option<String> {
        let mut named: Vec<_> =
            runs.iter().filter_map(|run| Some((self.graph.text(run.path)?, run.busy_ns as f64))).collect();
        // A few strays, such as a runtime's own files, would leave nothing in common.
        let folder = folder_with(0.9, &named).unwrap_or_default();
        named.retain(|(path, _)| path.starts_with(folder));
        let paths: BTreeSet<_> = named.into_iter().map(|(path, _)| path).collect();
        let (first, last) = (*paths.first()?, *paths.last()?);
        if first == last {
            return Some(first.into());
        }
        let head: String = first
            .chars()
            .zip(last.chars())
            .take_while(|(one, other)| one == other)
            .map(|pair| pair.0)
            .collect();
        let head = head.trim_end_matches(|character: char| character.is_ascii_digit());
        let suffix = first[head.len()..].rfind('.').map(|dot| &first[head.len() + dot..]);
        let tail = suffix.filter(|suffix| paths.iter().all(|path| path.ends_with(suffix)));
        Some(format!("{head}*{}", tail.unwrap_or_default()))
    }

    fn finding_in(
        &self,
        kind: FindingKind,
        runs: &[&IoRun],
        cause: Cause,
        change: impl FnOnce(&mut Fix),
    ) -> Finding {
        let saving_ns = self.saving(change);
        let examples = self.examples(runs.iter().map(|run| (run.actor, run.start..run.end)));
        Finding { kind, saving_ns, culprit: self.caller(runs), cause, examples }
    }
}

//! Finding and opening files takes longer than moving their bytes.

use super::{batch, folder_with, sum};
use crate::findings::{Activity, Cause, Finding, FindingKind, Inquiry};
use crate::graph::{Doing, Fix, IoClass, IoRun};
use std::collections::BTreeSet;

const LEAST_FILES: i64 = 1000;
const MOST_CALLS_A_FILE: i64 = 6;
/// What recording costs for each call on such files, outside the call's own time.
const RECORDING_NS: f64 = 1_200.0;

pub(in crate::findings) fn metadata_storm(inquiry: &Inquiry) -> Vec<Finding> {
    use IoClass::*;
    let graph = inquiry.graph;
    let (runs, transfers): (Vec<_>, Vec<_>) =
        graph.io.iter().partition(|run| matches!(run.class, Open | Metadata | FailedLookup | Rename));
    let calls = |class| inquiry.whole(sum(&runs, |run| run.calls * i64::from(run.class == class)));
    let files = graph.hosts.iter().map(|host| host.files).max().unwrap_or(0);
    let busy_ns = sum(&runs, |run| run.busy_ns);
    let is_storm = files >= LEAST_FILES || calls(FailedLookup) >= LEAST_FILES;
    if !is_storm || !inquiry.may_matter(busy_ns) {
        return Vec::new();
    }
    let folders =
        runs.iter().filter_map(|run| Some((graph.text(run.path)?.rsplit_once('/')?.0, run.busy_ns as f64)));
    let folder = folder_with(0.5, &folders.collect::<Vec<_>>());
    // Only those that are made for the same files can outweigh them.
    let callers: BTreeSet<_> = runs.iter().map(|run| run.actor).collect();
    let transfers: Vec<_> = transfers.into_iter().filter(|run| callers.contains(&run.actor)).collect();
    // A file that is through after a few small calls is itself small, and packing the files ends those too.
    let is_of_small_file = |run: &&IoRun| {
        let is_inside =
            graph.text(run.path).zip(folder).is_some_and(|(path, folder)| path.starts_with(folder));
        is_inside && matches!(run.class, SmallRead | SmallWrite | Seek)
    };
    let mut small: Vec<_> = transfers.iter().copied().filter(is_of_small_file).collect();
    if inquiry.whole(sum(&small, |run| run.calls)) > calls(Open).saturating_mul(MOST_CALLS_A_FILE) {
        small.clear();
    }
    if busy_ns <= sum(&transfers, |run| run.busy_ns) - sum(&small, |run| run.busy_ns) {
        return Vec::new();
    }
    let mounts = graph.hosts.iter().flat_map(|host| &host.network_mounts);
    let cause = Cause::Metadata {
        calls: inquiry.whole(sum(&runs, |run| run.calls)),
        opens: calls(Open),
        failed: calls(FailedLookup),
        files,
        network_mount: mounts
            .filter(|mount| folder.is_some_and(|folder| std::path::Path::new(folder).starts_with(mount)))
            .max()
            .cloned(),
        folder: folder.map(String::from),
    };
    vec![inquiry.finding_in(FindingKind::MetadataStorm, &runs, cause, |fix| {
        batch(fix, &runs);
        batch(fix, &small);
        remove_runtime(inquiry, fix, &runs, &small);
    })]
}

/// A runtime spends about as long again on the objects for a file. Its samples have the call's own line.
fn remove_runtime(inquiry: &Inquiry, fix: &mut Fix, runs: &[&IoRun], small: &[&IoRun]) {
    let graph = inquiry.graph;
    let lines: BTreeSet<_> = runs
        .iter()
        .filter(|run| graph.sites[run.site as usize].line.is_some())
        .map(|run| (run.actor, run.site))
        .collect();
    let is_there =
        |doing: &&Doing| doing.activity == Activity::Computing && lines.contains(&(doing.actor, doing.site));
    let there = || graph.doings.iter().filter(is_there);
    let recording_ns =
        (sum(runs, |run| run.calls) as f64 + sum(small, |run| run.calls) as f64) * RECORDING_NS;
    let share =
        1.0 - recording_ns / there().map(|doing| doing.ns as f64).sum::<f64>().max(recording_ns).max(1.0);
    there().for_each(|doing| fix.remove(&Doing { ns: (doing.ns as f64 * share) as i64, ..*doing }));
}

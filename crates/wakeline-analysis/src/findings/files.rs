//! Time that goes into files in a way that can be changed.

use super::blame::{heaviest, median};
use super::{Cause, Finding, FindingKind, Inquiry};
use crate::graph::{IoClass, IoRun, Profile};
use crate::groups::Site;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const LEAST_CALLS: i64 = 1000;
const LEAST_FILES: i64 = 1000;
/// What moving a byte costs in a large call, and the part of a call's time that is our own clock's.
const NS_A_BYTE: f64 = 0.5;
const CLOCK_NS: i64 = 30;
/// A stream whose system calls move more than this is buffered already.
const BUFFERED_BYTES: i64 = 2 << 10;
const BURST_GAP_NS: i64 = 2_000_000;
/// Without a sync or a rename, a burst must be this large to be taken for a checkpoint.
const LEAST_BURST_BYTES: i64 = 1 << 20;

fn sum(runs: &[&IoRun], part: impl Fn(&IoRun) -> i64) -> i64 {
    runs.iter().map(|run| part(run)).fold(0, i64::saturating_add)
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
        let paths: BTreeSet<_> = runs.iter().filter_map(|run| self.graph.text(run.path)).collect();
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
        avoidable: impl Fn(&IoRun) -> i64,
    ) -> Finding {
        let saving_ns = self.saving(|fix| {
            runs.iter().for_each(|run| fix.shorten(run.actor, run.start..run.end, avoidable(run).max(0)));
        });
        let examples = self.examples(runs.iter().map(|run| (run.actor, run.start..run.end)));
        Finding { kind, saving_ns, culprit: self.caller(runs), cause, examples }
    }
}

pub(super) fn small_io(inquiry: &Inquiry) -> Vec<Finding> {
    use IoClass::*;
    let mut groups = BTreeMap::<_, Vec<&IoRun>>::new();
    for run in &inquiry.graph.io {
        let is_write = matches!(run.class, SmallWrite | Write | BufferedWrite);
        if is_write || matches!(run.class, SmallRead | Read | BufferedRead) {
            groups.entry((is_write, inquiry.function(run.site))).or_default().push(run);
        }
    }
    let is_small = |run: &IoRun| matches!(run.class, SmallRead | SmallWrite);
    let small_ns = |(_, runs): &(_, Vec<&IoRun>)| sum(runs, |run| run.busy_ns * i64::from(is_small(run)));
    let examine = |((is_write, _), runs): ((bool, Option<&str>), Vec<&IoRun>)| {
        let (small, others): (Vec<&IoRun>, Vec<&IoRun>) = runs.iter().partition(|run| is_small(run));
        let (large, buffered): (Vec<&IoRun>, Vec<&IoRun>) =
            others.iter().partition(|run| matches!(run.class, Read | Write));
        let (calls, buffered_bytes) = (sum(&small, |run| run.calls), sum(&buffered, |run| run.bytes));
        let is_mostly_small =
            calls > sum(&large, |run| run.calls) && buffered_bytes < calls.saturating_mul(BUFFERED_BYTES);
        (inquiry.whole(calls) >= LEAST_CALLS && is_mostly_small).then(|| {
            let bytes = inquiry.whole(sum(&small, |run| run.bytes) + buffered_bytes);
            let cause =
                Cause::SmallIo { is_write, calls: inquiry.whole(calls), bytes, path: inquiry.paths(&small) };
            let avoidable =
                |run: &IoRun| run.busy_ns - (run.bytes as f64 * NS_A_BYTE) as i64 - run.calls * CLOCK_NS;
            inquiry.finding_in(FindingKind::SmallIo, &small, cause, avoidable)
        })
    };
    inquiry.candidates(groups, small_ns).into_iter().filter_map(examine).collect()
}

pub(super) fn metadata_storm(inquiry: &Inquiry) -> Vec<Finding> {
    use IoClass::*;
    let graph = inquiry.graph;
    let (runs, transfers): (Vec<_>, Vec<_>) =
        graph.io.iter().partition(|run| matches!(run.class, Open | Metadata | FailedLookup | Rename));
    let calls = |class| inquiry.whole(sum(&runs, |run| run.calls * i64::from(run.class == class)));
    let files = graph.hosts.iter().map(|host| host.files).max().unwrap_or(0);
    let busy_ns = sum(&runs, |run| run.busy_ns);
    let is_storm = files >= LEAST_FILES || calls(FailedLookup) >= LEAST_FILES;
    // Only those that are made for the same files can outweigh them.
    let callers: BTreeSet<_> = runs.iter().map(|run| run.actor).collect();
    let transfer_ns = sum(&transfers, |run| run.busy_ns * i64::from(callers.contains(&run.actor)));
    if !is_storm || !inquiry.may_matter(busy_ns) || busy_ns <= transfer_ns {
        return Vec::new();
    }
    let folders =
        runs.iter().filter_map(|run| Some((graph.text(run.path)?.rsplit_once('/')?.0, run.busy_ns as f64)));
    let folder = deepest_folder_with_most(&folders.collect::<Vec<_>>());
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
    vec![
        inquiry
            .finding_in(FindingKind::MetadataStorm, &runs, cause, |run| run.busy_ns - run.calls * CLOCK_NS),
    ]
}

fn deepest_folder_with_most<'a>(folders: &[(&'a str, f64)]) -> Option<&'a str> {
    let all_ns: f64 = folders.iter().map(|folder| folder.1).sum();
    let cut =
        |folder: &'a str, depth| folder.match_indices('/').nth(depth).map_or(folder, |(at, _)| &folder[..at]);
    let by_depth =
        (1..32).map_while(|depth| heaviest(folders.iter().map(|(folder, ns)| (cut(folder, depth), *ns))));
    by_depth.take_while(|(_, ns)| *ns > all_ns / 2.0).last().map(|(folder, _)| folder)
}

struct Burst<'a> {
    span: Range<i64>,
    runs: Vec<&'a IoRun>,
}

pub(super) fn checkpoints(inquiry: &Inquiry) -> Vec<Finding> {
    use IoClass::*;
    let graph = inquiry.graph;
    let mut bursts: Vec<Burst> = Vec::new();
    let is_file = |run: &&IoRun| {
        graph.text(run.path).is_none_or(|path| path.starts_with('/') && !path.starts_with("/dev/"))
    };
    let is_part = |run: &&IoRun| {
        matches!(run.class, Write | SmallWrite | BufferedWrite | Sync | Rename | Open | Metadata)
    };
    for run in graph.io.iter().filter(is_part).filter(is_file) {
        match bursts
            .last_mut()
            .filter(|last| last.runs[0].actor == run.actor && run.start <= last.span.end + BURST_GAP_NS)
        {
            Some(last) => {
                last.span.end = last.span.end.max(run.end);
                last.runs.push(run);
            }
            None => bursts.push(Burst { span: run.start..run.end, runs: vec![run] }),
        }
    }
    let commits =
        |runs: &[&IoRun]| sum(runs, |run| run.calls * i64::from(matches!(run.class, Sync | Rename)));
    let mut groups = BTreeMap::<_, Vec<Burst>>::new();
    for mut burst in bursts {
        // Other files may have been opened or logged to meanwhile.
        let written: BTreeSet<_> = burst
            .runs
            .iter()
            .filter(|run| matches!(run.class, Write | Sync | Rename))
            .map(|run| run.path)
            .collect();
        burst.runs.retain(|run| written.contains(&run.path));
        let (Some(start), Some(end)) =
            (burst.runs.iter().map(|run| run.start).min(), burst.runs.iter().map(|run| run.end).max())
        else {
            continue;
        };
        burst.span = start..end;
        let is_reopened = burst.runs.iter().any(|run| run.class == Open);
        if commits(&burst.runs) > 0 || (is_reopened && sum(&burst.runs, |run| run.bytes) >= LEAST_BURST_BYTES)
        {
            let function = inquiry.blame_sites(burst.runs.iter().map(|run| (run.site, run.busy_ns))).function;
            groups.entry(function).or_default().push(burst);
        }
    }
    let length = |bursts: &Vec<Burst>| bursts.iter().map(|burst| burst.span.end - burst.span.start).sum();
    let examine = |bursts: Vec<Burst>| {
        let runs: Vec<_> = bursts.iter().flat_map(|burst| &burst.runs).copied().collect();
        let (writer, _) = heaviest(runs.iter().map(|run| (run.actor, run.busy_ns as f64)))?;
        let starts: Vec<_> = bursts
            .iter()
            .filter(|burst| burst.runs[0].actor == writer)
            .map(|burst| burst.span.start)
            .collect();
        let busy_ns = sum(&runs, |run| run.busy_ns);
        // Syncs that come too close together to be told apart still recur.
        (starts.len() >= 2 || commits(&runs) >= 32).then_some(())?;
        let saving_ns = inquiry.saving(|fix| {
            for burst in &bursts {
                // Between the calls of a lone burst it turns its state into bytes. Those of a steady stream have its work between.
                let ns = if starts.len() >= 2 && commits(&burst.runs) < 32 {
                    i64::MAX
                } else {
                    sum(&burst.runs, |run| run.busy_ns)
                };
                fix.shorten(burst.runs[0].actor, burst.span.clone(), ns);
            }
        });
        let cause = Cause::Checkpoint {
            writer: inquiry.party(writer),
            bursts: inquiry.whole(if starts.len() >= 2 { starts.len() as i64 } else { commits(&runs) }),
            period_ns: (starts.len() >= 2)
                .then(|| median(starts.windows(2).map(|pair| pair[1] - pair[0]).collect())),
            bytes: inquiry.whole(sum(&runs, |run| run.bytes)),
            busy_ns: inquiry.whole(busy_ns),
            sync_ns: inquiry.whole(sum(&runs, |run| run.busy_ns * i64::from(run.class == Sync))),
            path: inquiry.paths(&runs),
        };
        let examples = inquiry.examples(bursts.iter().map(|burst| (burst.runs[0].actor, burst.span.clone())));
        Some(Finding {
            kind: FindingKind::BlockingCheckpoint,
            saving_ns,
            culprit: inquiry.caller(&runs),
            cause,
            examples,
        })
    };
    inquiry.candidates(groups.into_values(), length).into_iter().filter_map(examine).collect()
}

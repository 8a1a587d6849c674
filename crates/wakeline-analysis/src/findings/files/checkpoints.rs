//! A thread stops again and again to save a file.

use super::bursts::{self, Burst, commits};
use super::sum;
use crate::findings::blame::{heaviest, median, whole_function};
use crate::findings::{Cause, Finding, FindingKind, Inquiry};
use crate::graph::{IoClass::Sync, IoRun};
use crate::groups::Site;
use std::collections::{BTreeMap, BTreeSet};

pub(in crate::findings) fn checkpoints(inquiry: &Inquiry) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, Vec<Burst>>::new();
    // The heaviest of a writer's helpers changes from one burst to the next, but the set of them does not.
    let mut known = BTreeMap::new();
    for burst in bursts::find(inquiry) {
        let functions = || burst.runs.iter().filter_map(|run| inquiry.function(run.site));
        let most = inquiry.blame_sites(burst.runs.iter().map(|run| (run.site, run.busy_ns))).function;
        let group = *known.entry(functions().collect::<BTreeSet<_>>()).or_insert(most);
        groups.entry(group).or_default().push(burst);
    }
    let length = |bursts: &Vec<Burst>| bursts.iter().map(|burst| burst.span.end - burst.span.start).sum();
    let examine = |bursts: Vec<Burst>| {
        let runs: Vec<_> = bursts.iter().flat_map(|burst| &burst.runs).copied().collect();
        let (writer, _) = heaviest(runs.iter().map(|run| (run.actor, run.busy_ns as f64)))?;
        let starts: Vec<_> =
            bursts.iter().filter(|burst| burst.actor() == writer).map(|burst| burst.span.start).collect();
        let busy_ns = sum(&runs, |run| run.busy_ns);
        // Syncs that come too close together to be told apart still recur.
        (starts.len() >= 2 || commits(&runs) >= 32).then_some(())?;
        // A job that only turns out one file after another has no work to go back to.
        let own = || bursts.iter().filter(|burst| burst.actor() == writer).map(|burst| &burst.span);
        let between_ns: i64 = own().zip(own().skip(1)).map(|(one, next)| next.start - one.end).sum();
        (commits(&runs) > 0 || 4 * between_ns > own().skip(1).map(|span| span.end - span.start).sum())
            .then_some(())?;
        let saving_ns = inquiry.saving(|fix| {
            for burst in &bursts {
                // Between the calls of a lone burst it turns its state into bytes. Those of a steady stream have its work between.
                let ns = if starts.len() >= 2 && commits(&burst.runs) < 32 {
                    i64::MAX
                } else {
                    sum(&burst.runs, |run| run.busy_ns)
                };
                fix.shorten(burst.actor(), burst.span.clone(), ns);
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
        let examples = inquiry.examples(bursts.iter().map(|burst| (burst.actor(), burst.span.clone())));
        Some(Finding {
            kind: FindingKind::BlockingCheckpoint,
            saving_ns,
            culprit: saver(inquiry, &runs),
            cause,
            examples,
        })
    };
    inquiry.candidates(groups.into_values(), length).into_iter().filter_map(examine).collect()
}

/// Where helpers share the calls, it is the function that calls them, unless that runs the job too.
fn saver(inquiry: &Inquiry, runs: &[&IoRun]) -> Site {
    let helper = inquiry.caller(runs);
    let helpers: BTreeSet<_> = runs.iter().filter_map(|run| inquiry.function(run.site)).collect();
    let edges = || {
        inquiry
            .graph
            .hosts
            .iter()
            .flat_map(|host| &host.callers)
            .map(|edge| (whole_function(&edge.caller), whole_function(&edge.callee), edge.ns as f64))
    };
    let callers = edges().filter(|edge| Some(edge.1) == helper.function.as_deref());
    let Some((caller, _)) = heaviest(callers.map(|edge| (edge.0, edge.2))).filter(|_| helpers.len() > 1)
    else {
        return helper;
    };
    let (mut saving_ns, mut other_ns) = (0.0, 0.0);
    for (from, to, ns) in edges() {
        match (from == caller, to == caller) {
            (true, _) if helpers.contains(to) => saving_ns += ns,
            (true, _) | (_, true) => other_ns += ns,
            _ => {}
        }
    }
    if other_ns > saving_ns / 4.0 || ["main", "<module>"].contains(&caller) {
        return helper;
    }
    let own = runs.iter().filter(|run| inquiry.function(run.site) == Some(caller));
    Site { function: Some(caller.into()), ..inquiry.blame_sites(own.map(|run| (run.site, run.busy_ns))).site }
}

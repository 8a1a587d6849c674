//! Threads that could run have no CPU.

use super::blame::heaviest;
use super::{Activity, Cause, Finding, FindingKind, Inquiry};
use crate::graph::Doing;
use std::collections::BTreeMap;

/// Below this share of the time that they want a CPU, it is the scheduler's everyday delay, and our collector.
const LEAST_SHARE: f64 = 0.25;

pub(super) fn starvation(inquiry: &Inquiry) -> Vec<Finding> {
    let graph = inquiry.graph;
    let waiting: Vec<_> = graph.doings.iter().filter(|doing| doing.activity == Activity::Runnable).collect();
    let host_of = |doing: &Doing| &graph.actor(doing.actor).party.host;
    let Some((host, runnable_ns)) = heaviest(waiting.iter().map(|doing| (host_of(doing), doing.ns as f64)))
    else {
        return Vec::new();
    };
    let uses_cpu = |doing: &&Doing| {
        matches!(doing.activity, Activity::Computing | Activity::Io) && !graph.actor(doing.actor).is_device()
    };
    let running: Vec<_> =
        graph.doings.iter().filter(uses_cpu).filter(|doing| host_of(doing) == host).collect();
    let running_ns = running.iter().map(|doing| doing.ns as f64).sum::<f64>();
    let runnable_share = runnable_ns / (runnable_ns + running_ns);
    if runnable_share < LEAST_SHARE || !inquiry.may_matter(runnable_ns as i64) {
        return Vec::new();
    }
    let near: Vec<_> = waiting.iter().filter(|doing| host_of(doing) == host).collect();
    let mut threads = BTreeMap::<_, i64>::new();
    near.iter().for_each(|doing| *threads.entry(doing.actor).or_default() += doing.ns);
    let most_ns = threads.values().copied().max().unwrap_or(0);
    let ends = || near.iter().map(|doing| doing.end);
    let length = (ends().max().unwrap_or(0) - ends().min().unwrap_or(0)).max(most_ns).max(1);
    let machine = graph.host_of(near[0].actor);
    let cause = Cause::Cpu {
        threads: threads.values().filter(|ns| **ns * 5 >= most_ns).count(),
        cpus: machine.cpus,
        runnable_share,
        cpus_used: running_ns / length as f64,
        throttled_ns: machine.throttled_ns,
    };
    vec![Finding {
        kind: FindingKind::CpuStarvation,
        saving_ns: inquiry.saving(|fix| waiting.iter().for_each(|doing| fix.remove(doing))),
        culprit: inquiry.blame_sites(waiting.iter().map(|doing| (doing.site, doing.ns))).site,
        cause,
        examples: inquiry
            .examples(waiting.iter().map(|doing| (doing.actor, doing.end - doing.ns..doing.end))),
    }]
}

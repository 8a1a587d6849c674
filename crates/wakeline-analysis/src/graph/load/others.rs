//! The tables that hold no waits: GPU work, samples and counters.

use super::{Batch, Loader, Meanings, ORIGIN, SITE, cost};
use crate::graph::keys;
use crate::graph::timeline::{Edge, Kernel, Sample, Seen};
use crate::ordered::by_runs;
use crate::runtime::Owner;
use foldhash::HashMap;
use std::collections::BTreeMap;
use wakeline_trace::stack::{Frame, State, lines};
use wakeline_trace::{Result, Table};

/// In the stack of a wait that is for something other than a lock: Python's, Rust's and C++'s.
const CONDITIONS: &[&str] = &[
    "Condition.wait (",
    "\nwait (",
    "Queue.",
    "\nget (",
    "\nput (",
    "Semaphore.",
    "Condvar",
    "::mpmc::",
    "::park",
    "future",
    "arrier",
    "latch",
];

impl Loader<'_> {
    pub(super) fn kernels(&mut self) -> Result<()> {
        let columns: &[&str] = &["start_ns", "dur_ns", "device", "name", "correlation"];
        self.read(Table::Gpu, &[ORIGIN, SITE, columns], |loader, rows| {
            let (mut batch, mut names) = (Batch::new(rows), Meanings::of(rows, "name"));
            let [processes, devices, correlations] =
                ["process", "device", "correlation"].map(|name| rows.integers(name));
            let device = |row| loader.actor(rows, row, None, devices.get(row).or(Some(0)));
            let actors: Vec<_> =
                rows.indices().map(by_runs(|row| (processes.get(row), devices.get(row)), device)).collect();
            for (row, actor) in rows.indices().zip(actors) {
                let Some((start, end)) = batch.span(row) else { continue };
                loader.saw(actor, start, end, 0);
                if loader.timeline.windows.touches(start, end) {
                    let process = processes.get(row).unwrap_or(0);
                    let key =
                        correlations.get(row).map_or(0, |correlation| keys::request(process, correlation));
                    let (site, name) = (batch.site(loader, row), names.get(row, |name| loader.text(name)));
                    loader.timeline.kernels.push(Kernel { actor, start, end, key, site, name });
                }
            }
        })
    }

    pub(super) fn samples(&mut self) -> Result<()> {
        let columns: &[&str] = &["time_ns", "weight_ns", "state", "stack", "device"];
        let mut callers = BTreeMap::<_, i64>::new();
        self.read(Table::Samples, &[ORIGIN, SITE, columns], |loader, rows| {
            let (mut batch, mut stacks) = (Batch::new(rows), Meanings::of(rows, "stack"));
            let [times, weights, devices] =
                ["time_ns", "weight_ns", "device"].map(|name| rows.integers(name));
            let [states, functions, texts] = ["state", "site", "stack"].map(|name| rows.texts(name));
            let mut weights_by_stack = HashMap::default();
            let names_condition = |stack: &str| CONDITIONS.iter().any(|sign| stack.contains(sign));
            for row in rows.indices() {
                let (Some(at), Some(weight_ns @ 1..)) = (times.get(row), weights.get(row)) else { continue };
                let seen = match State::of_thread(states.get(row), devices.get(row)) {
                    None => continue,
                    Some(State::Running) => Seen::Running,
                    Some(State::Kernel) => Seen::Kernel,
                    Some(State::Runnable) => Seen::Runnable,
                    Some(State::Blocked) => match stacks.get(row, |stack| stack.is_some_and(names_condition))
                    {
                        true => Seen::BlockedOnCondition,
                        false => Seen::Blocked,
                    },
                };
                let mut sample = Sample { actor: batch.thread(loader, row), at, weight_ns, seen, site: 0 };
                loader.saw(sample.actor, at, at, cost::SAMPLE * i64::from(seen == Seen::Running));
                if loader.timeline.windows.touches(at, sample.end()) {
                    sample.site = batch.site(loader, row);
                    loader.timeline.samples.push(sample);
                    let (_, ns) =
                        weights_by_stack.entry((texts.key(row), functions.key(row))).or_insert((row, 0));
                    *ns = weight_ns.saturating_add(*ns);
                }
            }
            for (row, ns) in weights_by_stack.into_values() {
                let Some((callee, stack)) = functions.get(row).zip(texts.get(row)) else { continue };
                let Some(caller) = caller_of(callee, stack) else { continue };
                let sum = callers.entry((caller.to_owned(), callee.to_owned())).or_default();
                *sum = sum.saturating_add(ns);
            }
        })?;
        let edges = callers.into_iter().map(|((caller, callee), ns)| Edge { caller, callee, ns });
        self.timeline.hosts[0].callers = edges.collect();
        Ok(())
    }

    pub(super) fn throttling(&mut self) -> Result<()> {
        self.read(Table::Counters, &[&["name", "value"]], |loader, rows| {
            let (mut names, values) = (Meanings::of(rows, "name"), rows.doubles("value"));
            let throttled =
                rows.indices().filter(|&row| names.get(row, |name| name == Some("host.cgroup_throttled")));
            let sum = &mut loader.timeline.hosts[0].throttled_ns;
            *sum = sum.saturating_add(throttled.filter_map(|row| values.get(row)).sum::<f64>() as i64);
        })
    }
}

/// The frame above the innermost of that name, unless it is a runtime's.
fn caller_of<'a>(function: &str, stack: &'a str) -> Option<&'a str> {
    let mut frames = lines(stack).rev().map(Frame::parse).skip_while(|frame| frame.name != function);
    let caller = frames.find(|frame| frame.name != function)?;
    matches!(Owner::of(&caller), Owner::Native | Owner::PythonProgram).then_some(caller.name)
}

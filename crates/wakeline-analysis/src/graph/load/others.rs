//! The tables that hold no waits: GPU work, samples, regions and counters.

use super::{Batch, Loader, Meanings, ORIGIN, SITE, cost};
use crate::graph::keys;
use crate::graph::timeline::{Kernel, Repeats, Sample, Seen};
use crate::ordered::by_runs;
use foldhash::HashMap;
use wakeline_trace::stack::State;
use wakeline_trace::{Result, Table};

/// A range that is shorter, or lies deeper, is not taken for a step.
const SHORTEST_STEP_NS: i64 = 50_000;
const DEEPEST_STEP: i64 = 2;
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
        self.read(Table::Samples, &[ORIGIN, SITE, columns], |loader, rows| {
            let (mut batch, mut stacks) = (Batch::new(rows), Meanings::of(rows, "stack"));
            let [times, weights, devices] =
                ["time_ns", "weight_ns", "device"].map(|name| rows.integers(name));
            let states = rows.texts("state");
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
                }
            }
        })
    }

    pub(super) fn regions(&mut self) -> Result<()> {
        let columns: &[&str] = &["start_ns", "dur_ns", "source", "name", "depth"];
        let (mut places, mut room) = (HashMap::default(), self.timeline.windows.rows_a_host);
        self.read(Table::Regions, &[ORIGIN, columns], |loader, rows| {
            let (mut batch, mut names) = (Batch::new(rows), Meanings::of(rows, "name"));
            let (texts, depths) = (rows.texts("name"), rows.integers("depth"));
            for row in rows.indices() {
                let Some((start, end)) = batch.span(row) else { continue };
                let actor = batch.thread(loader, row);
                loader.saw(actor, start, end, cost::REGION);
                let is_mark = start == end && depths.get(row).is_none() && texts.get(row) == Some("step");
                let is_range =
                    end - start >= SHORTEST_STEP_NS && depths.get(row).unwrap_or(0) <= DEEPEST_STEP;
                if room == 0 || !(is_mark || is_range) {
                    continue;
                }
                room -= 1;
                let name = names.get(row, |name| loader.text(name.map(without_number)));
                let repeats = &mut loader.timeline.repeats;
                let place = *places.entry((actor, name, is_mark)).or_insert_with(|| {
                    repeats.push(Repeats { actor, name, is_mark, spans: Vec::new() });
                    repeats.len() - 1
                });
                repeats[place].spans.push((start, end));
            }
        })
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

/// So that `step 1` and `ProfilerStep#2` repeat.
fn without_number(name: &str) -> &str {
    match name
        .trim_end_matches(|character: char| character.is_ascii_digit())
        .strip_suffix([' ', '#', '_', '-', ':'])
    {
        Some(stem) if !stem.is_empty() => stem,
        _ => name,
    }
}

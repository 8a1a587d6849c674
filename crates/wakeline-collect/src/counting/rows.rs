//! From counts to the rows of `counters`, derived ones included.

use super::{Counts, GpuTotals};
use crate::clock::EpochNs;
use crate::diagnostics::Diagnostic;
use crate::output::Rows;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use wakeline_counters::cpu::{GroupIncrease, Plan};
use wakeline_counters::derive::{DURATION, Dimensions, Metrics, Reading};
use wakeline_spool::counters::{Event, GROUP_HEAD_WORDS};
use wakeline_trace::Text;
use wakeline_trace::tables::{CounterRow, Origin};

/// Past this many names in one process, regions have no totals.
const MAX_TOTALLED_REGIONS: usize = 4096;

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Host,
    Process,
    Thread(u32),
    Device,
    /// With the thread that launched it. Totals have none.
    Kernel(Option<u32>),
    /// With its name. Its totals have no thread.
    Region(Option<u32>, &'a Text),
}

/// What a set of readings is of.
#[derive(Clone)]
pub struct Stretch<'a> {
    pub origin: &'a Origin,
    pub scope: Scope<'a>,
    pub times: Range<EpochNs>,
}

/// A ratio of sums cannot be had from the ratios, so each process's sums are kept to the end.
#[derive(Default, Serialize, Deserialize)]
pub struct Totals {
    process: Total,
    regions: HashMap<String, Total>,
    pub kernels: GpuTotals,
}

#[derive(Default, Serialize, Deserialize)]
struct Total {
    counts: Counts,
    first_start: Option<EpochNs>,
    dur_ns: i64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Formulas {
    plan: Plan,
    metrics: Metrics,
    /// Each counter's name and unit.
    labels: Vec<(Text, Text)>,
    /// `count` and `derived`, and the scopes.
    kinds: [Text; 2],
    scopes: [Text; 6],
    complaints: HashSet<String>,
}

impl Formulas {
    pub fn new(plan: Plan, metrics: Metrics) -> Self {
        let unit = |unit: &Option<String>| unit.as_deref().map(Text::from).unwrap_or_default();
        Self {
            labels: plan
                .counters
                .iter()
                .map(|counter| (counter.name.as_str().into(), unit(&counter.unit)))
                .collect(),
            kinds: ["count", "derived"].map(Text::from),
            scopes: ["host", "process", "thread", "region", "device", "kernel"].map(Text::from),
            complaints: HashSet::default(),
            plan,
            metrics,
        }
    }

    /// As the job's threads are to open them.
    pub fn events(&self) -> Vec<Event> {
        let members = self.plan.groups.iter().flat_map(|group| group.iter().enumerate());
        let event = |(number, event): (usize, &wakeline_counters::cpu::Event)| Event {
            kind: event.kind,
            excludes_user: event.excludes_user.into(),
            excludes_kernel: event.excludes_kernel.into(),
            leads: (number == 0).into(),
            config: event.config,
        };
        members.map(event).collect()
    }

    pub fn readings(&self, counts: &Counts) -> Vec<Reading> {
        let mut rest = &counts.0[..];
        let increases = self.plan.groups.iter().map_while(|group| {
            match rest.split_off(..GROUP_HEAD_WORDS + group.len())? {
                [_, enabled_ns, running_ns, values @ ..] => Some(GroupIncrease {
                    enabled_ns: *enabled_ns,
                    running_ns: *running_ns,
                    values: values.into(),
                }),
                _ => None,
            }
        });
        let increases: Vec<_> = increases.collect();
        let readings = self.plan.counters.iter().zip(&self.labels).map(|(counter, (name, _))| {
            let (value, coverage) = counter.value(&increases);
            Reading { coverage, ..Reading::new(name.shared().unwrap_or_default(), value) }
        });
        readings.collect()
    }

    pub fn push_counts(&mut self, rows: &mut Rows, stretch: &Stretch, counts: &Counts, totals: &mut Totals) {
        let readings = self.readings(counts);
        for (reading, (_, unit)) in readings.iter().zip(&self.labels) {
            self.push(rows, stretch, reading, &self.kinds[0], unit, &Text::NULL);
        }
        if counts.has_run() && readings.iter().any(|reading| reading.coverage < 1.0) {
            let cause = || "There are more counters than registers, so they take turns".into();
            self.complain(rows, stretch, Diagnostic::Multiplexed, "", cause);
        }
        if !self.metrics.is_empty() {
            self.push_derived(rows, stretch, &readings, false);
            totals.add(stretch, counts);
        }
    }

    pub fn push_totals(&mut self, rows: &mut Rows, origin: &Origin, totals: &Totals) {
        self.push_gpu_totals(rows, origin, Scope::Kernel(None), &totals.kernels);
        let regions = totals.regions.iter().map(|(name, total)| (Some(Text::from(name.as_str())), total));
        for (name, total) in regions.chain([(None, &totals.process)]) {
            let Some(start) = total.first_start else { continue };
            let scope = name.as_ref().map_or(Scope::Process, |name| Scope::Region(None, name));
            let stretch =
                Stretch { origin, scope, times: start..EpochNs(start.0.saturating_add(total.dur_ns)) };
            self.push_derived(rows, &stretch, &self.readings(&total.counts), true);
        }
    }

    pub fn has_metrics(&self) -> bool {
        !self.metrics.is_empty()
    }

    pub fn push_derived(&mut self, rows: &mut Rows, stretch: &Stretch, readings: &[Reading], is_total: bool) {
        let constant =
            |name: &str| (name == DURATION).then(|| stretch.times.end.since(stretch.times.start) as f64);
        let mut mismatches = Vec::new();
        let mut note = |mismatch: wakeline_counters::derive::Mismatch| {
            mismatches.extend((!self.complaints.contains(mismatch.metric)).then(|| {
                (
                    mismatch.metric.to_owned(),
                    mismatch.to_string().lines().next().unwrap_or_default().to_owned(),
                )
            }))
        };
        for result in self.metrics.evaluate_reporting(readings, &constant, &mut note) {
            let place = result.dimensions.iter().map(|(name, at)| (name, at.clone()));
            let over = is_total.then(|| ("over", "total".into()));
            let dimensions = place.chain(over).collect::<Dimensions>().to_json();
            self.push(
                rows,
                stretch,
                &result,
                &self.kinds[1],
                &Text::NULL,
                &dimensions.map(Text::from).unwrap_or_default(),
            );
        }
        for (metric, cause) in mismatches {
            self.complain(rows, stretch, Diagnostic::MetricMismatched, &metric, || {
                format!("{metric}: {cause}")
            });
        }
    }

    /// Says each `topic` once.
    fn complain(
        &mut self,
        rows: &mut Rows,
        stretch: &Stretch,
        diagnostic: Diagnostic,
        topic: &str,
        cause: impl FnOnce() -> String,
    ) {
        if self.complaints.insert(topic.into()) {
            rows.diagnose(stretch.origin, stretch.times.start, diagnostic, Some(1), &cause());
        }
    }

    pub(super) fn push(
        &self,
        rows: &mut Rows,
        stretch: &Stretch,
        reading: &Reading,
        kind: &Text,
        unit: &Text,
        dimensions: &Text,
    ) {
        let (scope, tid, region) = match stretch.scope {
            Scope::Host => (0, None, &Text::NULL),
            Scope::Process => (1, None, &Text::NULL),
            Scope::Thread(tid) => (2, Some(tid), &Text::NULL),
            Scope::Region(tid, name) => (3, tid, name),
            Scope::Device => (4, None, &Text::NULL),
            Scope::Kernel(tid) => (5, tid, &Text::NULL),
        };
        rows.push(&CounterRow {
            origin: stretch.origin,
            tid: tid.map(i64::from),
            device: reading.device,
            time_ns: stretch.times.start.0,
            dur_ns: Some(stretch.times.end.since(stretch.times.start)),
            name: &reading.name.clone().into(),
            dimensions,
            value: reading.value,
            unit,
            kind,
            scope: &self.scopes[scope],
            correlation: reading.correlation,
            region,
            coverage: Some(reading.coverage),
        });
    }
}

impl Totals {
    pub fn add(&mut self, Stretch { scope, times, .. }: &Stretch, counts: &Counts) {
        let total = match scope {
            Scope::Process => Some(&mut self.process),
            Scope::Region(_, name) => {
                let name = name.get().unwrap_or_default();
                if self.regions.len() < MAX_TOTALLED_REGIONS && !self.regions.contains_key(name) {
                    self.regions.insert(name.into(), Total::default());
                }
                self.regions.get_mut(name).filter(|_| !counts.0.is_empty())
            }
            Scope::Host | Scope::Thread(_) | Scope::Device | Scope::Kernel(_) => None,
        };
        if let Some(total) = total {
            total.counts.add(counts);
            total.first_start = Some(total.first_start.unwrap_or(times.start).min(times.start));
            total.dur_ns = total.dur_ns.saturating_add(times.end.since(times.start));
        }
    }
}

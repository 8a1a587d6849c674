//! What to open on each thread for the counters that were asked for, and how to read the result.

use super::definition::{Definition, resolve};
use super::packing::Packing;
use super::{Core, Event, Kernel, Pmu, Refusal};
use anyhow::ensure;
use serde::{Deserialize, Serialize};

/// In all groups together. Each takes a descriptor for every thread.
pub const MAX_EVENTS: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// Open a group's first event disabled, and enable it once the others have joined.
    pub groups: Vec<Vec<Event>>,
    pub counters: Vec<Counter>,
    pub unavailable: Vec<(String, Refusal)>,
    /// Those that would have counted the kernel too.
    pub user_only: Vec<String>,
    /// Sets that were to share a group, but whose hardware events do not fit in one.
    pub apart: Vec<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counter {
    /// As it was typed.
    pub name: String,
    pub unit: Option<String>,
    /// A group, an index in it, and a factor.
    pub terms: Vec<(usize, usize, f64)>,
}

/// The difference between two readings of a group.
#[derive(Clone, Debug, Default)]
pub struct GroupIncrease {
    pub enabled_ns: u64,
    pub running_ns: u64,
    pub values: Vec<u64>,
}

impl Counter {
    /// Its increase, and the part of the time for which it was counted. Below 1, the value is an estimate.
    pub fn value(&self, increases: &[GroupIncrease]) -> (Option<f64>, f64) {
        let (mut sum, mut least_coverage) = (0.0, 1.0f64);
        for &(group, index, factor) in &self.terms {
            let Some(increase) = increases.get(group) else { return (None, 0.0) };
            // A thread that slept throughout has no enabled time, and truly counted nothing.
            let coverage = match increase.running_ns {
                running_ns if running_ns >= increase.enabled_ns => 1.0,
                running_ns => running_ns as f64 / increase.enabled_ns as f64,
            };
            let Some(value) = increase.values.get(index).filter(|_| coverage > 0.0) else {
                return (None, 0.0);
            };
            sum += factor * *value as f64 / coverage;
            least_coverage = least_coverage.min(coverage);
        }
        // The terms of a difference are not read at quite the same instant.
        (Some(sum.max(0.0)), least_coverage)
    }
}

impl Plan {
    /// The names of each set in `together` share a group, as far as they are among `names`.
    pub fn new(names: &[String], together: &[Vec<String>]) -> anyhow::Result<Self> {
        if names.is_empty() {
            Ok(Self::default())
        } else {
            Self::for_machine(names, together, Core::here(), &Kernel)
        }
    }

    pub fn for_machine(
        names: &[String],
        together: &[Vec<String>],
        core: Option<Core>,
        pmu: &dyn Pmu,
    ) -> anyhow::Result<Self> {
        let mut plan = Self::default();
        let mut definitions = Vec::new();
        for (_, name) in names.iter().enumerate().filter(|(index, name)| !names[..*index].contains(name)) {
            match resolve(name, core, pmu)? {
                Ok(definition) => {
                    plan.user_only.extend(definition.is_user_only.then(|| name.clone()));
                    plan.counters.push(Counter {
                        name: name.clone(),
                        unit: definition.unit.clone(),
                        terms: Vec::new(),
                    });
                    definitions.push(definition);
                }
                Err(refusal) => plan.unavailable.push((name.clone(), refusal)),
            }
        }
        let hardware_members = |set: &Vec<String>| {
            let is_member = |counter: &usize| {
                definitions[*counter].terms[0].0.needs_register()
                    && set.iter().any(|name| name.eq_ignore_ascii_case(&plan.counters[*counter].name))
            };
            (0..definitions.len()).filter(is_member).collect()
        };
        let sets: Vec<Vec<usize>> = together.iter().map(hardware_members).collect();
        plan.pack(&definitions, &sets, pmu);
        for (set, names) in sets.iter().zip(together) {
            let mut groups = set.iter().flat_map(|counter| &plan.counters[*counter].terms).map(|term| term.0);
            if groups.next().is_some_and(|first| groups.any(|group| group != first)) {
                plan.apart.push(names.clone());
            }
        }
        let events: usize = plan.groups.iter().map(Vec::len).sum();
        ensure!(
            events <= MAX_EVENTS,
            "these counters need {events} events, and the most is {MAX_EVENTS}\nhint: share them out among several runs"
        );
        Ok(plan)
    }

    /// Keeps together as much as fits: sets that overlap, else each set, else each counter's events.
    fn pack(&mut self, definitions: &[Definition], sets: &[Vec<usize>], pmu: &dyn Pmu) {
        let events_of = |counters: &[usize]| -> Vec<Event> {
            counters.iter().flat_map(|counter| &definitions[*counter].terms).map(|term| term.0).collect()
        };
        let mut singles: Vec<_> = (0..definitions.len()).map(|counter| vec![counter]).collect();
        singles.sort_by_key(|single| std::cmp::Reverse(definitions[single[0]].terms.len()));
        let mut packing = Packing::new(pmu);
        let mut homes = vec![None; definitions.len()];
        for unit in joined(sets).iter().chain(sets).chain(&singles) {
            let homeless: Vec<_> = unit.iter().copied().filter(|counter| homes[*counter].is_none()).collect();
            let home = packing.place(&events_of(&homeless), &events_of(unit));
            homeless.into_iter().for_each(|counter| homes[counter] = home);
        }
        for ((counter, definition), home) in self.counters.iter_mut().zip(definitions).zip(homes) {
            for &(event, factor) in &definition.terms {
                let group = home.or_else(|| packing.place(&[event], &[])).expect("one event makes a group");
                let index = packing.groups[group].iter().position(|member| *member == event);
                counter.terms.push((group, index.expect("it was placed there"), factor));
            }
        }
        self.groups = packing.groups;
    }
}

/// The unions of the sets that have members in common.
fn joined(sets: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut unions: Vec<Vec<usize>> = Vec::new();
    for set in sets {
        let overlapping = unions.extract_if(.., |union| union.iter().any(|member| set.contains(member)));
        let union = overlapping.flatten().chain(set.iter().copied()).collect();
        unions.push(union);
    }
    unions
}

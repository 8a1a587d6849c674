//! Puts events into as few groups as can each be on the CPU whole.

use super::{Event, Pmu};
use std::cmp::Reverse;

pub struct Packing<'a> {
    pmu: &'a dyn Pmu,
    pub groups: Vec<Vec<Event>>,
}

impl<'a> Packing<'a> {
    pub fn new(pmu: &'a dyn Pmu) -> Self {
        Self { pmu, groups: Vec::new() }
    }

    /// Finds or makes one group with all of `events`, which all need a register or all need none.
    /// A group that has more of `company` is tried sooner.
    pub fn place(&mut self, events: &[Event], company: &[Event]) -> Option<usize> {
        let needs_register = events.first()?.needs_register();
        // A software event in a hardware group would stop whenever that group is off the CPU.
        let mut candidates: Vec<_> = (0..self.groups.len())
            .filter(|group| self.groups[*group][0].needs_register() == needs_register)
            .collect();
        let shared =
            |group: usize, with: &[Event]| self.groups[group].iter().filter(|it| with.contains(it)).count();
        candidates.sort_by_key(|group| Reverse((shared(*group, company), shared(*group, events))));
        for group in candidates {
            if let Some(grown) = self.grow(&self.groups[group], events) {
                self.groups[group] = grown;
                return Some(group);
            }
        }
        self.groups.push(self.grow(&[], events)?);
        Some(self.groups.len() - 1)
    }

    fn grow(&self, group: &[Event], events: &[Event]) -> Option<Vec<Event>> {
        let mut grown = group.to_vec();
        for event in events {
            if !grown.contains(event) {
                grown.push(*event);
            }
        }
        // Each event has been tried alone already.
        (grown.len() == group.len().max(1) || self.pmu.try_group(&grown).is_ok()).then_some(grown)
    }
}

//! The durations of one process's records, by domain and name.

use super::record::{Domain, Record};
use foldhash::HashMap;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Default)]
pub struct Durations {
    pub calls: i64,
    pub total: i64,
    pub least: i64,
    pub most: i64,
    /// The sum of the squared distances from the mean.
    spread: f64,
}

impl Durations {
    fn add(&mut self, duration: i64) {
        let mean_before = self.mean();
        self.least = if self.calls == 0 { duration } else { self.least.min(duration) };
        self.most = self.most.max(duration);
        self.calls += 1;
        self.total = self.total.saturating_add(duration);
        self.spread += (duration as f64 - mean_before) * (duration as f64 - self.mean());
    }

    pub fn mean(&self) -> f64 {
        self.total as f64 / self.calls.max(1) as f64
    }

    pub fn deviation(&self) -> f64 {
        (self.spread.max(0.0) / (self.calls - 1).max(1) as f64).sqrt()
    }
}

#[derive(Default)]
pub struct Stats(BTreeMap<Domain, (Durations, HashMap<String, Durations>)>);

pub struct Line<'a> {
    pub domain: Domain,
    pub name: &'a str,
    pub durations: Durations,
    /// Of all the lines that it came with.
    pub percent: f64,
}

impl Stats {
    pub fn add(&mut self, record: &Record) {
        if record.domain.names().2.is_some() {
            let (all, by_name) = self.0.entry(record.domain).or_default();
            all.add(record.end - record.start);
            by_name.entry(record.name.into()).or_default().add(record.end - record.start);
        }
    }

    pub fn domains(&self) -> Vec<Domain> {
        self.0.keys().copied().collect()
    }

    pub fn by_domain(&self) -> Vec<Line<'_>> {
        longest_first(self.0.iter().map(|(&domain, (all, _))| (domain, domain.label(), *all)))
    }

    pub fn by_name(&self, domains: &[Domain]) -> Vec<Line<'_>> {
        let chosen = self.0.iter().filter(|(domain, _)| domains.contains(domain));
        longest_first(chosen.flat_map(|(&domain, (_, by_name))| {
            by_name.iter().map(move |(name, durations)| (domain, name.as_str(), *durations))
        }))
    }
}

fn longest_first<'a>(entries: impl Iterator<Item = (Domain, &'a str, Durations)> + Clone) -> Vec<Line<'a>> {
    let whole: f64 = entries.clone().map(|(_, _, durations)| durations.total as f64).sum();
    let line = |(domain, name, durations): (_, _, Durations)| Line {
        domain,
        name,
        durations,
        percent: 100.0 * durations.total as f64 / whole.max(1.0),
    };
    let mut lines: Vec<_> = entries.map(line).collect();
    lines.sort_by_key(|line| (std::cmp::Reverse(line.durations.total), line.name));
    lines
}

impl Line<'_> {
    pub fn percent_text(&self) -> String {
        match self.percent {
            1.0.. => format!("{:.2}", self.percent),
            0.01.. => format!("{:.4}", self.percent),
            _ => super::cells::scientific(self.percent, 3),
        }
    }
}

//! The marks and ranges that may be a job's steps. A series is kept whole, or not at all.

use super::{Batch, Loader, Meanings, ORIGIN, cost};
use crate::graph::timeline::Repeats;
use foldhash::HashMap;
use std::cmp::Reverse;
use wakeline_trace::{Result, Table};

/// A range that is shorter, or lies deeper, is not taken for a step.
const SHORTEST_STEP_NS: i64 = 50_000;
const DEEPEST_STEP: i64 = 2;
const MOST_STEPS: usize = 500_000;

impl Loader<'_> {
    pub(super) fn regions(&mut self) -> Result<()> {
        let columns: &[&str] = &["start_ns", "dur_ns", "name", "depth"];
        let room = self.timeline.windows.rows_a_host;
        let (mut places, mut held, mut most_held) = (HashMap::default(), 0, room);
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
                if !(is_mark || is_range) {
                    continue;
                }
                let name = names.get(row, |name| loader.text(name.map(without_number)));
                let repeats = &mut loader.timeline.repeats;
                match places.get(&(actor, name, is_mark)).map(|&place: &usize| &mut repeats[place].spans) {
                    Some(spans) if (1..MOST_STEPS).contains(&spans.len()) => spans.push((start, end)),
                    None if is_mark || places.len() < room => {
                        places.insert((actor, name, is_mark), repeats.len());
                        repeats.push(Repeats { actor, name, is_mark, spans: vec![(start, end)] });
                    }
                    _ => continue,
                }
                held += 1;
                if held > most_held {
                    held = keep_likeliest(repeats, &loader.timeline.texts, room / 2);
                    most_held = held + held.max(room / 2);
                }
            }
        })?;
        self.timeline.repeats.retain(|repeats| !repeats.spans.is_empty());
        Ok(())
    }
}

/// Empties all but the first series and those that fit beside it. Gives the number of spans that are left.
fn keep_likeliest(all: &mut [Repeats], texts: &[String], room: usize) -> usize {
    let mut all: Vec<_> = all.iter_mut().collect();
    all.sort_by_cached_key(|repeats| {
        let name = &texts[repeats.name as usize];
        Reverse((repeats.is_enough(), repeats.likeness(name), repeats.covered_ns(), repeats.spans.len()))
    });
    let mut held = 0;
    for repeats in all {
        // One that has only begun may yet be the steps.
        match held == 0 || held + repeats.spans.len() <= room || !repeats.is_enough() {
            true => held += repeats.spans.len(),
            false => repeats.spans = Vec::new(),
        }
    }
    held
}

impl Repeats {
    pub fn is_enough(&self) -> bool {
        self.spans.len() >= if self.is_mark { 2 } else { 4 }
    }

    /// How much its kind and name say that it is a step.
    pub fn likeness(&self, name: &str) -> (bool, bool) {
        let lower = name.to_lowercase();
        (self.is_mark, lower.ends_with("step") || lower.starts_with("iter"))
    }

    pub fn covered_ns(&self) -> i64 {
        self.spans.iter().map(|(start, end)| end.saturating_sub(*start)).fold(0, i64::saturating_add)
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

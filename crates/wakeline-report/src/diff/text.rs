//! The verdict, and one table of what has changed enough to matter.

use super::verdict::{gate, noise_width, notes, percent, verdict};
use crate::grid::grid;
use crate::names;
use crate::text::NAME_WIDTH;
use crate::units::{bytes, count, time};
use wakeline_analysis::diff::{Change, Diff, FindingChange, Item, Noise, Subject};

/// Of each subject.
const ROWS: usize = 5;

pub fn text(diff: &Diff) -> String {
    let mut text = verdict(diff) + "\n";
    text.extend(gate(diff).map(|line| line + "\n"));
    let findings: String = diff.findings.iter().filter(|change| change.is_notable).map(finding).collect();
    if !findings.is_empty() {
        text += &format!("\n{findings}");
    }
    text += &format!("\n{}", table(diff));

    if let more @ 1.. =
        Subject::ALL.into_iter().map(|subject| notable(diff, subject).skip(ROWS).count()).sum()
    {
        text += &format!("Smaller changes, which --json lists: {more}\n");
    }
    let is_noise = |item: &&Item| item.is_large && !item.is_notable() && !item.subject.is_sampled();
    let noise: Vec<_> = diff.items.iter().filter(is_noise).take(ROWS).map(|item| label(item, 32)).collect();
    if !noise.is_empty() {
        text += &format!("Within the noise: {}\n", noise.join(", "));
    }
    text.extend(notes(diff).iter().map(|note| format!("note: {note}\n")));
    text
}

fn notable<'a>(diff: &'a Diff, subject: Subject) -> impl Iterator<Item = &'a Item> {
    diff.items.iter().filter(move |item| item.subject == subject && item.is_notable())
}

fn finding(change: &FindingChange) -> String {
    let [before, after] = change.savings_ns.map(|saving_ns| time(saving_ns.unwrap_or(0)));
    let opening = match change.is_reported {
        [false, _] => format!("New finding, ~{after}"),
        [_, false] => format!("Finding gone, was ~{before}"),
        _ => format!("Finding, ~{before} → ~{after}"),
    };
    format!("{opening}: {}\n", crate::findings::summary(change.finding))
}

fn table(diff: &Diff) -> String {
    let mut lines = vec![(&diff.wall, None, "wall time".to_string())];
    if let Ok(pace) = &diff.pace {
        let steps = pair(pace.counts.map(|steps| count(steps as i64)));
        lines.push((&pace.step, None, format!("median step of {steps}")));
    }
    for subject in Subject::ALL {
        let shown = notable(diff, subject).take(ROWS);
        lines.extend(shown.map(|item| (&item.time, Some(item), label(item, NAME_WIDTH) + &volume(item))));
    }

    let header = ["before", "after", "change", "", "per step", "noise", "what"];
    let is_shown = |column: &usize| match header[*column] {
        "per step" => diff.pace.as_ref().is_ok_and(|pace| pace.counts[0] != pace.counts[1]),
        "noise" => diff.pace.is_ok(),
        _ => true,
    };
    let shown: Vec<_> = (0..header.len()).filter(is_shown).collect();
    let rows = lines.into_iter().map(|(change, item, what)| {
        let cells = cells(change, item, what);
        shown.iter().map(|&column| cells[column].clone()).collect()
    });
    grid(&shown.iter().map(|&column| header[column]).collect::<Vec<_>>(), rows.collect(), |column| column < 4)
}

fn cells(change: &Change, item: Option<&Item>, what: String) -> [String; 7] {
    let sign = if change.change_ns < 0 { '-' } else { '+' };
    let (before, after) = (time(change.before_ns), time(change.after_ns));
    let (before, after, share) = match item.map(|item| item.amounts) {
        Some([None, _]) => (String::new(), after, "new".into()),
        Some([_, None]) => (before, String::new(), "gone".into()),
        _ => (
            before,
            after,
            change.share().map(|share| format!("{sign}{}", percent(share.abs()))).unwrap_or_default(),
        ),
    };
    let noise = match change.noise {
        Noise::Beyond => format!("beyond {}", noise_width(change)),
        Noise::Within => format!("within {}", noise_width(change)),
        Noise::Unknown => "not in steps".into(),
    };
    let per_step = change.per_step_ns.map(|times| pair(times.map(time))).unwrap_or_default();
    [
        before,
        after,
        format!("{sign}{}", time(change.change_ns.saturating_abs())),
        share,
        per_step,
        noise,
        what,
    ]
}

fn label(item: &Item, width: usize) -> String {
    let name = Some(item.name.clone());
    match item.subject {
        Subject::Region => format!("region {}", names::name(&name, width)),
        Subject::Function => format!("CPU in {}", names::name(&name, width)),
        Subject::Wait => format!("blocked in {}", names::name(&name, width)),
        Subject::Kernel => format!("GPU {}", names::kernel(&name, width)),
        Subject::File => format!("file {}", names::path(&name, width)),
    }
}

/// The count and the bytes, where they differ.
fn volume(item: &Item) -> String {
    let amounts = item.amounts.map(Option::unwrap_or_default);
    let counts = amounts.map(|amount| format!("×{}", count(amount.count)));
    let pairs = [counts, amounts.map(|amount| bytes(amount.bytes))].into_iter();
    pairs
        .filter(|[before, after]| before != after && !item.subject.is_sampled())
        .map(|both| format!(", {}", pair(both)))
        .collect()
}

fn pair([before, after]: [String; 2]) -> String {
    if before == after { before } else { format!("{before} → {after}") }
}

//! rocprofv3's summaries: the statistics of each process as tables of text.

use super::cells::scientific;
use super::files::{Files, failed};
use super::record::{Agent, Domain, Process, Record};
use super::stats::{Line, Stats};
use super::walk::Writer;
use crate::Result;
use std::collections::BTreeSet;
use std::io::Write;
use wakeline_trace::printable;

pub struct Summaries {
    pub for_each_domain: bool,
    pub groups: Vec<Vec<Domain>>,
    pub of_all: bool,
    /// Its name, and its nanoseconds.
    pub unit: (&'static str, f64),
    /// Each process gets `PREFIX_NAME.txt`.
    pub file: Option<String>,
}

pub struct SummaryWriter<'a> {
    files: &'a Files,
    summaries: Summaries,
    stats: Stats,
    /// What was meant for no file.
    pub text: String,
}

impl<'a> SummaryWriter<'a> {
    pub fn new(files: &'a Files, summaries: Summaries) -> Self {
        Self { files, summaries, stats: Stats::default(), text: String::new() }
    }
}

impl Writer for SummaryWriter<'_> {
    fn record(&mut self, _: &Process, record: &Record) -> Result<()> {
        self.stats.add(record);
        Ok(())
    }

    fn end(&mut self, process: &Process, _: &BTreeSet<Agent>) -> Result<()> {
        let Summaries { for_each_domain, groups, of_all, unit, file } = &self.summaries;
        let stats = std::mem::take(&mut self.stats);
        let (present, mut text) = (stats.domains(), String::new());
        let singles = present.chunks(1).filter(|_| *for_each_domain);
        for group in singles.chain(groups.iter().map(Vec::as_slice)) {
            let labels: Vec<_> =
                present.iter().filter(|domain| group.contains(domain)).map(|domain| domain.label()).collect();
            text += &table(&format!("{} SUMMARY", labels.join(" + ")), &stats.by_name(group), *unit);
        }
        if *of_all {
            text += &table("SUMMARY", &stats.by_name(&present), *unit);
        }
        let Some(name) = file else {
            self.text += &text;
            return Ok(());
        };
        let (mut file, _) = self.files.create_named(&process.prefix, &format!("{name}.txt"))?;
        file.write_all(text.as_bytes()).map_err(failed)
    }
}

fn table(title: &str, lines: &[Line], (unit, unit_ns): (&str, f64)) -> String {
    let widest = lines.iter().map(|line| printable(line.name).chars().count()).max();
    let Some(widest) = widest else { return String::new() };
    // A longer name sticks out, and does not widen every line.
    let widths = [widest.clamp(40, 1000), 15, 15, 15, 15, 13, 15, 15, 15];
    let row = |cells: [String; 9]| {
        let padded = cells.iter().zip(widths).enumerate().map(|(column, (cell, width))| match column {
            0 | 1 => format!("| {cell:<width$} "),
            _ => format!("| {cell:>width$} "),
        });
        padded.collect::<String>() + "|\n"
    };
    let heading = [
        "NAME",
        "DOMAIN",
        "CALLS",
        "DURATION ()",
        "AVERAGE ()",
        "PERCENT (INC)",
        "MIN ()",
        "MAX ()",
        "STDDEV",
    ];
    let mut text = format!("\nROCPROFV3 {title}:\n\n");
    text += &row(heading.map(|word| word.replace("()", &format!("({unit})"))));
    text += &row(widths.map(|width| "-".repeat(width))).replace(' ', "-");
    for line @ Line { domain, name, durations, .. } in lines {
        let time = |nanoseconds: i64| (nanoseconds as f64 / unit_ns).to_string();
        text += &row([
            printable(name).into(),
            domain.label().into(),
            durations.calls.to_string(),
            time(durations.total),
            scientific(durations.mean() / unit_ns, 3),
            line.percent_text(),
            time(durations.least),
            time(durations.most),
            scientific(durations.deviation() / unit_ns, 3),
        ]);
    }
    text + "\n"
}

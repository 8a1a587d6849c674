//! Findings as text and as JSON. Names in them are already fit for a terminal.

mod advice;
mod summary;

pub use advice::advice;
pub use summary::summary;

use crate::json::seconds;
use crate::names;
use crate::units::{counted, time};
use serde_json::{Value, json};
use wakeline_analysis::{Cause, Finding, Findings, StepSource, Steps};

const IN_SHORT: usize = 5;

/// A line for each of the largest, for `run`.
pub fn in_short(findings: &Findings) -> Option<String> {
    let lines: String = (1..).zip(findings.notable.iter().take(IN_SHORT)).map(line).collect();
    (!lines.is_empty()).then(|| format!("\n{lines}\n"))
}

pub fn text(findings: &Findings) -> String {
    let with_advice = |(number, finding)| format!("{}   {}\n", line((number, finding)), advice(finding));
    let mut text: String = (1..).zip(&findings.notable).map(with_advice).collect();
    text += match findings.notable.len() {
        0 => "No finding: nothing that the job waited for would save 5% of its time.\n",
        1 => "",
        _ => "Each saving is for that fix alone. They do not add up.\n",
    };
    for finding in &findings.harmless {
        text += &format!("Seen and harmless (~{}): {}\n", time(finding.saving_ns), summary(finding));
    }
    if findings.examined < 1.0 {
        let share = (1.0 / findings.examined).round() as i64;
        text += &format!("note: the trace is large, so findings are scaled up from 1/{share} of its time\n");
    }
    text + &findings.steps.as_ref().map(steps).unwrap_or_default()
}

fn line((number, finding): (usize, &Finding)) -> String {
    let verb = if matches!(finding.cause, Cause::Stuck { .. }) { "stuck " } else { "save ~" };
    format!("{number}. {verb}{}  {}\n", time(finding.saving_ns), summary(finding))
}

fn step_lengths(steps: &Steps) -> Vec<i64> {
    let mut lengths: Vec<_> = steps.spans.iter().map(|(start, end)| end.saturating_sub(*start)).collect();
    lengths.sort_unstable();
    lengths
}

fn steps(steps: &Steps) -> String {
    let lengths = step_lengths(steps);
    let Some(&longest) = lengths.last() else { return String::new() };
    let source = match &steps.source {
        StepSource::Marks => "wakeline_step()".into(),
        StepSource::Region(name) => format!("the region {}", names::name(&Some(name.clone()), 40)),
        StepSource::Period(name) => format!("a call that recurs in {}", names::name(&Some(name.clone()), 40)),
    };
    let (number, median) = (counted(lengths.len() as i64, "step", "steps"), time(lengths[lengths.len() / 2]));
    format!("{number}, by {source}: median {median}, longest {}.\n", time(longest))
}

pub fn json(findings: &[Finding]) -> Value {
    let entry = |finding: &Finding| {
        let mut evidence = json!(finding.cause);
        evidence["file"] = json!(finding.culprit.file);
        evidence["line"] = json!(finding.culprit.line);
        evidence["examples"] = json!(finding.examples);
        json!({
            "kind": finding.kind,
            "saving_s": seconds(finding.saving_ns),
            "culprit": finding.culprit.function,
            "summary": summary(finding),
            "advice": advice(finding),
            "evidence": evidence,
        })
    };
    findings.iter().map(entry).collect()
}

pub fn steps_json(steps: &Steps) -> Value {
    let lengths = step_lengths(steps);
    let (source, name) = match &steps.source {
        StepSource::Marks => ("marks", None),
        StepSource::Region(name) => ("region", Some(name)),
        StepSource::Period(name) => ("period", Some(name)),
    };
    let [median, longest] =
        [lengths.get(lengths.len() / 2), lengths.last()].map(|ns| ns.copied().map(seconds));
    json!({ "source": source, "name": name, "count": lengths.len(), "median_s": median, "longest_s": longest })
}

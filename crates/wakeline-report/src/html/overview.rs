//! The page's words: the job's figures, its findings, and what was lost.

use super::budget::{KB, text, within};
use super::timeline::stint;
use crate::findings::{advice, summary};
use crate::units::counted;
use crate::{clock_note, names, notes};
use serde_json::{Value, json};
use std::path::Path;
use wakeline_analysis::sketch::{LINKED_EXAMPLES, LINKED_FINDINGS, Sketch};
use wakeline_analysis::{Diagnostic, Finding, Findings, Summary};
use wakeline_trace::{Trace, steers_terminal};

const SENTENCE: usize = 1500;

pub fn job(trace: &Trace, Summary { overview, ending, .. }: &Summary, sketch: &Sketch) -> Value {
    let words: Vec<_> = trace.manifest.command.iter().map(|word| names::word(word)).collect();
    let path = std::path::absolute(&trace.path).unwrap_or(trace.path.clone());
    let notes =
        [notes::incomplete_note(trace), clock_note(&overview.clocks), notes::missing_stacks(overview)];
    let notes = notes.into_iter().flatten().collect::<String>().replace("\nhint:", ";")
        + &notes::ending(trace, ending);
    let warnings = notes.lines().map(|line| text(line.trim_start_matches("note: "), SENTENCE).into());
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "command": text(&words.join(" "), 600),
        "name": text(&path.file_name().unwrap_or_default().to_string_lossy(), 300),
        "argument": argument(&path),
        "started": sketch.extent.start / 1_000_000,
        "length": sketch.extent.end.saturating_sub(sketch.extent.start),
        "wall": overview.job.wall_ns,
        "hosts": trace.hosts().len(),
        "ranks": overview.ranks.all.len(),
        "processes": overview.job.processes,
        "threads": overview.job.threads,
        "gpus": overview.gpu.devices.len(),
        "events": overview.job.events,
        "overhead": (!trace.manifest.imported).then_some(overview.findings.overhead_ns),
        "lost": notes::lost(trace, overview),
        "whole": trace.is_complete() && !overview.diagnostics.iter().any(Diagnostic::is_loss),
        "warnings": within(20 * KB, warnings),
    })
}

/// A word that a shell reads as exactly this path, and that has no character which cannot be shown.
fn argument(path: &Path) -> String {
    if path.to_str().is_some_and(|path| !path.contains(steers_terminal)) {
        return names::argument(path);
    }
    format!("$'{}'", path.as_os_str().as_encoded_bytes().escape_ascii())
}

pub fn findings(findings: &Findings, sketch: &Sketch, cuts: &mut Vec<String>) -> Value {
    let entry = |finding: &Finding| {
        let examples = finding.examples.iter().take(LINKED_EXAMPLES).map(|example| stint(example, sketch));
        json!({
            "kind": finding.kind,
            "saving": finding.saving_ns,
            "summary": text(&summary(finding), SENTENCE),
            "advice": text(&advice(finding), SENTENCE),
            "culprit": finding.culprit.function.as_ref().map(|name| text(name, super::tables::NAME)),
            "examples": examples.collect::<Value>(),
        })
    };
    let list = |findings: &[Finding]| findings.iter().take(LINKED_FINDINGS).map(entry).collect::<Value>();
    if let more @ 1.. = findings.notable.len().saturating_sub(LINKED_FINDINGS) {
        let more = counted(more as i64, "smaller finding is", "smaller findings are");
        cuts.push(format!("Findings: {more} only in `wakeline report --json`."));
    }
    json!({ "notable": list(&findings.notable), "harmless": list(&findings.harmless), "examined": findings.examined })
}

pub fn diagnostics(diagnostics: &[Diagnostic], cuts: &mut Vec<String>) -> Value {
    let entry = |kind: &Diagnostic| {
        let messages = if kind.messages.is_empty() { kind.message.as_slice() } else { &kind.messages };
        let [severity, code] = [&kind.severity, &kind.code].map(|word| names::name(word, 40));
        let messages = within(10 * KB, messages.iter().map(|message| text(message, SENTENCE).into()));
        let more = kind.rows - messages.len() as i64;
        json!({ "severity": severity, "code": code, "count": kind.count, "messages": messages, "more": more })
    };
    let listed = within(80 * KB, diagnostics.iter().map(entry));
    if listed.len() < diagnostics.len() {
        cuts.push("Diagnostics: only the gravest are listed; `wakeline report` has all.".into());
    }
    listed.into()
}

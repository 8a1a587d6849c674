//! A comparison for programs. Its keys are public surface: add to them sparingly, and never rename one.

use super::verdict::{flaws, notes, verdict};
use crate::json::{harmless, seconds};
use serde_json::{Value, json};
use wakeline_analysis::diff::{Change, Diff, FindingChange, Item, Subject, Verdict};

pub fn json(diff: &Diff) -> String {
    let steps = diff.pace.as_ref().ok().map(|pace| {
        let mut steps = change(&pace.step);
        [steps["before_count"], steps["after_count"]] = pace.counts.map(Value::from);
        steps
    });
    let items = |subject: Subject| {
        subject
            .is_compared(diff.is_sampled)
            .then(|| diff.items.iter().filter(|item| item.subject == subject).map(item).collect::<Value>())
    };
    let is_judged = diff.limit.is_some() && diff.verdict() != Verdict::Incomparable;
    let report = json!({
        "verdict": diff.verdict(),
        "summary": verdict(diff),
        "regression": is_judged.then(|| diff.regression().is_some()),
        "flaws": flaws(diff),
        "notes": notes(diff),
        "wall": change(&diff.wall),
        "steps": steps,
        "regions": items(Subject::Region),
        "functions": items(Subject::Function),
        "blocked": items(Subject::Wait),
        "kernels": items(Subject::Kernel),
        "files": items(Subject::File),
        "findings": diff.findings.iter().map(finding).collect::<Value>(),
    });
    harmless(format!("{report:#}\n"))
}

fn change(change: &Change) -> Value {
    let mut entry = json!({
        "before_s": seconds(change.before_ns),
        "after_s": seconds(change.after_ns),
        "change_s": seconds(change.change_ns),
        "change_percent": change.share().map(|share| share * 100.0),
        "noise": change.noise,
        "noise_s": change.noise_ns.map(seconds),
    });
    if let Some(times) = change.per_step_ns {
        [entry["before_per_step_s"], entry["after_per_step_s"]] =
            times.map(|time_ns| seconds(time_ns).into());
    }
    entry
}

fn item(item: &Item) -> Value {
    let mut entry = change(&item.time);
    entry["name"] = json!(item.name);
    entry["notable"] = json!(item.is_notable());
    entry["in"] = presence(item.amounts.map(|amount| amount.is_some()));
    let amounts = item.amounts.map(Option::unwrap_or_default);
    if !item.subject.is_sampled() {
        [entry["before_count"], entry["after_count"]] = amounts.map(|amount| amount.count.into());
    }
    if matches!(item.subject, Subject::Kernel | Subject::File) {
        [entry["before_bytes"], entry["after_bytes"]] = amounts.map(|amount| amount.bytes.into());
    }
    entry
}

fn finding(change: &FindingChange) -> Value {
    json!({
        "kind": change.finding.kind,
        "culprit": change.finding.culprit.function,
        "summary": crate::findings::summary(change.finding),
        "in": presence(change.is_reported),
        "before_saving_s": change.savings_ns[0].map(seconds),
        "after_saving_s": change.savings_ns[1].map(seconds),
        "notable": change.is_notable,
    })
}

fn presence(runs: [bool; 2]) -> Value {
    json!(match runs {
        [true, true] => "both",
        [true, false] => "before",
        [false, _] => "after",
    })
}

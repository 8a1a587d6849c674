//! The sentences of a comparison: its verdict, and how far to trust it.

use crate::names;
use crate::units::{count, time};
use wakeline_analysis::diff::{Change, Diff, Flaw, LEAST_STEPS, Measure, Noise, Unpaced, Verdict};

/// As the command's help calls them.
const RUNS: [&str; 2] = ["BEFORE", "AFTER"];

/// One line.
pub fn verdict(diff: &Diff) -> String {
    let (measure, change) = diff.leading().unwrap_or((Measure::Wall, &diff.wall));
    let size = percent(change.share().unwrap_or(0.0).abs());
    let opening = match diff.verdict() {
        Verdict::Incomparable => return format!("Not comparable: {}.", flaws(diff).join("; ")),
        Verdict::Slower => format!("Slower by {size}"),
        Verdict::Faster => format!("Faster by {size}"),
        Verdict::Same => "No clear change".into(),
    };
    let (before, after) = (time(change.before_ns), time(change.after_ns));
    let subject = match (measure, &diff.pace) {
        (Measure::Step, _) => format!("a step takes {after}, against {before}"),
        (Measure::Wall, Ok(pace)) if pace.is_rescaled => {
            let after = time(change.before_ns.saturating_add(change.change_ns));
            format!("the job would take {after} for as many steps, against {before}")
        }
        (Measure::Wall, _) => format!("the job takes {after}, against {before}"),
    };
    let noise = match change.noise {
        Noise::Beyond => format!("That is beyond the noise of {}", noise_width(change)),
        Noise::Within => format!("That is within the noise of {}", noise_width(change)),
        Noise::Unknown => format!("Noise cannot be judged: {}", why_unjudged(diff)),
    };
    format!("{opening}: {subject}. {noise}.")
}

fn why_unjudged(diff: &Diff) -> String {
    match diff.pace {
        Ok(_) => "most of the change is outside the steps".into(),
        Err(Unpaced::NoSteps) => "the runs have no steps".into(),
        Err(Unpaced::OnlyIn(run)) => format!("only {} has steps", RUNS[run]),
        Err(Unpaced::TooFew) => format!("a run has fewer than {LEAST_STEPS} steps"),
        Err(Unpaced::Unlike) => "the runs' steps are not the same thing".into(),
    }
}

/// What `--fail-above` made of it, unless that is a [`refusal`].
pub fn gate(diff: &Diff) -> Option<String> {
    let limit = diff.limit.filter(|_| diff.verdict() != Verdict::Incomparable)?;
    Some(match diff.regression() {
        Some(_) => format!("Failed: the limit is {limit}%."),
        None => format!("Passed: the limit is {limit}%."),
    })
}

/// The error for `--fail-above`, if the runs can neither pass nor fail.
pub fn refusal(diff: &Diff) -> Option<String> {
    let (run, flaw) =
        (0..2).find_map(|run| Some((run, diff.flaws[run].first()?))).filter(|_| diff.limit.is_some())?;
    let trace = names::argument(&diff.runs[run].trace.path);
    let hint = match flaw {
        Flaw::Failed(_) | Flaw::Killed(_) | Flaw::Crashed(_) | Flaw::Empty => {
            "record a run that succeeds".into()
        }
        Flaw::Partial | Flaw::Lossy(_) | Flaw::NeverOpened => {
            format!("`wakeline report {trace}` says what is missing, and what to do")
        }
    };
    Some(format!("--fail-above cannot judge {trace}: {}\nhint: {hint}", describe(run, flaw)))
}

pub fn flaws(diff: &Diff) -> Vec<String> {
    (0..2).flat_map(|run| diff.flaws[run].iter().map(move |flaw| describe(run, flaw))).collect()
}

fn describe(run: usize, flaw: &Flaw) -> String {
    let run = RUNS[run];
    match flaw {
        Flaw::Failed(status) => format!("the command of {run} failed with status {status}"),
        Flaw::Killed(signal) => format!("the command of {run} was killed by signal {signal}"),
        Flaw::Crashed(signal) => format!("a process of {run} was killed by signal {signal}"),
        Flaw::Partial => format!("{run} is partial or still growing"),
        Flaw::Lossy(code) => format!("{run} has lost events [{}]", names::name(&Some(code.clone()), 40)),
        Flaw::NeverOpened => format!("{run} has no events, since its gate never opened"),
        Flaw::Empty => format!("{run} is empty"),
    }
}

pub fn notes(diff: &Diff) -> Vec<String> {
    let mut notes = Vec::new();
    if let Ok(pace) = &diff.pace
        && pace.counts[0] != pace.counts[1]
    {
        let [before, after] = pace.counts.map(|steps| count(steps as i64));
        let meaning = match pace.is_rescaled {
            true => format!("each change is for {before} steps"),
            false => "they are not marked with wakeline_step(), so their number counts as a change".into(),
        };
        notes.push(format!("BEFORE has {before} steps and AFTER has {after}; {meaning}"));
    }
    if diff.is_sampled[0] != diff.is_sampled[1] {
        notes.push(format!(
            "only {} has samples, so functions are not compared",
            RUNS[usize::from(diff.is_sampled[1])]
        ));
    }
    let settings: Vec<_> =
        diff.changed_settings().into_iter().map(|name| format!("--{}", names::printable(name))).collect();
    if !settings.is_empty() {
        notes.push(format!(
            "the runs were recorded with different {}, which may itself be a change",
            settings.join(", ")
        ));
    }
    notes
}

pub fn noise_width(change: &Change) -> String {
    match change.noise_ns.unwrap_or(0) {
        noise_ns if change.before_ns > 0 => {
            format!("±{}", percent(noise_ns as f64 / change.before_ns as f64))
        }
        noise_ns => format!("±{}", time(noise_ns)),
    }
}

/// With a decimal where a limit is likely to lie.
pub fn percent(share: f64) -> String {
    if share < 0.9995 {
        format!("{:.1}%", share * 100.0)
    } else {
        format!("{}%", count((share * 100.0).round() as i64))
    }
}

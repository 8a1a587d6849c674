//! The sentences that the long and the short report share.

use crate::names;
use crate::threads::LEAST_SAMPLED_NS;
use crate::units::{count, counted, percent, share, time};
use wakeline_analysis::{Diagnostic, Ending, Overview};
use wakeline_trace::Trace;
use wakeline_trace::manifest::Absent;
use wakeline_trace::stack::State;

/// From this share of the running time without a stack, the list of functions misleads.
const LARGE_SHARE: f64 = 0.25;
/// Linux's first signals, from 1.
const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM";

/// What to tell anyone who reads a trace that is not complete.
pub fn incomplete_note(trace: &Trace) -> Option<String> {
    [partial_note(trace), absence_note(trace)].into_iter().flatten().reduce(|first, second| first + &second)
}

/// For those who get rows and no report. A table of diagnostics that cannot be read is the report's to refuse.
pub fn loss_note(trace: &Trace) -> Option<String> {
    let kinds = Diagnostic::all_of(trace).ok()?;
    let codes: Vec<_> =
        kinds.iter().filter(|kind| kind.is_loss()).map(|kind| names::name(&kind.code, 40)).collect();
    (!codes.is_empty()).then(|| {
        format!(
            "note: the trace has lost events [{}], so sums may be too low\nhint: `wakeline report {}` says how many, and why\n",
            codes.join(", "),
            names::argument(&trace.path)
        )
    })
}

fn host_list<'a>(hosts: impl Iterator<Item = &'a str>) -> Option<String> {
    const NAMED: usize = 8;
    let hosts: Vec<_> = hosts.map(names::printable).collect();
    match hosts.len() {
        0 => None,
        all if all > NAMED + 1 => {
            Some(format!("{} and {} more hosts", hosts[..NAMED].join(", "), all - NAMED))
        }
        _ => Some(hosts.join(", ")),
    }
}

/// Ranks and hosts that were launched, and have left nothing.
fn absence_note(trace: &Trace) -> Option<String> {
    let size = trace.manifest.ranks?;
    let absent = Absent::from(&trace.manifest, trace.hosts());
    let hosts = host_list(absent.nodes.iter().map(String::as_str));
    (absent.count() > 0).then(|| {
        format!(
            "note: the trace lacks {}{}\nhint: start every rank with `wakeline run`, and keep the trace in a folder that all hosts share\n",
            absent.describe(size),
            hosts.map(|hosts| format!(", and has nothing from {hosts}")).unwrap_or_default()
        )
    })
}

fn partial_note(trace: &Trace) -> Option<String> {
    if trace.is_complete() {
        return None;
    }
    if let missing @ 1.. = trace.missing_parts() {
        return Some(format!(
            "note: the trace is partial: it lacks {}\nhint: copy it again from where it was recorded\n",
            counted(missing as i64, "Parquet file", "Parquet files")
        ));
    }
    let place = host_list(trace.incomplete_hosts()).unwrap_or("the job's host".into());
    Some(format!(
        "note: the trace is partial or still growing\nhint: if the job has ended, run `wakeline collect {}` on {place}\n",
        names::argument(&trace.path)
    ))
}

/// A sentence.
pub fn lost(trace: &Trace, overview: &Overview) -> String {
    let losses: Vec<_> =
        overview.diagnostics.iter().filter(|kind| kind.is_loss()).map(|kind| kind.count).collect();
    let known = losses.iter().flatten().fold(0, |sum, &count| i64::saturating_add(sum, count));
    match known {
        _ if losses.is_empty() && trace.is_complete() && trace.manifest.imported => "Imported.".into(),
        _ if losses.is_empty() && trace.is_complete() => "No events lost.".into(),
        _ if trace.missing_parts() > 0 => "Some of the trace is missing.".into(),
        _ if losses.is_empty() => "No events lost so far.".into(),
        0 => "Some events lost.".into(),
        _ if losses.contains(&None) => format!("Over {} lost.", counted(known, "event", "events")),
        _ => format!("{} lost.", counted(known, "event", "events")),
    }
}

pub fn headline(trace: &Trace, overview: &Overview) -> String {
    let (job, lost) = (&overview.job, lost(trace, overview));
    let cost = match share(overview.findings.overhead_ns, job.wall_ns) {
        _ if trace.hosts().iter().all(|host| host.cpus.is_none()) => String::new(),
        ..0.001 => " Tracing cost under 0.1%.".into(),
        cost @ ..0.0995 => format!(" Tracing cost about {:.1}%.", cost * 100.0),
        cost => format!(" Tracing cost about {}.", percent(cost.min(0.99))),
    };
    format!(
        "{}, {}, {}, {}.{cost} {lost}\n",
        time(job.wall_ns),
        counted(job.processes, "process", "processes"),
        counted(job.threads, "thread", "threads"),
        counted(job.events, "event", "events"),
    )
}

/// Whole lines, or none.
pub fn ending(trace: &Trace, ending: &Ending) -> String {
    let mut text = String::new();
    for (&signal, &processes) in &ending.signals {
        let name = (1..).zip(SIGNALS.split(' ')).find(|&(number, _)| number == signal);
        let name = name.map(|(_, name)| format!(" (SIG{name})")).unwrap_or_default();
        text += &format!("Signal {signal}{name} killed {}.\n", counted(processes, "process", "processes"));
    }
    if ending.unfinished_waits > 0 {
        text += &format!(
            "{} {}: see the rows of `calls` that are not `finished`.\n",
            counted(ending.unfinished_waits, "wait", "waits"),
            if trace.is_complete() { "never ended" } else { "had not ended yet" },
        );
    }
    text
}

pub fn missing_stacks(overview: &Overview) -> Option<String> {
    if let Some(trigger) = &overview.trigger {
        return (trigger.events == 0).then(|| {
            "note: --sample-on took no sample; its period restarts in each thread, so lower it\n".into()
        });
    }
    let states = &overview.profile.states;
    let running_ns = states.time_ns(State::Running);
    let missing = share(states.running_without_stack_ns, running_ns);
    (running_ns >= LEAST_SAMPLED_NS && missing >= LARGE_SHARE).then(|| {
        format!(
            "note: {} of the running time has no stack; if threads are short-lived, raise --sample-rate\n",
            percent(missing)
        )
    })
}

/// Whole lines.
pub fn diagnostic(kind: &Diagnostic) -> String {
    if kind.messages.is_empty() {
        return brief_diagnostic(kind);
    }
    let (severity, code) = (names::name(&kind.severity, 10), names::name(&kind.code, 40));
    let line =
        |message: &String| format!("{severity}: {} [{code}]\n", names::name(&Some(message.clone()), 1000));
    kind.messages.iter().map(line).collect()
}

/// `cycles` for `Cannot count cycles: why`.
fn subject(message: &str) -> String {
    let aim = message.split_once(": ").map_or(message, |(aim, _)| aim);
    names::name(
        &Some(aim.trim_start_matches("Cannot count ").trim_start_matches("Cannot derive ").into()),
        80,
    )
}

/// One line.
pub fn brief_diagnostic(kind: &Diagnostic) -> String {
    let mut label = names::name(&kind.code, 40);
    if let Some(total) = kind.count.filter(|&total| total > 1) {
        label += &format!(" ×{}", count(total));
    }
    let rest = kind.messages.iter().filter(|&message| Some(message) != kind.message.as_ref());
    let subjects: Vec<_> = rest.map(|message| subject(message)).collect();
    let others = match kind.rows {
        _ if !subjects.is_empty() => format!(" (also unavailable: {})", subjects.join(", ")),
        2.. => format!(" (and {} more like it)", count(kind.rows - 1)),
        _ => "".into(),
    };
    format!("{}: {}{others} [{label}]\n", names::name(&kind.severity, 10), names::name(&kind.message, 1000))
}

//! What makes a run unfit to be timed. A job that broke off early would otherwise look fast.

use super::Run;
use foldhash::HashMap;
use std::collections::BTreeSet;
use wakeline_trace::manifest::Absent;
use wakeline_trace::{Result, Table, Trace};

/// SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGKILL and SIGSEGV. Healthy jobs end their helpers with others.
const FATAL_SIGNALS: [i64; 6] = [4, 6, 7, 8, 9, 11];
/// Losses of rows that are not compared.
const HARMLESS_LOSSES: [&str; 2] = ["gpu_counters_lost", "gpu_samples_lost"];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    /// The command's exit status.
    Failed(i64),
    /// The signal that ended the command.
    Killed(i64),
    /// A signal that killed some other process, and none in the other run.
    Crashed(i64),
    Partial,
    /// A diagnostic's code.
    Lossy(String),
    NeverOpened,
    Empty,
}

pub(super) fn flaws(run: &Run, other: &Run) -> Result<Vec<Flaw>> {
    let (trace, overview) = (&run.trace, &run.summary.overview);
    let mut flaws = endings(trace)?;
    if flaws.is_empty() {
        let died = |run: &Run, signal| run.summary.ending.signals.contains_key(&signal);
        let crashes = FATAL_SIGNALS.into_iter().filter(|&signal| died(run, signal) && !died(other, signal));
        flaws.extend(crashes.map(Flaw::Crashed));
    }
    if !trace.is_complete() || Absent::from(&trace.manifest, trace.hosts()).count() > 0 {
        flaws.insert(Flaw::Partial);
    }
    for kind in &overview.diagnostics {
        let code = kind.code.as_deref().unwrap_or_default();
        if kind.is_loss() && !HARMLESS_LOSSES.contains(&code) || code == "trimmed" {
            flaws.insert(Flaw::Lossy(code.into()));
        } else if code == "never_opened" {
            flaws.insert(Flaw::NeverOpened);
        }
    }
    if overview.job.wall_ns <= 0 {
        flaws.insert(Flaw::Empty);
    }
    Ok(flaws.into_iter().collect())
}

/// How the commands ended: the first process without a parent, of each host and rank. The statuses
/// of their children are their own business.
fn endings(trace: &Trace) -> Result<BTreeSet<Flaw>> {
    let mut commands: HashMap<_, (i64, Option<i64>)> = HashMap::default();
    for rows in trace.scan(Table::Processes, &["host", "pid", "rank", "parent", "start_ns"]) {
        let rows = rows?;
        let [pid, rank, parent, start] =
            ["pid", "rank", "parent", "start_ns"].map(|name| rows.integers(name));
        for row in rows.indices().filter(|&row| parent.get(row).is_none()) {
            let place = (rows.texts("host").get(row).map(String::from), rank.get(row));
            let process = (start.get(row).unwrap_or(i64::MAX), pid.get(row));
            commands.entry(place).and_modify(|first| *first = process.min(*first)).or_insert(process);
        }
    }

    // After an `exec` it is a later image of the same pid that ends. After that, the pid may be reused.
    let mut endings: HashMap<_, Option<(i64, Option<Flaw>)>> =
        commands.into_iter().map(|((host, _), (_, pid))| ((host, pid), None)).collect();
    for rows in trace.scan(Table::Processes, &["host", "pid", "start_ns", "exit_code", "signal"]) {
        let rows = rows?;
        let [pid, start, code, signal] =
            ["pid", "start_ns", "exit_code", "signal"].map(|name| rows.integers(name));
        for row in rows.indices().filter(|&row| code.get(row).or(signal.get(row)).is_some()) {
            let process = (rows.texts("host").get(row).map(String::from), pid.get(row));
            let (Some(ending), Some(start)) = (endings.get_mut(&process), start.get(row)) else { continue };
            if ending.as_ref().is_none_or(|(known, _)| start < *known) {
                let failure = code.get(row).filter(|&code| code != 0).map(Flaw::Failed);
                *ending = Some((start, signal.get(row).map(Flaw::Killed).or(failure)));
            }
        }
    }
    Ok(endings.into_values().filter_map(|ending| ending?.1).collect())
}

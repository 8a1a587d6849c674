//! The few lines that `wakeline run` prints after a job.

use crate::text::site;
use crate::threads::LEAST_SAMPLED_NS;
use crate::units::{bytes, count, counted, percent, share, time};
use crate::{counters, findings, gpu, names, notes, ranks};
use std::path::Path;
use wakeline_analysis::{Overview, Trigger};
use wakeline_trace::stack::{State, UNKNOWN};
use wakeline_trace::{Result, Trace};

const REGIONS: usize = 3;
const FUNCTIONS: usize = 3;
const DIAGNOSTICS: usize = 3;
/// A function or lock with less than this share of the time earns no mention.
const LEAST_SHARE: f64 = 0.01;

/// Whole lines. A trace that cannot be read gives a warning, since the job itself did not fail.
pub fn short_form(trace: &Path) -> String {
    describe(trace).unwrap_or_else(|error| format!("warning: no summary: {error}\n"))
}

fn describe(path: &Path) -> Result<String> {
    let trace = Trace::open(path)?;
    let overview = Overview::quick(&trace)?;
    overview.clocks.record(&trace);
    let mut text = notes::headline(&trace, &overview);
    text.extend(findings::in_short(&overview.findings));
    text.extend(
        [states, sampled_on, cpu, ranks::in_short, locks, io, regions, gpu::in_short]
            .into_iter()
            .filter_map(|line| line(&overview)),
    );
    text.extend(counters::in_short(&overview.counters.job));
    text.extend(notes::missing_stacks(&overview));
    let notable = overview.diagnostics.iter().filter(|kind| !kind.is_info());
    text.extend(notable.clone().take(DIAGNOSTICS).map(notes::brief_diagnostic));
    if let more @ 1.. = notable.skip(DIAGNOSTICS).count() {
        text += &format!("The report has {}.\n", counted(more as i64, "more warning", "more warnings"));
    }
    text.extend(notes::incomplete_note(&trace));
    Ok(text + &format!("Trace: {0}   Next: wakeline report {0} --html report.html\n", names::argument(path)))
}

fn states(Overview { profile, .. }: &Overview) -> Option<String> {
    let all_ns = profile.states.all_ns().filter(|&all_ns| all_ns >= LEAST_SAMPLED_NS)?;
    let shares = State::ALL
        .map(|state| format!("{} {}", percent(share(profile.states.time_ns(state), all_ns)), state.name()));
    Some(format!("  Threads  {}\n", shares.join(", ")))
}

fn cpu(Overview { profile, .. }: &Overview) -> Option<String> {
    let all_ns = Some(profile.functions.all.time_ns).filter(|&all_ns| all_ns >= LEAST_SAMPLED_NS)?;
    let shares =
        profile.functions.top.iter().map(|(function, own)| (&function.name, share(own.time_ns, all_ns)));
    Some(format!("  CPU      {}; {}\n", time(all_ns), leaders(shares)?))
}

fn sampled_on(Overview { trigger, .. }: &Overview) -> Option<String> {
    let Trigger { counter, functions, events: all, .. } = trigger.as_ref()?;
    let shares = functions.iter().map(|(function, events)| (&function.name, share(*events, *all)));
    Some(format!("  Sampled  {} {}; {}\n", count(*all), names::name(counter, 40), leaders(shares)?))
}

fn leaders<'a>(shares: impl Iterator<Item = (&'a String, f64)>) -> Option<String> {
    let top: Vec<_> = shares
        .filter(|&(name, share)| name != UNKNOWN && share >= LEAST_SHARE)
        .take(FUNCTIONS)
        .map(|(name, share)| format!("{} {}", names::name(&Some(name.clone()), 24), percent(share)))
        .collect();
    (!top.is_empty()).then(|| top.join(", "))
}

fn locks(Overview { locks, job, .. }: &Overview) -> Option<String> {
    let (lock, waited) =
        locks.waits.top.first().filter(|(_, waited)| share(waited.time_ns, job.wall_ns) >= LEAST_SHARE)?;
    let holder = locks.holders.first()?.first().map(|(holder, _)| format!(", held most by {}", site(holder)));
    Some(format!(
        "  Locks    {} waiting for {}{}\n",
        time(waited.time_ns),
        names::path(&lock.object, 40),
        holder.unwrap_or_default(),
    ))
}

fn io(Overview { files, .. }: &Overview) -> Option<String> {
    let (file, longest) = files.top.first()?;
    Some(format!(
        "  I/O      {} in {}, {}; most in {} ({})\n",
        time(files.all.time_ns),
        counted(files.all.count, "call", "calls"),
        bytes(files.all.bytes),
        names::path(&file.path, 40),
        time(longest.time_ns),
    ))
}

fn regions(Overview { regions, .. }: &Overview) -> Option<String> {
    let top = regions.top.iter().take(REGIONS).filter(|(_, totals)| totals.time_ns > 0);
    let top: Vec<_> = top
        .map(|(region, totals)| {
            format!("{} {} (×{})", names::name(&region.name, 24), time(totals.time_ns), count(totals.count))
        })
        .collect();
    (!top.is_empty()).then(|| format!("  Regions  {}\n", top.join(", ")))
}

//! The report for a terminal. Names come last in each table, where a long one moves nothing else.

use crate::grid::grid;
use crate::units::{bytes, count, share, time};
use crate::{counters, findings, gpu, messages, names, notes, ranks, threads};
use wakeline_analysis::{Call, Kernel, Ranking, Site, Summary, Totals};
use wakeline_trace::Trace;

pub const ROWS: usize = 10;
pub const NAME_WIDTH: usize = 56;
pub const INEXACT: &str = "note: too many names to hold, so a line may lack some rows, which then count under \
    \"all others\"; `wakeline query` is exact\n";

/// A heading, and the cell for some totals at their place in a ranking.
pub type Column<'a> = (&'a str, &'a dyn Fn(&Totals, Option<usize>) -> String);

pub fn text(trace: &Trace, summary: &Summary) -> String {
    let overview = &summary.overview;
    let calls: Column = ("calls", &|totals, _| count(totals.count));
    let times: Column = ("count", calls.1);
    let failed: Column = ("failed", &|totals, _| unless_zero(totals.errors, count));
    let moved: Column = ("bytes", &|totals, _| unless_zero(totals.bytes, bytes));
    let read: Column = ("read", &|totals, _| unless_zero(totals.read_bytes, bytes));
    let written: Column = ("written", &|totals, _| unless_zero(totals.written_bytes, bytes));
    let mean: Column = ("mean", &|totals, _| time(totals.time_ns / totals.count.max(1)));
    let own: Column =
        ("self", &|_, place| place.map(|at| time(summary.region_self_ns[at])).unwrap_or_default());

    let sections = [
        Some(heading(trace) + &notes::headline(trace, overview) + &notes::ending(trace, &summary.ending)),
        notes::incomplete_note(trace),
        Some(findings::text(&overview.findings)),
        ranks::times(&overview.ranks),
        messages::text(&overview.ranks),
        ranks::clocks(&overview.clocks),
        threads::states(&overview.profile.states),
        overview.trigger.as_ref().and_then(threads::sampled_on),
        threads::hot_functions(summary),
        notes::missing_stacks(overview),
        threads::callers(summary),
        threads::blocked(summary),
        ranking("waited at", &summary.waits, &[times, mean], |wait| {
            format!("{} → {}", site(&wait.site), names::name(&wait.call.name, 40))
        }),
        threads::locks(&overview.locks),
        ranking("region", &overview.regions, &[own, times, mean], |region| {
            names::name(&region.name, NAME_WIDTH) + if region.mark { " (mark)" } else { "" }
        }),
        counters::by_region(summary),
        counters::by_process(summary),
        counters::values(summary),
        gpu::devices(&overview.gpu.devices),
        ranking("kernel, copy or fill", &overview.gpu.kernels, &[times, mean, moved], kernel),
        gpu::by_region(summary, &[times, mean, moved]),
        gpu::by_site(&summary.gpu_sites, &[times, mean, moved]),
        gpu::lines(&overview.gpu.sampled),
        counters::by_kernel(summary),
        counters::by_device(summary),
        ranking("file", &overview.files, &[calls, read, written], |file| names::path(&file.path, NAME_WIDTH)),
        ranking("call", &summary.calls, &[calls, failed, mean, moved], call),
        ranking("called from", &summary.sites, &[calls, moved], site),
        counters::resources(summary),
        counters::hosts(summary),
        (!overview.diagnostics.is_empty())
            .then(|| overview.diagnostics.iter().map(notes::diagnostic).collect()),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn heading(trace: &Trace) -> String {
    let words: Vec<_> = trace.manifest.command.iter().map(|word| names::word(word)).collect();
    let command =
        if words.is_empty() { "".into() } else { format!(": {}", names::name(&Some(words.join(" ")), 200)) };
    format!("{}{command}\n", names::argument(&trace.path))
}

fn unless_zero(number: i64, show: fn(i64) -> String) -> String {
    if number == 0 { "-".into() } else { show(number) }
}

pub fn ranking<K>(
    title: &str,
    ranking: &Ranking<K>,
    columns: &[Column],
    name: impl Fn(&K) -> String,
) -> Option<String> {
    let longest = ranking.top.first()?.1.time_ns;
    let row = |totals: &Totals, place: Option<usize>, name| {
        let bar = place.map(|_| bar(share(totals.time_ns, longest))).unwrap_or_default();
        let cells = columns.iter().map(|(_, cell)| cell(totals, place));
        [time(totals.time_ns), bar].into_iter().chain(cells).chain([name]).collect()
    };
    let shown = ranking.top.iter().take(ROWS).enumerate();
    let mut rows: Vec<_> = shown.map(|(place, (key, totals))| row(totals, Some(place), name(key))).collect();
    if ranking.top.len() > ROWS {
        rows.push(row(&ranking.rest(ROWS), None, "(all others)".into()));
    }
    let header: Vec<_> =
        ["time", ""].into_iter().chain(columns.iter().map(|column| column.0)).chain([title]).collect();
    Some(grid(&header, rows, |column| column != 1 && column + 1 < header.len()) + inexact_note(ranking))
}

pub fn inexact_note<K>(ranking: &Ranking<K>) -> &'static str {
    if ranking.exact { "" } else { INEXACT }
}

pub fn bar(share: f64) -> String {
    const WIDTH: usize = 8;
    let eighths = (share.clamp(0.0, 1.0) * (WIDTH * 8) as f64).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

fn kernel(kernel: &Kernel) -> String {
    names::kernel(if kernel.name.is_some() { &kernel.name } else { &kernel.kind }, NAME_WIDTH)
}

fn call(call: &Call) -> String {
    format!("{} ({})", names::name(&call.name, 40), names::name(&call.api, 12))
}

pub fn site(site: &Site) -> String {
    names::located(&site.function, 40, &site.file, site.line)
}

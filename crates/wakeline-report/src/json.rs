//! The report for programs. Its keys are public surface: add to them sparingly, and never rename one.

use crate::names::steers_terminal;
use crate::{findings, messages, ranks};
use serde::Serialize;
use serde_json::{Value, json};
use wakeline_analysis::{Figure, Figures, GpuLines, Kind, Ranking, Sheet, Summary, Totals, Trigger};
use wakeline_trace::Trace;
use wakeline_trace::stack::State;

pub fn json(trace: &Trace, summary: &Summary) -> String {
    let overview = &summary.overview;
    let moved = |totals: &Totals| json!({ "count": totals.count, "bytes": totals.bytes });
    let counted = |totals: &Totals| json!({ "count": totals.count });
    let called =
        |totals: &Totals| json!({ "count": totals.count, "bytes": totals.bytes, "errors": totals.errors });
    let transferred = |totals: &Totals| {
        let Totals { count, read_bytes, written_bytes, errors, .. } = totals;
        json!({ "count": count, "read_bytes": read_bytes, "written_bytes": written_bytes, "errors": errors })
    };
    // A number of samples says nothing, since their weights differ.
    let sampled = |_: &Totals| json!({});
    let in_seconds = |times: &[i64]| times.iter().map(|&time_ns| seconds(time_ns).into()).collect();
    let holders = overview.locks.holders.iter().map(|sites| entries(sites, counted)).collect();
    let functions = ranking(&overview.profile.functions, sampled);
    let states = &overview.profile.states;
    let state = |state: State| (format!("{}_s", state.name()), seconds(states.time_ns(state)));
    let devices = overview.gpu.devices.iter().map(|device| {
        json!({
            "host": device.gpu.host,
            "device": device.gpu.device,
            "busy_s": seconds(device.busy_ns),
            "idle_s": seconds(device.idle_ns),
            "busy_share": device.busy_share(),
            "peak_bytes": device.peak_bytes,
        })
    });
    let killed = |(signal, processes)| json!({ "signal": signal, "processes": processes });
    let stall = |(stall, time_ns): &(_, i64)| json!({ "stall": stall, "time_s": seconds(*time_ns) });
    let GpuLines { lines, stalls } = &overview.gpu.sampled;
    let stalls = stalls.iter().map(|stalls| stalls.iter().map(stall).collect()).collect();
    let mut report = json!({
        "wall_s": seconds(overview.job.wall_ns),
        "complete": trace.is_complete(),
        "signals": summary.ending.signals.iter().map(killed).collect::<Vec<_>>(),
        "unfinished_waits": summary.ending.unfinished_waits,
        "processes": overview.job.processes,
        "threads": overview.job.threads,
        "events": overview.job.events,
        "findings": findings::json(&overview.findings.notable),
        "harmless": findings::json(&overview.findings.harmless),
        "overhead_s": (!trace.manifest.imported).then(|| seconds(overview.findings.overhead_ns)),
        "steps": overview.findings.steps.as_ref().map(findings::steps_json),
        "files": ranking(&overview.files, transferred),
        "calls": ranking(&summary.calls, called),
        "sites": ranking(&summary.sites, called),
        "states": states.all_ns().map(|_| State::ALL.into_iter().map(state).collect::<Value>()),
        "functions": with(functions, "total_s", in_seconds(&summary.stacks.function_total_ns)),
        "blocked": ranking(&summary.stacks.blocked, sampled),
        "waits": ranking(&summary.waits, counted),
        "locks": with(ranking(&overview.locks.waits, counted), "holders", holders),
        "regions": with(ranking(&overview.regions, counted), "self_s", in_seconds(&summary.region_self_ns)),
        "kernels": ranking(&overview.gpu.kernels, moved),
        "gpu_regions": ranking(&overview.gpu.regions, moved),
        "gpu_sites": ranking(&summary.gpu_sites, moved),
        "gpu_lines": with(ranking(lines, counted), "stalls", stalls),
        "devices": devices.collect::<Vec<_>>(),
        "counters": counters(summary),
        "diagnostics": overview.diagnostics,
    });
    // Moved in, since `json!` would copy them.
    report["ranks"] = ranks::times_json(&overview.ranks);
    report["imbalance"] = ranks::imbalance_json(&overview.ranks);
    report["messages"] = messages::json(&overview.ranks.matrix);
    report["clocks"] = ranks::clocks_json(&overview.clocks);
    harmless(format!("{report:#}\n"))
}

fn counters(summary: &Summary) -> Value {
    let counters = &summary.overview.counters;
    let region = |name: &_| json!({ "name": name, "recursive": summary.recursive_regions.contains(name) });
    json!({
        "job": figures(&counters.job, Figure::value),
        "sampled": summary.overview.trigger.as_ref().map(sampled_on),
        "regions": sheet(&counters.regions, region),
        "processes": sheet(&counters.processes, |image| json!(image)),
        "resources": sheet(&counters.resources, |image| json!(image)),
        "hosts": sheet(&counters.hosts, |host| json!({ "host": host })),
        "values": sheet(&counters.values, |name| json!({ "name": name })),
        "devices": sheet_by(&summary.gpu_counters.devices, Figure::sum_or_mean, |gpu| json!(gpu)),
        "kernels": sheet_by(&summary.gpu_counters.kernels, Figure::sum_or_mean, |name| json!({ "name": name })),
    })
}

fn sampled_on(trigger: &Trigger) -> Value {
    let top = trigger
        .functions
        .iter()
        .map(|(function, events)| json!({ "name": function.name, "file": function.file, "events": events }));
    json!({ "counter": trigger.counter, "events": trigger.events, "top": top.collect::<Value>(), "exact": trigger.exact })
}

fn sheet<K>(sheet: &Sheet<K>, name: impl Fn(&K) -> Value) -> Value {
    sheet_by(sheet, Figure::value, name)
}

/// Gives the one number that stands for some readings.
type Reduction = fn(&Figure, Kind) -> Option<f64>;

fn sheet_by<K>(sheet: &Sheet<K>, reduce: Reduction, name: impl Fn(&K) -> Value) -> Value {
    let top = sheet.lines.iter().map(|(key, line)| {
        let mut entry = name(key);
        entry["figures"] = figures(line, reduce);
        entry
    });
    json!({ "top": top.collect::<Value>(), "exact": sheet.exact })
}

fn figures(figures: &Figures, reduce: Reduction) -> Value {
    let entries = figures.iter().map(|(series, figure)| {
        let parsed = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| json!(text));
        let (min, max) = figure.range.unzip();
        json!({
            "name": series.name,
            "dimensions": series.dimensions.as_deref().map(parsed),
            "kind": series.kind.name(),
            "unit": series.unit,
            "value": reduce(figure, series.kind),
            "min": min,
            "max": max,
            "readings": figure.readings,
            "unknown": figure.unknown,
            "scaled": figure.scaled,
            "lower_bound": figure.lower_bound,
            "over_intervals": figure.over_intervals,
        })
    });
    entries.collect()
}

pub(crate) fn seconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / 1e9
}

fn ranking<K: Serialize>(ranking: &Ranking<K>, details: impl Fn(&Totals) -> Value) -> Value {
    let total = entry(None::<&K>, &ranking.all, &details);
    json!({ "top": entries(&ranking.top, details), "total": total, "exact": ranking.exact })
}

/// Gives each entry of a ranking one more key.
fn with(mut ranking: Value, key: &str, values: Vec<Value>) -> Value {
    for (place, value) in values.into_iter().enumerate() {
        ranking["top"][place][key] = value;
    }
    ranking
}

fn entries<K: Serialize>(entries: &[(K, Totals)], details: impl Fn(&Totals) -> Value) -> Value {
    entries.iter().map(|(key, totals)| entry(Some(key), totals, &details)).collect()
}

fn entry<K: Serialize>(key: Option<&K>, totals: &Totals, details: impl Fn(&Totals) -> Value) -> Value {
    #[derive(Serialize)]
    struct Entry<'a, K> {
        #[serde(flatten)]
        key: Option<&'a K>,
        time_s: f64,
        #[serde(flatten)]
        details: Value,
    }

    json!(Entry { key, time_s: seconds(totals.time_ns), details: details(totals) })
}

/// The same JSON, with the controls that JSON allows raw in a string escaped too.
pub(crate) fn harmless(json: String) -> String {
    let is_raw = |character: char| character >= '\x7f' && steers_terminal(character);
    if !json.contains(is_raw) {
        return json;
    }
    let escape =
        |character| if is_raw(character) { format!("\\u{:04x}", character as u32) } else { character.into() };
    json.chars().map(escape).collect()
}

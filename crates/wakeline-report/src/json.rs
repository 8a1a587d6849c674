//! The report for programs. Its keys are public surface: add to them sparingly, and never rename one.

use crate::names::steers_terminal;
use serde::Serialize;
use serde_json::{Value, json};
use wakeline_analysis::{Ranking, Summary, Totals};
use wakeline_trace::Trace;

pub fn json(trace: &Trace, summary: &Summary) -> String {
    let overview = &summary.overview;
    let moved = |totals: &Totals| json!({ "bytes": totals.bytes });
    let called = |totals: &Totals| json!({ "bytes": totals.bytes, "errors": totals.errors });
    let transferred = |totals: &Totals| json!({ "read_bytes": totals.read_bytes, "written_bytes": totals.written_bytes, "errors": totals.errors });
    let mut regions = ranking(&overview.regions, |_| json!({}));
    for (place, &self_ns) in summary.region_self_ns.iter().enumerate() {
        regions["top"][place]["self_s"] = seconds(self_ns).into();
    }
    let devices = overview.devices.iter().map(|gpu| {
        json!({ "host": gpu.host, "device": gpu.device, "busy_s": seconds(gpu.busy_ns), "idle_s": seconds(gpu.idle_ns) })
    });
    let report = json!({
        "wall_s": seconds(overview.job.wall_ns),
        "complete": trace.is_complete(),
        "processes": overview.job.processes,
        "threads": overview.job.threads,
        "events": overview.job.events,
        "findings": [],
        "files": ranking(&overview.files, transferred),
        "calls": ranking(&summary.calls, called),
        "sites": ranking(&summary.sites, called),
        "regions": regions,
        "kernels": ranking(&overview.kernels, moved),
        "devices": devices.collect::<Vec<_>>(),
        "diagnostics": overview.diagnostics,
    });
    harmless(format!("{report:#}\n"))
}

fn seconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / 1e9
}

fn ranking<K: Serialize>(ranking: &Ranking<K>, details: impl Fn(&Totals) -> Value) -> Value {
    #[derive(Serialize)]
    struct Entry<'a, K> {
        #[serde(flatten)]
        key: Option<&'a K>,
        count: i64,
        time_s: f64,
        #[serde(flatten)]
        details: Value,
    }

    let entry = |key, totals: &Totals| Entry {
        key,
        count: totals.count,
        time_s: seconds(totals.time_ns),
        details: details(totals),
    };
    let top: Vec<_> = ranking.top.iter().map(|(key, totals)| entry(Some(key), totals)).collect();
    json!({ "top": top, "total": entry(None, &ranking.all), "exact": ranking.exact })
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

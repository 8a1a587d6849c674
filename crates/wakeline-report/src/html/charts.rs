//! The data of the heat map, the flame graph and the counters' plots.

use super::budget::{KB, Names, shares, text, within};
use crate::units::count;
use serde_json::{Value, json};
use std::cmp::Reverse;
use wakeline_analysis::sketch::{Flame, Heat, Line, Plot, Plots};

pub fn heat(Heat { rows, maps }: &Heat, cuts: &mut Vec<String>) -> Value {
    if maps.is_empty() {
        return Value::Null;
    }
    if rows[0].start() != rows[0].end() {
        cuts.push("Ranks: each row is the mean of neighbouring ranks.".into());
    }
    let maps = maps.iter().map(|(activity, rows)| {
        let peak = rows.iter().flatten().fold(1e-6, |peak, &value| value.max(peak));
        let row = |row: &Vec<f64>| shares(&row.iter().map(|value| value / peak).collect::<Vec<_>>());
        json!({ "activity": activity, "peak": peak, "rows": rows.iter().map(row).collect::<Value>() })
    });
    let rows: Value = rows.iter().map(|ranks| json!([ranks.start(), ranks.end()])).collect();
    json!({ "rows": rows, "maps": maps.collect::<Value>() })
}

pub fn flame(flame: &Flame, cuts: &mut Vec<String>) -> Value {
    let root = &flame.nodes[0];
    if root.wall_ns == 0 {
        return Value::Null;
    }
    let mut names = Names::new(500 * KB);
    let mut widest: Vec<_> = flame.nodes.iter().collect();
    let scale = root.wall_ns as f64 / root.cpu_ns.max(1) as f64;
    widest.sort_by_key(|node| Reverse(node.wall_ns.max((node.cpu_ns as f64 * scale) as i64)));
    for node in widest {
        names.number(Some(&node.name), str::to_owned);
    }
    let nodes = flame.nodes.iter().map(|node| {
        json!([
            node.parent,
            names.number(Some(&node.name), str::to_owned),
            node.origin as u8,
            node.cpu_ns,
            node.wall_ns
        ])
    });
    let nodes = within(700 * KB, nodes);
    if flame.is_pruned || nodes.len() < flame.nodes.len() {
        let late = if flame.exact { "" } else { ", and a narrow one may lack some of its time" };
        cuts.push(format!(
            "Flame graph: it has {} frames. The narrowest and deepest count only in their callers{late}.",
            count(nodes.len() as i64)
        ));
    }
    if names.is_cut {
        cuts.push("Flame graph: names were too many, so those of the narrowest frames read “…”.".into());
    }
    json!({ "names": names.list, "nodes": nodes })
}

pub fn plots(Plots { plots, is_cut }: &Plots, cuts: &mut Vec<String>) -> Value {
    let plot = |plot: &Plot| {
        json!({
            "name": text(&plot.name, 200),
            "unit": plot.unit.as_ref().map(|unit| text(unit, 40)),
            "kind": plot.kind.name(),
            "lines": plot.lines.iter().map(line).collect::<Value>(),
        })
    };
    // What the user asked for comes before telemetry.
    let mut plots: Vec<_> = plots.iter().collect();
    plots.sort_by_key(|plot| {
        ["gpu.", "process.", "host."].iter().position(|kind| plot.name.starts_with(kind))
    });
    let listed = within(400 * KB, plots.iter().copied().map(plot));
    if *is_cut || listed.len() < plots.len() {
        cuts.push("Counters: not all series have a plot, and a plot has at most eight lines.".into());
    }
    listed.into()
}

fn line(line: &Line) -> Value {
    let rounded = |value: f64| format!("{value:.3e}").parse::<f64>().ok();
    let device = line.device.map(|device| format!("GPU {device}"));
    let dimensions =
        line.dimensions.as_ref().map(|object| object.replace(['{', '}', '"'], "").replace(':', " "));
    let label: Vec<_> = device.into_iter().chain(dimensions).collect();
    let has_spread = line.ranges.iter().flatten().any(|(lowest, highest)| lowest < highest);
    let ranges =
        line.ranges.iter().map(|range| range.map(|(lowest, highest)| [lowest, highest].map(rounded)));
    json!({
        "label": text(&label.join(", "), 80),
        "values": line.values.iter().map(|value| value.and_then(rounded)).collect::<Vec<_>>(),
        "ranges": has_spread.then(|| ranges.collect::<Vec<_>>()),
    })
}

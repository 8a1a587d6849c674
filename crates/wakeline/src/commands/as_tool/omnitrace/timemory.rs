//! A profile in the layouts of timemory, the library that writes Omnitrace's.

use super::super::processes::Process;
use super::profile::{Node, Profile, Stats};
use serde_json::{Value as Json, json};
use std::io::{self, Write};
use wakeline_trace::messages::{mix, text_id};
use wakeline_trace::printable;

const HEADINGS: [&str; 12] =
    ["LABEL", "COUNT", "DEPTH", "METRIC", "UNITS", "SUM", "MEAN", "MIN", "MAX", "VAR", "STDDEV", "% SELF"];

/// A node of the flattened trees.
struct Line<'a> {
    node: &'a Node,
    label: String,
    depth: usize,
    /// Of the names from the root down to it.
    path_hash: u64,
}

fn lines<'a>(profile: &'a Profile, process: &Process) -> Vec<Line<'a>> {
    let width = profile.threads.last().map_or(1, |(number, _)| number.to_string().len());
    let rank = process.rank.map(|rank| format!("|{rank}")).unwrap_or_default();
    let mut lines = Vec::new();
    for &(thread, root) in &profile.threads {
        let mut pending: Vec<_> =
            profile.nodes[root].children.iter().rev().map(|node| (*node, 0usize, 0)).collect();
        while let Some((node, depth, above)) = pending.pop() {
            let node = &profile.nodes[node];
            let path_hash = mix(above, text_id(&node.name) as i64);
            let indent =
                depth.checked_sub(1).map(|level| format!("{}|_", "  ".repeat(level))).unwrap_or_default();
            lines.push(Line {
                node,
                label: format!("{rank}|{thread:0width$}>>> {indent}{}", node.name),
                depth,
                path_hash,
            });
            pending.extend(node.children.iter().rev().map(|child| (*child, depth + 1, path_hash)));
        }
    }
    lines
}

fn own_sum(profile: &Profile, node: &Node) -> f64 {
    (node.stats.sum - node.children.iter().map(|child| profile.nodes[*child].stats.sum).sum::<f64>()).max(0.0)
}

pub fn write_text(out: &mut dyn Write, profile: &Profile, process: &Process) -> io::Result<()> {
    let component = profile.component;
    let cells = |Line { node, label, depth, .. }: Line| {
        let stats = node.stats;
        let own = if stats.sum > 0.0 { 100.0 * own_sum(profile, node) / stats.sum } else { 100.0 };
        let figures =
            [stats.sum, stats.mean(), stats.min, stats.max, stats.variance(), stats.variance().sqrt()];
        let words = [
            printable(&label).to_string(),
            stats.count.to_string(),
            depth.to_string(),
            component.name.into(),
            component.unit.into(),
        ];
        words
            .into_iter()
            .chain(figures.map(|figure| format!("{figure:.6}")))
            .chain([format!("{own:.1}")])
            .collect()
    };
    let rows: Vec<Vec<String>> = lines(profile, process).into_iter().map(cells).collect();
    // A width in a format cannot be much more, and one long name would pad every line.
    let width_of = |column: usize| {
        rows.iter().map(|row| row[column].chars().count().min(200)).fold(HEADINGS[column].len(), usize::max)
    };
    let widths: Vec<_> = (0..HEADINGS.len()).map(width_of).collect();
    let inner = widths.iter().map(|width| width + 3).sum::<usize>() - 1;
    let rule = format!("|{}|", "-".repeat(inner));
    writeln!(out, "{rule}\n|{:^inner$}|\n{rule}", component.description.to_uppercase())?;
    HEADINGS.iter().zip(&widths).try_for_each(|(heading, width)| write!(out, "| {heading:^width$} "))?;
    writeln!(out, "|")?;
    widths.iter().try_for_each(|width| write!(out, "|{}", "-".repeat(width + 2)))?;
    writeln!(out, "|")?;
    for row in &rows {
        for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
            if matches!(column, 0 | 3 | 4) {
                write!(out, "| {cell:<width$} ")
            } else {
                write!(out, "| {cell:>width$} ")
            }?;
        }
        writeln!(out, "|")?;
    }
    writeln!(out, "{rule}")
}

pub fn to_json(profile: &Profile, process: &Process, with_tree: bool) -> Json {
    let component = profile.component;
    let flat = lines(profile, process).into_iter().map(|Line { node, label, depth, path_hash }| {
        let (entry, stats) = (entry(profile, node.stats.count, node.stats.sum), statistics(&node.stats));
        json!({"hash": text_id(&node.name), "prefix": label, "depth": depth, "entry": entry, "stats": stats, "rolling_hash": path_hash})
    });
    let flat: Vec<_> = flat.collect();
    let mut data = json!({
        "properties": {"enum": component.name.to_uppercase(), "id": component.name, "ids": [component.name]},
        "type": component.name,
        "description": component.description,
        "unit_value": component.unit_value,
        "unit_repr": component.unit,
        "thread_scope_only": false,
        "thread_count": profile.threads.len(),
        "concurrency": profile.threads.len(),
        "mpi_size": 1,
        "upcxx_size": 1,
        "process_count": 1,
        "num_ranks": 1,
        "ranks": [{"rank": process.rank.unwrap_or(0), "graph_size": flat.len(), "graph": flat}],
    });
    if with_tree {
        let trees =
            profile.threads.iter().map(|&(thread, root)| tree(profile, root, 0, (process.pid, thread)));
        data["graph"] = Json::Array(vec![trees.collect()]);
    }
    json!({"timemory": {component.name: data}})
}

fn tree(profile: &Profile, index: usize, depth: usize, (pid, thread): (i64, usize)) -> Json {
    let node = &profile.nodes[index];
    let (hash, prefix) = if depth == 0 { (0, "unknown-hash=0") } else { (text_id(&node.name), &*node.name) };
    let (count, own) = (node.stats.count, own_sum(profile, node));
    let mut tree = json!({"node": {
        "hash": hash,
        "prefix": prefix,
        "tid": [thread],
        "pid": [pid],
        "depth": depth,
        "is_dummy": false,
        "inclusive": {"entry": entry(profile, count, node.stats.sum), "stats": statistics(&node.stats)},
        "exclusive": {"entry": entry(profile, count, own), "stats": {"sum": own, "count": count, "mean": own / count.max(1) as f64}},
    }});
    tree["children"] =
        node.children.iter().map(|child| self::tree(profile, *child, depth + 1, (pid, thread))).collect();
    tree
}

fn entry(profile: &Profile, laps: i64, sum: f64) -> Json {
    let raw = match profile.component.unit_value {
        1 => json!(sum),
        unit => json!((sum * unit as f64).round() as i64),
    };
    json!({"laps": laps, "value": raw, "accum": raw, "repr_data": sum, "repr_display": sum})
}

fn statistics(stats: &Stats) -> Json {
    let Stats { count, sum, squares, min, max } = stats;
    json!({"sum": sum, "count": count, "min": min, "max": max, "sqr": squares, "mean": stats.mean(), "stddev": stats.variance().sqrt()})
}

//! The report as one page that needs nothing else. This side chooses what it holds and writes that as
//! JSON; the scripts in `assets` draw it.
//!
//! At most, in MB: slices 3.0, their names 0.8, densities 1.7, lanes and marks 0.5, the flame graph 1.2,
//! tables 1.3, the heat map 0.5, plots 0.4, and findings, notes and assets 0.4.

mod budget;
mod charts;
mod overview;
mod tables;
mod timeline;

use serde_json::json;
use wakeline_analysis::Summary;
use wakeline_analysis::sketch::Sketch;
use wakeline_trace::Trace;

macro_rules! assets {
    ($($file:literal),*) => { concat!($(include_str!(concat!("assets/", $file))),*) };
}

const PAGE: &str = assets!("page.html");
const STYLE: &str = assets!("page.css", "sections.css");
/// They share one scope.
const SCRIPT: &str = assets!(
    "dom.js",
    "units.js",
    "view.js",
    "overview.js",
    "lanes.js",
    "paint.js",
    "gestures.js",
    "timeline.js",
    "heat.js",
    "flame.js",
    "tables.js",
    "plots.js",
    "main.js"
);

pub fn html(trace: &Trace, summary: &Summary, sketch: &Sketch) -> String {
    let findings = &summary.overview.findings;
    // What the page leaves out, in sentences.
    let mut cuts = Vec::new();
    let mut data = overview::job(trace, summary, sketch);
    // Moved in, since `json!` would copy them.
    data["findings"] = overview::findings(findings, sketch, &mut cuts);
    data["timeline"] = timeline::timeline(sketch, findings, &mut cuts);
    data["heat"] = charts::heat(&sketch.heat, &mut cuts);
    data["flame"] = charts::flame(&sketch.flame, &mut cuts);
    data["tables"] = tables::tables(summary, &mut cuts);
    data["plots"] = charts::plots(&sketch.plots, &mut cuts);
    data["diagnostics"] = overview::diagnostics(&summary.overview.diagnostics, &mut cuts);
    data["cuts"] = json!(cuts);
    // The data go in last, so that nothing in them is taken for a placeholder.
    PAGE.replace("{style}", STYLE).replace("{script}", SCRIPT).replace("{data}", &budget::embedded(&data))
}

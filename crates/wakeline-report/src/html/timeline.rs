//! The timeline's data: processes, their lanes and slices, the critical path and the steps.

use super::budget::{KB, Names, shares, text, within};
use crate::names;
use crate::units::{count, time};
use serde_json::{Value, json};
use std::cmp::Reverse;
use wakeline_analysis::sketch::{Activity, Lane, Sketch, Strip};
use wakeline_analysis::{Findings, StepSource, Steps, Stint};

const MOST_STEPS: usize = 2000;

pub fn timeline(sketch: &Sketch, findings: &Findings, cuts: &mut Vec<String>) -> Value {
    let (lanes, strips) = (&sketch.lanes, &sketch.timeline.strips);
    if lanes.shown.is_empty() {
        return Value::Null;
    }
    if lanes.all != Some(lanes.shown.len()) {
        cuts.push(format!(
            "Timeline: it has {} of {} threads and streams: those that findings cite, then the busiest processes.",
            lanes.shown.len(),
            lanes.all.map_or("very many".into(), |all| count(all as i64)),
        ));
    }
    if let summed @ 1.. = sketch.timeline.summed {
        cuts.push(format!(
            "Timeline: {} short events, none over {}, are drawn only as the share of time that they take.",
            count(summed),
            time(sketch.timeline.longest_summed_ns),
        ));
    }
    let mut names = longest_names(strips);
    let path = within(250 * KB, findings.critical_path.iter().map(|one| stint(one, sketch)));
    if path.len() < findings.critical_path.len() {
        cuts.push("Timeline: only the start of the critical path is marked.".into());
    }
    let mut timeline = json!({
        "lanes": lanes.shown.iter().map(lane).collect::<Value>(),
        "path": path,
        "steps": findings.steps.as_ref().map(|all| steps(all, sketch, cuts)),
    });
    timeline["strips"] = strips.iter().map(|one| strip(one, &mut names)).collect();
    if names.is_cut {
        cuts.push("Timeline: names were too many, so those of the shortest events read “…”.".into());
    }
    timeline["names"] = names.list.into();
    timeline
}

/// Its start, its end, and its lane if that is shown.
pub fn stint(stint: &Stint, sketch: &Sketch) -> Value {
    let [start, end] =
        [stint.start_ns, stint.end_ns].map(|time_ns| time_ns.saturating_sub(sketch.extent.start));
    json!([start, end, sketch.lanes.place_of(&stint.party)])
}

fn lane(Lane { party, stream, name, command, busy_ns, .. }: &Lane) -> Value {
    let shown = |known: &Option<String>, bytes| known.as_ref().map(|known| text(known, bytes));
    json!({
        "host": text(&party.host, 64),
        "process": party.process,
        "pid": party.pid,
        "rank": party.rank,
        "tid": party.tid,
        "device": party.device,
        "stream": stream,
        "name": shown(name, 64),
        "command": shown(command, 200),
        "busy": busy_ns,
    })
}

/// There may not be room for all names. Those of the longest slices go in first, and then details.
fn longest_names(strips: &[Strip]) -> Names<'_> {
    let slices =
        strips.iter().flat_map(|strip| strip.slices.iter().map(move |slice| (strip.activity, slice)));
    let mut slices: Vec<_> = slices.collect();
    slices.sort_by_key(|(_, slice)| Reverse(slice.end_ns - slice.start_ns));
    let mut names = Names::new(800 * KB);
    for (activity, slice) in &slices {
        names.number(slice.name.as_deref(), |name| match activity {
            Activity::Kernel => names::kernel(&Some(name.into()), 200),
            _ => name.into(),
        });
    }
    for (_, slice) in &slices {
        names.number(slice.detail.as_deref(), str::to_owned);
    }
    names
}

fn strip<'a>(strip: &'a Strip, names: &mut Names<'a>) -> Value {
    let mut last_ns = 0;
    // As text, which takes far less memory than a `Value` for each number. In base 36 a time has at most 13 digits.
    let slices = strip.slices.iter().flat_map(|slice| {
        let gap_ns = slice.start_ns - std::mem::replace(&mut last_ns, slice.start_ns);
        let [name, detail] =
            [&slice.name, &slice.detail].map(|name| names.number(name.as_deref(), str::to_owned));
        [gap_ns as u64, (slice.end_ns - slice.start_ns) as u64, name as u64, detail as u64]
    });
    let mut digits = String::new();
    slices.for_each(|number| push_base_36(&mut digits, number));
    json!({ "lane": strip.lane, "activity": strip.activity, "slices": digits, "density": shares(&strip.density) })
}

fn push_base_36(text: &mut String, number: u64) {
    let powers = (0..=number.checked_ilog(36).unwrap_or(0)).rev();
    text.extend(powers.filter_map(|power| char::from_digit((number / 36u64.pow(power) % 36) as u32, 36)));
    text.push(' ');
}

fn steps(Steps { source, spans, .. }: &Steps, sketch: &Sketch, cuts: &mut Vec<String>) -> Value {
    let stride = spans.len().div_ceil(MOST_STEPS).max(1);
    if stride > 1 {
        cuts.push(format!("Timeline: steps are shown {} at a time.", count(stride as i64)));
    }
    let since_start = |time_ns: i64| time_ns.saturating_sub(sketch.extent.start);
    let group =
        |steps: &[(i64, i64)]| json!([since_start(steps[0].0), since_start(steps[steps.len() - 1].1)]);
    let source = match source {
        StepSource::Marks => "wakeline_step()".into(),
        StepSource::Region(name) | StepSource::Period(name) => text(name, 200),
    };
    let groups: Value = spans.chunks(stride).map(group).collect();
    json!({ "source": source, "count": spans.len(), "stride": stride, "spans": groups })
}

//! The files of the first `rocprof`.

use super::placeholders::Placeholders;
use super::processes::processes;
use super::rocprofv3::{is_marker, list_counters};
use super::{destination, output, session};
use crate::commands::streams::warn;
use anyhow::Result;
use std::path::PathBuf;
use wakeline_formats::rocprof::{Detail, Domain, Files, Record, Results, Selection, walk};
use wakeline_formats::{Window, chrome};
use wakeline_settings::dialects::rocprof::Plan;
use wakeline_settings::dialects::{Arguments, TIME_FORMAT};
use wakeline_trace::Trace;

pub fn execute(mut arguments: Arguments) -> Result<()> {
    if arguments.has("--list-basic") {
        warn(&arguments.warnings);
        return list_counters();
    }
    let plan = Plan::new(&mut arguments)?;
    destination::check(&plan.output, "-o", &mut arguments)?;
    session::record(&arguments, &plan.recordings, |traces| write(&plan, traces))
}

fn keeps(plan: &Plan, record: &Record) -> bool {
    let input = &plan.input;
    let is_listed = |calls: &[String]| calls.is_empty() || calls.iter().any(|call| call == record.name);
    match (record.detail, record.domain) {
        (Detail::Kernel(kernel) | Detail::Counters(kernel, _), _) => {
            input.dispatches.as_ref().is_none_or(|range| range.contains(&(kernel.dispatch - 1)))
                && (input.gpus.is_empty() || kernel.device.is_some_and(|device| input.gpus.contains(&device)))
                && (input.kernels.is_empty()
                    || input.kernels.iter().any(|part| kernel.function.contains(part)))
        }
        (Detail::Marker { source }, _) => plan.markers && is_marker(source),
        (Detail::Transfer(_), _) => plan.hip || plan.hsa,
        (_, Domain::Hip) => plan.hip && is_listed(&input.hip),
        (_, Domain::Hsa) => plan.hsa && is_listed(&input.hsa),
        _ => false,
    }
}

fn write(plan: &Plan, traces: &[Trace]) -> Result<()> {
    let (first, window) = (&traces[0], Window::new(&traces[0], None, None)?);
    let (process, launch_ns) =
        (&processes(first)?.into_iter().next().unwrap_or_default(), first.manifest.created_unix_ns);
    let path =
        PathBuf::from(Placeholders { process, launch_ns, time_format: TIME_FORMAT }.expand(&plan.output));
    let selection = Selection {
        keeps: &|record| keeps(plan, record),
        truncates_kernels: plan.truncates_kernels,
        renames_kernels: plan.renames_kernels,
        ..Selection::all(window, &|_| PathBuf::new())
    };
    let mut counters = Vec::new();
    for counter in plan.input.passes.iter().flatten().map(String::as_str) {
        counters.extend(Some(counter).filter(|counter| !counters.contains(counter)));
    }
    let files = Files::default();
    let mut results = Results::new(&files, &path, &counters, plan.stats)?;
    for trace in traces {
        walk(trace, &selection, &mut [&mut results])?;
    }
    results.write(plan.times)?;
    let mut written = files.publish()?;
    if plan.stats {
        chrome::export(first, window, &path.with_extension("json"), true)?;
        written.insert(path.with_extension("json"));
    }
    output::tell_written(&written);
    Ok(())
}

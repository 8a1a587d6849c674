//! The files of `rocprofv3`.

use super::placeholders::Placeholders;
use super::processes::processes;
use super::{destination, output, session};
use crate::commands::list;
use crate::commands::streams::{print, remark, warn};
use anyhow::{Context, Result, anyhow};
use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use wakeline_formats::rocprof::{
    AgentNames, CsvWriter, Detail, Domain, Files, JsonWriter, Process, Record, RocpdWriter, Selection,
    Summaries, SummaryWriter, Writer, walk,
};
use wakeline_formats::{Window, otf2, perfetto, write_file};
use wakeline_settings::dialects::Arguments;
use wakeline_settings::dialects::rocprofv3::{self, Format, Job, Summary};
use wakeline_trace::{Trace, printable};

pub fn execute(mut arguments: Arguments) -> Result<()> {
    let jobs = rocprofv3::jobs(&mut arguments)?;
    if jobs.iter().any(|job| job.lists_counters) {
        list_counters()?;
        if arguments.command.is_empty() {
            warn(&arguments.warnings);
            return Ok(());
        }
    }
    for job in &jobs {
        destination::check(&job.prefix, "-d or -o", &mut arguments)?;
    }
    if jobs.iter().any(|job| job.formats.contains(&Format::Otf2)) {
        otf2::check_library()?;
    }
    let wants_stdout = jobs.iter().any(|job| job.summary.output.eq_ignore_ascii_case("stdout"));
    let stdout = wants_stdout.then(output::copy_of_stdout).flatten();
    let recordings: Vec<_> = jobs.iter().map(|job| job.recording.clone()).collect();
    session::record(&arguments, &recordings, move |traces| {
        for (job, trace) in jobs.iter().zip(traces) {
            let summary = write(job, trace)?;
            match stdout.as_ref().filter(|_| job.summary.output.eq_ignore_ascii_case("stdout")) {
                Some(mut stdout) => match stdout.write_all(summary.as_bytes()) {
                    Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                    outcome => outcome.context("cannot write the summary")?,
                },
                None => remark(Some(summary)),
            }
        }
        Ok(())
    })
}

pub fn list_counters() -> Result<()> {
    let mut counters = list::for_tools("counters");
    counters.retain(|counter| matches!(counter["family"].as_str(), Some("gpu" | "gpu-native")));
    let problem = counters.iter().map(|counter| counter["problem"].as_str()).collect::<Option<Vec<_>>>();
    warn(&problem.and_then(|all| Some(format!("none can be counted now: {}", all.first()?))));
    print(|out| {
        for counter in &counters {
            let [name, description] =
                ["name", "description"].map(|key| printable(counter[key].as_str().unwrap_or_default()));
            writeln!(out, "Counter_Name        :\t{name}\nDescription         :\t{description}\n")?;
        }
        Ok(())
    })
}

/// The ranges that a program marks for a GPU's profiler, and not those of OpenMP and the like.
pub fn is_marker(source: &str) -> bool {
    ["roctx", "nvtx", "wakeline"].contains(&source)
}

fn keeps(job: &Job, record: &Record) -> bool {
    let is_chosen = match record.detail {
        Detail::Counters(..) => !job.counters.is_empty(),
        Detail::Samples { .. } => job.stochastic.is_some(),
        Detail::Marker { source } if !(is_marker(source) || source == "kokkos" && job.with_kokkos) => false,
        _ => job.kinds.contains(&record.kind),
    };
    is_chosen && record.kernel().is_none_or(|kernel| job.kernels.keep(kernel.label, kernel.iteration))
}

/// Gives the summaries that go to no file.
fn write(job: &Job, trace: &Trace) -> Result<String> {
    let (processes, window) = (processes(trace)?, Window::new(trace, None, None)?);
    let by_key: HashMap<_, _> =
        processes.iter().flat_map(|process| process.keys.iter().map(move |key| (*key, process))).collect();
    let (launch_ns, unknown) = (trace.manifest.created_unix_ns, Default::default());
    let prefix_of = |key: Option<i64>| {
        let process = key.and_then(|key| by_key.get(&key).copied()).or(processes.first()).unwrap_or(&unknown);
        PathBuf::from(Placeholders { process, launch_ns, time_format: &job.time_format }.expand(&job.prefix))
    };
    let prefixes = RefCell::new(Vec::new());
    let selection = Selection {
        window,
        prefix: &|process: &Process| {
            let prefix = prefix_of(process.key);
            prefixes.borrow_mut().push((process.start, prefix.clone()));
            prefix
        },
        keeps: &|record| keeps(job, record),
        truncates_kernels: job.kernels.are_truncated,
        renames_kernels: job.kernels.are_renamed,
        counters: &job.counters,
        samples_as: job
            .stochastic
            .map(|is_it| if is_it { Domain::StochasticSamples } else { Domain::TrapSamples }),
    };

    let (files, has) = (Files::default(), |format| job.formats.contains(&format));
    let agents = if job.agents_by_type { AgentNames::ByType } else { AgentNames::Numbered };
    let mut summary = SummaryWriter::new(&files, summaries(&job.summary));
    let writers: [(bool, &mut dyn Writer); 4] = [
        (has(Format::Csv), &mut CsvWriter::new(&files, agents, job.stats)),
        (has(Format::Json), &mut JsonWriter::new(&files)),
        (has(Format::Rocpd), &mut RocpdWriter::for_each_process(&files)),
        (job.summary.is_wanted(), &mut summary),
    ];
    let mut writers: Vec<_> =
        writers.into_iter().filter(|(is_wanted, _)| *is_wanted).map(|(_, writer)| writer).collect();
    walk(trace, &selection, &mut writers)?;
    let written = files.publish()?;

    let mut prefixes = prefixes.take();
    let Some((_, first)) = prefixes.iter().min().cloned() else {
        remark(Some(
            "note: the program did nothing of what was to be traced, so there are no files\n".into(),
        ));
        return Ok(String::new());
    };
    prefixes.sort_by(|(_, one), (_, other)| one.cmp(other));
    if let Some(pair) = prefixes.windows(2).find(|pair| pair[0].1 == pair[1].1) {
        let shared = pair[0].1.display();
        warn([&format!(
            "several processes have the name {shared}, so it goes on as {shared}-2 and so forth; put %pid% in -o"
        )]);
    }
    let whole = write_whole_job(job, trace, window, &first)?;
    output::tell_written(written.iter().chain(&whole));
    Ok(summary.text)
}

/// These formats hold all processes on one time line.
fn write_whole_job(job: &Job, trace: &Trace, window: Window, prefix: &Path) -> Result<Vec<PathBuf>> {
    let named = |ending: &str| {
        let mut path = PathBuf::from(prefix);
        path.as_mut_os_string().push(format!("_results{ending}"));
        path
    };
    let (pftrace, mut written) = (named(".pftrace"), Vec::new());
    let folder = pftrace.parent().unwrap_or(Path::new("."));
    let unwritable =
        |error| anyhow!("cannot write in {}: {error}\nhint: name another folder with -d", folder.display());
    fs::create_dir_all(folder).map_err(unwritable)?;
    if job.formats.contains(&Format::Perfetto) {
        write_file(&pftrace, true, |out| perfetto::export(trace, window, out))?;
        written.push(pftrace.clone());
    }
    if job.formats.contains(&Format::Otf2) {
        let hidden =
            tempfile::Builder::new().prefix(".wakeline-export").tempdir_in(folder).map_err(unwritable)?;
        otf2::export(trace, window, hidden.path(), false)?;
        let earlier = fs::read_dir(named("")).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut earlier =
            earlier.filter(|file| file.extension().is_some_and(|end| end == "evt" || end == "def"));
        earlier.try_for_each(fs::remove_file).map_err(unwritable)?;
        // An archive's name is only in those of its files.
        for ending in ["", ".def", ".otf2"] {
            fs::rename(hidden.path().join(format!("traces{ending}")), named(ending)).map_err(unwritable)?;
        }
        written.push(named(".otf2"));
    }
    Ok(written)
}

fn summaries(summary: &Summary) -> Summaries {
    let groups = summary.groups.iter().map(|pattern| {
        let domains: Vec<_> =
            Domain::ALL.into_iter().filter(|domain| pattern.is_found_in(domain.label())).collect();
        warn(&domains.is_empty().then(|| format!("--summary-groups {} matches no domain", pattern.as_str())));
        domains
    });
    let is_stream = ["stdout", "stderr"].iter().any(|stream| summary.output.eq_ignore_ascii_case(stream));
    Summaries {
        for_each_domain: summary.for_each_domain,
        groups: groups.collect(),
        of_all: summary.of_all,
        unit: summary.unit,
        file: (!is_stream).then(|| summary.output.clone()),
    }
}

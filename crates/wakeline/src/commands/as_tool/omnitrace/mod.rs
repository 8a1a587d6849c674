//! Omnitrace's files: a Perfetto trace, profiles and metadata for each process.

mod profile;
mod timemory;

use super::output::{self, cpu_fact};
use super::placeholders::{Placeholders, local_time};
use super::processes::{Process, processes};
use super::{CPU_COUNTERS, destination, excerpt, session};
use anyhow::Result;
use serde_json::{Map, Value as Json, json};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use wakeline_formats::{Window, perfetto, rocprof, write_file};
use wakeline_settings::dialects::Arguments;
use wakeline_settings::dialects::omnitrace::{self, Names, Request};
use wakeline_trace::Trace;
use wakeline_trace::sql::Database;

pub fn execute(mut arguments: Arguments) -> Result<()> {
    let Some(request) = omnitrace::request(&mut arguments, CPU_COUNTERS)? else {
        return session::run_unrecorded(&arguments, "ENABLED is off");
    };
    let Names { folder, prefix, perfetto, has_pid, .. } = &request.names;
    let suffix = if *has_pid { "%nid%" } else { "" };
    destination::check(&format!("{folder}/{prefix}{suffix}"), "--output", &mut arguments)?;
    if request.traces && perfetto.contains('/') {
        destination::check(&format!("{perfetto}{suffix}"), "--trace-file", &mut arguments)?;
    }
    let prints = request.profiles.as_ref().is_some_and(|profiles| profiles.on_console);
    let stdout = prints.then(output::copy_of_stdout).flatten();
    let recordings = [request.recording.clone()];
    session::record(&arguments, &recordings, move |traces| {
        let (groups, mut group_of) = (group_processes(&traces[0], &request.names)?, HashMap::new());
        for (group, (_, members)) in groups.iter().enumerate() {
            group_of.extend(members.iter().flat_map(|process| &process.keys).map(|key| (*key, group)));
        }
        let index_of = |key| group_of.get(&key).copied().unwrap_or(0);
        let excerpts = excerpt::split(&traces[0], groups.len().max(1), index_of, &request.omissions)?;
        for ((files, members), excerpt) in groups.iter().zip(excerpts) {
            let written = write_files(&excerpt, &request, files, &members[0], stdout.as_ref())?;
            output::tell_written(written.iter().map(|(_, _, path)| path));
        }
        Ok(())
    })
}

/// The names of one process's files: `START NAME SUFFIX . EXTENSION`.
#[derive(PartialEq)]
struct Files {
    start: String,
    suffix: String,
    perfetto: String,
}

impl Files {
    fn of(process: &Process, names: &Names, launch_ns: i64) -> Self {
        let placeholders = Placeholders { process, launch_ns, time_format: &names.time_format };
        let time =
            if names.has_time { local_time(launch_ns, &names.time_format) + "/" } else { String::new() };
        let folder = placeholders.expand(&format!("{}/", names.folder));
        Self {
            start: format!("{}/{time}{}", folder.trim_end_matches('/'), placeholders.expand(&names.prefix)),
            suffix: if names.has_pid {
                format!("-{}", process.rank.unwrap_or(process.pid))
            } else {
                String::new()
            },
            perfetto: placeholders.expand(&names.perfetto),
        }
    }

    fn path(&self, name: &str, extension: &str) -> PathBuf {
        format!("{}{name}{}.{extension}", self.start, self.suffix).into()
    }

    /// A name with a folder of its own is not put under the output's.
    fn perfetto(&self) -> PathBuf {
        let given = Path::new(&self.perfetto);
        let extension = given.extension().map_or("proto".into(), |extension| extension.to_string_lossy());
        let start = if self.perfetto.contains('/') { "" } else { &self.start };
        format!("{start}{}{}.{extension}", given.with_extension("").display(), self.suffix).into()
    }
}

/// The program, and each other process that did some work. Those whose files would have the same
/// names share them.
fn group_processes(trace: &Trace, names: &Names) -> Result<Vec<(Files, Vec<Process>)>> {
    let mut at_work = HashSet::new();
    let sql = "select process from regions union select process from gpu
        union select process from calls where api <> 'os'
        union select process from samples where state = 'running' group by 1 having count(*) >= 10";
    Database::new(trace)?.for_each_row(sql, |[process]| -> Result<()> {
        at_work.extend(process.integer());
        Ok(())
    })?;
    let mut groups: Vec<(Files, Vec<Process>)> = Vec::new();
    for process in processes(trace)? {
        let files = Files::of(&process, names, trace.manifest.created_unix_ns);
        let has_own = groups.is_empty() || process.keys.iter().any(|key| at_work.contains(key));
        match groups.iter().position(|(known, _)| *known == files) {
            Some(group) => groups[group].1.push(process),
            None if has_own => groups.push((files, vec![process])),
            None => groups[0].1.push(process),
        }
    }
    Ok(groups)
}

/// A file's kind, what it holds, and its path.
type Written = (&'static str, &'static str, PathBuf);

fn write_files(
    trace: &Trace,
    request: &Request,
    files: &Files,
    process: &Process,
    stdout: Option<&File>,
) -> Result<Vec<Written>> {
    let (window, mut written) = (Window::new(trace, None, None)?, Vec::new());
    if request.traces {
        let path = files.perfetto();
        output::make_folder_of(&path)?;
        write_file(&path, true, |out| perfetto::export(trace, window, out))?;
        written.push(("protobuf", "perfetto", path));
    }
    if request.writes_rocpd {
        let path = files.path("rocpd", "db");
        output::make_folder_of(&path)?;
        rocprof::export_rocpd(trace, window, &path, true)?;
        written.push(("database", "rocpd", path));
    }
    if let Some(wanted) = &request.profiles {
        for profile in profile::read_all(&Database::new(trace)?, wanted, process)? {
            let name = profile.component.name;
            if wanted.as_text {
                output::write(&files.path(name, "txt"), |out| timemory::write_text(out, &profile, process))?;
                written.push(("text", name, files.path(name, "txt")));
            }
            if wanted.as_json {
                write_json(
                    &files.path(name, "json"),
                    &timemory::to_json(&profile, process, wanted.with_tree),
                )?;
                written.push(("json", name, files.path(name, "json")));
            }
            if let Some(mut stdout) = stdout {
                // Nobody may be listening.
                let _ = timemory::write_text(&mut stdout, &profile, process);
            }
        }
    }
    let path = files.path("metadata", "json");
    write_json(&path, &metadata(request, process, &written))?;
    written.push(("json", "metadata", path));
    Ok(written)
}

fn write_json(path: &Path, value: &Json) -> Result<()> {
    output::write(path, |out| Ok(serde_json::to_writer_pretty(out, value)?))
}

/// Omnitrace's also holds the whole environment, and with it any secret there.
fn metadata(request: &Request, process: &Process, written: &[Written]) -> Json {
    let mut settings: Map<_, _> = request
        .settings
        .iter()
        .map(|(name, value)| (name.clone(), json!({"environ": name, "value": value})))
        .collect();
    settings.insert("command_line".into(), json!(process.command));
    let mut output = Map::new();
    for (kind, key, path) in written {
        let path = std::path::absolute(path).unwrap_or(path.clone());
        if let Json::Array(files) = output.entry(*kind).or_insert(json!([])) {
            files.push(json!({"key": key, "value": [path.to_string_lossy()]}));
        }
    }
    let info = json!({
        "CPU_MODEL": cpu_fact("model name"),
        "CPU_VENDOR": cpu_fact("vendor_id"),
        "HW_CONCURRENCY": std::thread::available_parallelism().ok(),
        "LAUNCH_DATE": local_time(process.start_ns, "%D"),
        "LAUNCH_TIME": local_time(process.start_ns, "%H:%M"),
        "PWD": std::env::current_dir().ok().map(|folder| folder.to_string_lossy().into_owned()),
        "WAKELINE_VERSION": env!("CARGO_PKG_VERSION"),
    });
    json!({request.brand.project: {"metadata": {"info": info, "settings": settings, "output": output}}})
}

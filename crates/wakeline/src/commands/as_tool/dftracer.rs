//! DFTracer's files: one for each program that a process runs.

use super::{CPU_COUNTERS, destination, excerpt, output, session};
use crate::commands::streams::warn;
use anyhow::Result;
use std::fs;
use std::path::{Path, PathBuf};
use wakeline_collect::launch;
use wakeline_formats::{Window, chrome};
use wakeline_settings::dialects::dftracer::{self, Request};
use wakeline_settings::dialects::{Arguments, Omission};
use wakeline_trace::Trace;
use wakeline_trace::sql::Database;

pub fn execute(mut arguments: Arguments) -> Result<()> {
    leave_real_library(&arguments)?;
    let Some(mut request) = dftracer::request(CPU_COUNTERS, &mut arguments.warnings)? else {
        return session::run_unrecorded(&arguments, "DFTRACER_ENABLE or `enable` is off");
    };
    match destination::check_writable(&path(&request, "", ""), "DFTRACER_LOG_FILE") {
        Err(_) if request.prefix == dftracer::DEFAULT_PREFIX => arguments.warnings.push(
            "this folder cannot be written in, so set DFTRACER_LOG_FILE unless the program names its own file".into(),
        ),
        outcome => outcome?,
    }
    session::record(&arguments, &[request.recording.clone()], |traces| {
        heed_program(&traces[0], &mut request)?;
        output::make_folder_of(&path(&request, "", ""))?;
        let excerpts = excerpt::split(&traces[0], 1, |_| 0, &request.omissions)?;
        let trace = &*excerpts[0];
        let written =
            chrome::export_pfw_by_process(trace, Window::new(trace, None, None)?, true, |process| {
                path(&request, process.hash, if process.is_fork { "fork" } else { request.suffix })
            })?;
        if written.is_empty() {
            warn([&"there were no events, so no file is written".into()]);
        }
        Ok(())
    })
}

/// A script that still preloads DFTracer has put it in this process too, where it would write files for
/// the collector and each of its forks. So start again without it.
fn leave_real_library(arguments: &Arguments) -> Result<()> {
    let preloads = std::env::var("LD_PRELOAD").unwrap_or_default();
    let (real, others): (Vec<_>, Vec<_>) =
        preloads.split([':', ' ']).partition(|library| library.contains("libdftracer_preload"));
    if real.is_empty() {
        return Ok(());
    }
    // It has already opened one for us, which an analyzer would stumble over.
    for file in fs::read_dir("/proc/self/fd")?.flatten().filter_map(|open| fs::read_link(open.path()).ok()) {
        if file.to_string_lossy().contains("-preload.pfw")
            && file.metadata().is_ok_and(|status| status.len() == 0)
        {
            let _ = fs::remove_file(file);
        }
    }
    // SAFETY: that library's threads, if it has any, do not read the environment.
    unsafe { std::env::set_var("LD_PRELOAD", others.join(":")) };
    let executable = std::env::current_exe()?;
    // A hard link or a copy already has the tool's name.
    let words =
        if executable.ends_with(arguments.tool) { &["--"][..] } else { &["as", arguments.tool, "--"] };
    let own = [executable.into()].into_iter().chain(words.iter().map(Into::into));
    Err(launch::replace_with(&own.chain(arguments.command.iter().cloned()).collect::<Vec<_>>()))
}

fn path(Request { prefix, extension, .. }: &Request, hash: &str, suffix: &str) -> PathBuf {
    format!("{prefix}-{hash}-{suffix}.{extension}").into()
}

/// A program may give DFTracer's API a file's name and folders of its own.
fn heed_program(trace: &Trace, request: &mut Request) -> Result<()> {
    let sql = "select args ->> 'log_file', args ->> 'data_dirs' from regions
        where source = 'dftracer' and name = 'initialize' and dur_ns = 0 and json_valid(args)
        order by start_ns limit 1";
    Database::new(trace)?.for_each_row(sql, |[file, folders]| -> Result<()> {
        if let Some(file) = file.text().filter(|file| !file.is_empty()) {
            let stem = || Path::new(file).with_extension("").to_string_lossy().into();
            request.prefix = file.strip_suffix(".pfw.gz").map_or_else(stem, Into::into);
        }
        let Some(folders) = folders.text().filter(|folders| !["", "all"].contains(folders)) else {
            return Ok(());
        };
        match request.data_folders.as_deref() {
            None => {
                let starts = folders.split(':').filter_map(|start| std::path::absolute(start).ok());
                let spellings = starts.flat_map(|start| [start.canonicalize().ok(), Some(start)]).flatten();
                request.omissions.push(Omission::PathsOutside(
                    spellings.map(|start| start.to_string_lossy().into()).collect(),
                ));
            }
            Some(kept) if kept == "all" || kept == folders => {}
            Some(_) => warn([&format!(
                "the program's own data folders {folders:?} are ignored: add them to DFTRACER_DATA_DIR"
            )]),
        }
        Ok(())
    })
}

//! DFTracer's files: one for each program that a process runs.

use super::excerpt::Excerpt;
use super::{CPU_COUNTERS, output, session};
use anyhow::Result;
use std::path::{Path, PathBuf};
use wakeline_formats::{Window, chrome};
use wakeline_settings::dialects::dftracer::{self, Request};
use wakeline_settings::dialects::{Arguments, Omission};
use wakeline_trace::Trace;
use wakeline_trace::sql::Database;

pub fn execute(mut arguments: Arguments) -> Result<()> {
    let Some(mut request) = dftracer::request(CPU_COUNTERS, &mut arguments.warnings)? else {
        return session::run_unrecorded(&arguments, "DFTRACER_ENABLE or `enable` is off");
    };
    output::make_folder_of(&path(&request, "", ""))?;
    session::record(&arguments, &[request.recording.clone()], |traces| {
        heed_program(&traces[0], &mut request)?;
        output::make_folder_of(&path(&request, "", ""))?;
        let omissions = Some(&request.omissions).filter(|omissions| !omissions.is_empty());
        let excerpt = omissions.map(|omissions| Excerpt::new(&traces[0], |_| true, omissions)).transpose()?;
        let trace = excerpt.as_deref().unwrap_or(&traces[0]);
        let written =
            chrome::export_pfw_by_process(trace, Window::new(trace, None, None)?, true, |process| {
                path(&request, process.hash, if process.is_fork { "fork" } else { request.suffix })
            })?;
        if written.is_empty() {
            session::warn([&"there were no events, so no file is written".into()]);
        }
        Ok(())
    })
}

fn path(Request { prefix, extension, .. }: &Request, hash: &str, suffix: &str) -> PathBuf {
    format!("{prefix}-{hash}-{suffix}.{extension}").into()
}

/// A program may give DFTracer's API a file's name and folders of its own.
fn heed_program(trace: &Trace, request: &mut Request) -> Result<()> {
    let sql = "select args ->> 'log_file', args ->> 'data_dirs' from regions
        where source = 'dftracer' and name = 'initialize' and dur_ns = 0 and json_valid(args)
        order by start_ns limit 1";
    output::each_row(&Database::new(trace)?, sql, |[file, folders]| {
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
            Some(_) => session::warn([&format!(
                "the program's own data folders {folders:?} are ignored: add them to DFTRACER_DATA_DIR"
            )]),
        }
        Ok(())
    })
}

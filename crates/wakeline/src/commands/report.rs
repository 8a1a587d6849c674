use super::dask;
use super::reading::TraceArgument;
use super::streams::{print, refuse_stdout, remark};
use anyhow::ensure;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use wakeline_analysis::Summary;
use wakeline_analysis::sketch::Sketch;
use wakeline_formats::{Error, write_file};
use wakeline_trace::Trace;

/// Says where a job's time and bytes went
#[derive(clap::Args)]
pub struct Report {
    #[command(flatten)]
    trace: TraceArgument,

    /// Write JSON for programs
    #[arg(long)]
    json: bool,

    /// Write a page for a browser to this file, in place of the text
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Summarise each host on the Dask cluster with this scheduler's address, or scheduler file
    #[arg(long, value_name = "ADDRESS")]
    scheduler: Option<OsString>,
}

impl Report {
    pub fn execute(self) -> anyhow::Result<()> {
        self.html.as_deref().map_or(Ok(()), check_page_name)?;
        let trace = self.trace.open()?;
        let view = if self.json { wakeline_report::json } else { wakeline_report::text };
        let summary = match &self.scheduler {
            Some(scheduler) => dask::summarise(&trace, scheduler)?,
            None => Summary::of(&trace)?,
        };
        summary.overview.clocks.record(&trace);
        if let Some(path) = &self.html {
            write_page(path, &trace, &summary)?;
            if !self.json {
                return Ok(());
            }
        }
        let report = view(&trace, &summary);
        print(|out| Ok(out.write_all(report.as_bytes())?))
    }
}

fn check_page_name(path: &Path) -> anyhow::Result<()> {
    let is_page = path
        .extension()
        .is_some_and(|ending| ["html", "htm"].iter().any(|page| ending.eq_ignore_ascii_case(page)));
    // As in `--html job.json`, where the name was meant for another argument.
    ensure!(
        is_page || !path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0),
        "{} exists already, and is not named like a page\nhint: give a name that ends in .html, or remove the file",
        wakeline_report::argument(path)
    );
    refuse_stdout(path)
}

fn write_page(path: &Path, trace: &Trace, summary: &Summary) -> anyhow::Result<()> {
    write_file(path, true, |out| {
        let page = wakeline_report::html(trace, summary, &Sketch::of(trace, &summary.overview)?);
        out.write_all(page.as_bytes()).map_err(Error::Unwritable)
    })?;
    remark(wakeline_report::incomplete_note(trace));
    remark(Some(format!("Wrote {}\n", wakeline_report::argument(path))));
    Ok(())
}

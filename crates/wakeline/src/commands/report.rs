use super::dask;
use super::reading::TraceArgument;
use super::streams::{print, remark};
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

fn write_page(path: &Path, trace: &Trace, summary: &Summary) -> anyhow::Result<()> {
    write_file(path, true, |out| {
        let page = wakeline_report::html(trace, summary, &Sketch::of(trace, &summary.overview)?);
        out.write_all(page.as_bytes()).map_err(Error::Unwritable)
    })?;
    remark(wakeline_report::incomplete_note(trace));
    remark(Some(format!("Wrote {}\n", wakeline_report::argument(path))));
    Ok(())
}

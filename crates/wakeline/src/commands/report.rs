use super::dask;
use super::reading::{TraceArgument, print};
use std::ffi::OsString;
use wakeline_analysis::Summary;

/// Says where a job's time and bytes went
#[derive(clap::Args)]
pub struct Report {
    #[command(flatten)]
    trace: TraceArgument,

    /// Write JSON for programs
    #[arg(long)]
    json: bool,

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
        let report = view(&trace, &summary);
        print(|out| Ok(out.write_all(report.as_bytes())?))
    }
}

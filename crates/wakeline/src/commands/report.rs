use super::reading::{TraceArgument, print};
use wakeline_analysis::Summary;

/// Says where a job's time and bytes went
#[derive(clap::Args)]
pub struct Report {
    #[command(flatten)]
    trace: TraceArgument,

    /// Write JSON for programs
    #[arg(long)]
    json: bool,
}

impl Report {
    pub fn execute(self) -> anyhow::Result<()> {
        let trace = self.trace.open()?;
        let view = if self.json { wakeline_report::json } else { wakeline_report::text };
        let report = view(&trace, &Summary::of(&trace)?);
        print(|out| Ok(out.write_all(report.as_bytes())?))
    }
}

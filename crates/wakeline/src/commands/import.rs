use super::streams::remark;
use std::path::PathBuf;
use wakeline_report::argument;
use wakeline_settings::OutputName;
use wakeline_trace::printable;

/// Reads another tool's trace: DFTracer's, Chrome's, torch.profiler's or rocprofv3's
#[derive(clap::Args)]
pub struct Import {
    /// All the files of one job
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The trace to write
    #[arg(short, long, value_name = "TRACE")]
    output: PathBuf,

    /// Replace the trace that the folder holds
    #[arg(long)]
    force: bool,
}

impl Import {
    pub fn execute(self) -> anyhow::Result<()> {
        let name = OutputName::new(self.output.as_os_str());
        let output = wakeline_collect::expand_output_name(&name)?;
        let imported = wakeline_formats::import::import(&self.files, &output, self.force)?;
        for (severity, message) in &imported.notes {
            let label = if *severity == "info" { "note" } else { "warning" };
            remark(Some(format!("{label}: {}\n", printable(message))));
        }
        remark(Some(format!(
            "Events: {}   Trace: {}   Next: wakeline report {}\n",
            imported.events,
            output.display(),
            argument(&output)
        )));
        Ok(())
    }
}

use super::reading::remark;
use std::path::PathBuf;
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
        let imported = wakeline_formats::import::import(&self.files, &self.output, self.force)?;
        for note in &imported.notes {
            remark(Some(format!("warning: {}\n", printable(note))));
        }
        let trace = self.output.to_string_lossy();
        let quoted = shlex::try_quote(&trace)?;
        remark(Some(format!(
            "Events: {}   Trace: {trace}   Next: wakeline report {quoted}\n",
            imported.events
        )));
        Ok(())
    }
}

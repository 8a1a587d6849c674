use super::reading::remark;
use std::path::PathBuf;
use wakeline_collect::Collected;

/// Drains what this host's spool still holds, after `env` or a crash
#[derive(clap::Args)]
pub struct Collect {
    /// The trace's folder
    trace: PathBuf,

    /// Keep recording, even if no process of the job is running now
    #[arg(long)]
    keep_spool: bool,
}

impl Collect {
    pub fn execute(self) -> anyhow::Result<()> {
        let outcome = match wakeline_collect::collect(&self.trace, self.keep_spool)? {
            Collected::WasComplete => "The trace was already complete.\n",
            Collected::Complete => "The trace is complete, and recording has ended.\n",
            Collected::StillRecording => {
                "Recording goes on. Collect again when the job's processes have ended.\n"
            }
            Collected::InOtherHands => {
                "A collector is still recording this job, and will complete the trace.\n"
            }
        };
        remark(Some(wakeline_report::short_form(&self.trace) + outcome));
        Ok(())
    }
}

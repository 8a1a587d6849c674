use super::streams::remark;
use std::path::PathBuf;
use wakeline_collect::Collected;
use wakeline_report::{printable, short_form};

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
        let outcome: String = match wakeline_collect::collect(&self.trace, self.keep_spool)? {
            Collected::WasComplete => "The trace was already complete.".into(),
            Collected::Complete => "The trace is complete, and recording has ended.".into(),
            Collected::CompleteHere => "This host's share of the trace is complete.".into(),
            Collected::StillRecording(commands) => match commands.first() {
                Some(first) => format!(
                    "Recording goes on. Collect again once {} and the like have ended.",
                    printable(first)
                ),
                None => "Recording goes on. Collect again when the job is over.".into(),
            },
            Collected::InOtherHands => {
                "A collector is still recording this job, and will complete the trace.".into()
            }
        };
        crate::progress::start();
        remark(Some(format!("{}{outcome}\n", short_form(&self.trace))));
        Ok(())
    }
}

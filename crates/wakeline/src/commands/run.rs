use super::reading::remark;
use super::recording::{LIBRARIES, RecordingArguments};
use anyhow::ensure;
use std::ffi::OsString;
use wakeline_collect::launch;

/// Records a command, and ends as it ended
#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    recording: RecordingArguments,

    /// Print no summary
    #[arg(short, long)]
    quiet: bool,

    /// The program and its arguments
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Run {
    pub fn execute(self) -> anyhow::Result<()> {
        ensure!(
            !self.command.is_empty(),
            "there is no command to record\nhint: write it at the end, as in `wakeline run -- ./app input`"
        );
        let ended = launch::run(&self.recording.options()?, &self.command, &LIBRARIES)?;
        if !self.quiet && ended.speaks_for_job {
            crate::progress::start();
            remark(Some(wakeline_report::short_form(&ended.trace)));
        }
        if !self.quiet && ended.is_still_recording() {
            remark(Some("Processes of the job are still running. They are recorded in the background until they end.\n".into()));
        }
        remark(ended.problem.as_ref().map(|problem| format!("warning: {problem:#}\n")));
        remark(ended.objection.as_ref().map(|objection| format!("error: {objection:#}\n")));
        ended.exit(super::RUN_FAILED)
    }
}

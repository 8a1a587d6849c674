use super::Command;
use super::recording::{LIBRARIES, RecordingArguments};
use super::streams::remark;
use anyhow::ensure;
use clap::Parser;
use std::ffi::OsString;
use wakeline_collect::launch;
use wakeline_settings::{SETTINGS, Switch};

/// Records a command, and ends as it ended
#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    recording: RecordingArguments,

    /// Print no summary
    #[arg(short, long)]
    quiet: bool,

    /// The program and its arguments
    #[arg(trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Run {
    pub fn execute(self) -> anyhow::Result<()> {
        ensure!(
            !self.command.is_empty(),
            "there is no command to record\nhint: write it after `--`, so that no flag takes it for its value, as in `wakeline run -- ./app input`"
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

/// Puts `--` between a switch of `run` and a command that follows it, which clap would take for its value.
pub fn mark_command(mut words: Vec<OsString>) -> Vec<OsString> {
    let is_switch = |word: &OsString| {
        let name = word.to_str().and_then(|word| word.strip_prefix("--"));
        name.is_some_and(|name| SETTINGS.iter().any(|one| one.may_stand_alone() && one.name() == name))
    };
    let is_command = |word: &OsString| {
        let word = word.to_string_lossy();
        !word.starts_with('-') && word.trim().to_lowercase().parse::<Switch>().is_err()
    };
    let command_words = |words: &[OsString]| match crate::Cli::try_parse_from(words) {
        Ok(crate::Cli { command: Command::Run(run) }) => Some(run.command.len()),
        _ => None,
    };
    // As in `--torch-ops onn -- ./app`, which has its command and a mistyped value.
    let is_followed_by_command = |at: usize| {
        let others = [&words[..at], &words[at + 2..]].concat();
        command_words(&others).is_some_and(|count| count > 0 && others[others.len() - count - 1] == "--")
    };
    if let Some(at) = words.windows(2).position(|pair| is_switch(&pair[0]) && is_command(&pair[1]))
        // Otherwise the command has begun before, and the switch is one of its arguments.
        && command_words(&words[..=at]) == Some(0)
        && !is_followed_by_command(at)
    {
        words.insert(at + 1, "--".into());
    }
    words
}

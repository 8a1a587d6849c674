//! What the commands that start a recording share.

use super::settings::SettingFlags;
use wakeline_collect::{Libraries, Library, Options};

pub const LIBRARIES: Libraries = include!(concat!(env!("OUT_DIR"), "/libraries.rs"));

#[derive(clap::Args)]
pub struct RecordingArguments {
    /// Replace the trace that the folder holds
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    settings: SettingFlags,
}

impl RecordingArguments {
    pub fn options(&self) -> anyhow::Result<Options> {
        Ok(Options { settings: self.settings.resolve()?.settings, force: self.force })
    }
}

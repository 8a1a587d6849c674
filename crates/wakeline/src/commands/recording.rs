//! What the commands that start a recording share.

use super::settings::SettingFlags;
use wakeline_collect::{Libraries, Options};

pub const LIBRARIES: Libraries = Libraries {
    preload: include_bytes!(env!("PRELOAD_LIBRARY")),
    cuda: include_bytes!(env!("CUDA_LIBRARY")),
    rocm: include_bytes!(env!("ROCM_LIBRARY")),
};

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

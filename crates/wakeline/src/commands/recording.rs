//! What the commands that start a recording share.

use std::path::PathBuf;
use wakeline_collect::{Libraries, Options};

pub const LIBRARIES: Libraries = Libraries {
    preload: include_bytes!(env!("PRELOAD_LIBRARY")),
    cuda: include_bytes!(env!("CUDA_LIBRARY")),
};

#[derive(clap::Args)]
pub struct RecordingArguments {
    /// The trace's folder [default: wakeline-PROGRAM-N]
    #[arg(short, long, value_name = "TRACE")]
    output: Option<PathBuf>,

    /// Replace the trace that the folder holds
    #[arg(long)]
    force: bool,

    /// Record the processes that the command starts
    #[arg(long, default_value = "on", action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new())]
    children: bool,

    /// Where the spool goes [default: /dev/shm if it has room, else TMPDIR]
    #[arg(long, value_name = "FOLDER")]
    spool_dir: Option<PathBuf>,

    /// The most that the spool may hold while the collector lags
    #[arg(long, value_name = "SIZE", default_value = "2GiB")]
    spool_size: bytesize::ByteSize,
}

impl RecordingArguments {
    pub fn options(self) -> Options {
        Options {
            trace: self.output,
            force: self.force,
            follows_children: self.children,
            spool_place: self.spool_dir,
            spool_bytes: self.spool_size.as_u64(),
        }
    }
}

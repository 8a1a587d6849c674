use std::io;
use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, Error>;

/// Each message is the cause, then a `hint:` line with the next step.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Trace(#[from] wakeline_trace::Error),

    #[error("{} exists already\nhint: pass --force to replace it, or give another path", .0.display())]
    Occupied(PathBuf),

    #[error("{} is not a regular file\nhint: give the path of the file to write", .0.display())]
    NotAFile(PathBuf),

    #[error("{} is not a folder, and this export has several files\nhint: give the path of a folder", .0.display())]
    NotAFolder(PathBuf),

    #[error("{} is in the way, and is no earlier export\nhint: move it, or give another folder", .0.display())]
    InTheWay(PathBuf),

    #[error(
        "the OTF2 library {0}\nhint: install OTF2 3 (on Debian, otf2-tools brings it), or put the folder of libotf2.so in LD_LIBRARY_PATH"
    )]
    NoOtf2(&'static str),

    #[error(
        "cannot write the file: {0}\nhint: check that its folder exists, and its permissions and free space"
    )]
    Unwritable(io::Error),

    #[error(
        "the window is empty: {0}\nhint: --from and --to count from the start of the trace, as in --from 1s --to 1.5s"
    )]
    EmptyWindow(String),
}

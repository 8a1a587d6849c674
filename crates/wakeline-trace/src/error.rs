use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

/// Each message is the cause, then a `hint:` line with the next step.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{} is not a Wakeline trace: {cause}\nhint: name the folder that `wakeline run` wrote; it holds wakeline.json",
        path.display()
    )]
    NotATrace { path: PathBuf, cause: String },

    #[error(
        "{} has format version {found}, and this Wakeline reads up to version {}\nhint: open it with a newer Wakeline",
        path.display(),
        crate::manifest::FORMAT_VERSION
    )]
    NewerFormat { path: PathBuf, found: u32 },

    #[error(
        "{} is damaged: {cause}\nhint: copy the file again, or move it out of the trace to read the rest",
        path.display()
    )]
    Damaged { path: PathBuf, cause: String },

    #[error(
        "cannot read the table {}: {cause}\nhint: copy the whole trace again, or create that folder to read the rest",
        path.display()
    )]
    MissingTable { path: PathBuf, cause: String },

    #[error(
        "it does not see the same trace at {}: {cause}\nhint: put the trace on a file system that every worker has at that path",
        path.display()
    )]
    NotShared { path: PathBuf, cause: String },

    #[error("cannot use a temporary file: {0}\nhint: set TMPDIR to a folder with free space")]
    Temporary(std::io::Error),

    #[error("cannot run the query: {cause}\nhint: {hint}")]
    Query { cause: String, hint: String },

    #[error(
        "cannot write {}: {cause}\nhint: check the folder's permissions and free space",
        path.display()
    )]
    Unwritable { path: PathBuf, cause: String },
}

impl Error {
    pub(crate) fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn unwritable(path: &Path, cause: impl ToString) -> Self {
        Self::Unwritable { path: path.into(), cause: cause.to_string() }
    }
}

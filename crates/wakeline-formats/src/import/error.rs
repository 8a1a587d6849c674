use std::fmt::Display;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

/// Each message is the cause, then a `hint:` line with the next step.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Trace(#[from] wakeline_trace::Error),

    #[error("{}{}: {cause}\nhint: {hint}", .path.display(), .line.map(|line| format!(", line {line}")).unwrap_or_default())]
    Refused { path: PathBuf, line: Option<u64>, cause: String, hint: String },
}

impl Error {
    pub(super) fn new(path: &Path, line: Option<u64>, cause: impl Display, hint: &str) -> Self {
        let cause = wakeline_trace::printable(&cause.to_string()).into();
        Self::Refused { path: path.into(), line, cause, hint: hint.into() }
    }

    pub(super) fn unreadable(path: &Path, line: Option<u64>, cause: impl Display) -> Self {
        Self::new(
            path,
            line,
            format_args!("cannot read it: {cause}"),
            "check the path, or copy the file again",
        )
    }
}

//! A file that appears whole or not at all.

use crate::{Error, Result};
use std::fs::{self, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub fn write_file<T>(
    path: &Path,
    replace: bool,
    fill: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    match fs::symlink_metadata(path) {
        // A rename would replace a device or a link such as /dev/stdout, not write to it.
        Ok(existing) if !existing.is_file() => return Err(Error::NotAFile(path.into())),
        Ok(_) if !replace => return Err(Error::Occupied(path.into())),
        _ => {}
    }
    let unwritable = |error: io::Error| {
        Error::Unwritable(io::Error::other(format!("{}: {}", path.display(), error.kind())))
    };
    let hidden = tempfile::Builder::new()
        .prefix(".wakeline-export")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(Path::new(".")))
        .map_err(unwritable)?;
    let outcome = {
        let mut out = BufWriter::with_capacity(1 << 20, hidden.as_file());
        let outcome = fill(&mut out)?;
        out.flush().map_err(unwritable)?;
        outcome
    };
    match if replace { hidden.persist(path) } else { hidden.persist_noclobber(path) } {
        Ok(_) => Ok(outcome),
        Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Err(Error::Occupied(path.into())),
        Err(failure) => Err(unwritable(failure.error)),
    }
}

//! What the commands write on stdout and stderr.

use crate::progress;
use anyhow::{Result, anyhow, ensure};
use std::collections::BTreeSet;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

/// A reader that leaves early, such as `head`, is not an error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, progress::Stdout::lock());
    write(&mut out).and_then(|()| Ok(out.flush()?)).or_else(|error| match error.downcast_ref::<io::Error>() {
        Some(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        Some(error) => {
            Err(anyhow!("cannot write the output: {error}\nhint: check the free space where it goes"))
        }
        None => Err(error),
    })
}

/// For a command that writes only files.
pub fn refuse_stdout(path: &Path) -> Result<()> {
    ensure!(path.as_os_str() != "-", "this cannot be written to stdout\nhint: give a path in place of `-`");
    Ok(())
}

/// `eprint!` would panic if stderr is a closed pipe.
pub fn remark(lines: Option<String>) {
    progress::stop();
    let _ = io::stderr().write_all(lines.unwrap_or_default().as_bytes());
}

/// Each only once.
pub fn warn<'a>(warnings: impl IntoIterator<Item = &'a String>) {
    let mut seen = BTreeSet::new();
    let each = warnings.into_iter().filter(|warning| seen.insert(*warning));
    remark(Some(each.map(|warning| format!("warning: {warning}\n")).collect()));
}

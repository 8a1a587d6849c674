//! What the writers of the tools' files share.

use crate::commands::streams::remark;
use anyhow::{Result, anyhow};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use wakeline_trace::printable;

pub fn make_folder_of(file: &Path) -> Result<()> {
    let folder = file.parent().unwrap_or(file);
    std::fs::create_dir_all(folder).map_err(|error| {
        anyhow!(
            "cannot make the folder {}: {error}\nhint: send the output to one that you may write to",
            folder.display()
        )
    })
}

/// It replaces a file of that name, as those tools do.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    make_folder_of(path)?;
    Ok(wakeline_formats::write_file(path, true, |out| {
        fill(out).map_err(wakeline_formats::Error::Unwritable)
    })?)
}

pub fn tell_written<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) {
    let line = |path: &PathBuf| format!("Wrote {}\n", printable(&path.to_string_lossy()));
    remark(Some(paths.into_iter().map(line).collect()));
}

/// To be taken before the program starts, which gets ours for good. The closure that writes the files
/// must own it, or a collector that stays behind would keep a pipe's reader waiting.
pub fn copy_of_stdout() -> Option<File> {
    io::stdout().as_fd().try_clone_to_owned().ok().map(File::from)
}

/// The value of the first line of /proc/cpuinfo that has this name.
pub fn cpu_fact(name: &str) -> Option<String> {
    let facts = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let mut pairs = facts.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().into())
}

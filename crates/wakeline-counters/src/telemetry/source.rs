//! What the readers of the host share.

use super::Metric;
use rustix::process::{Resource, getrlimit};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wakeline_proc::{numbers, value_of};

const SCARCE_DESCRIPTORS: u64 = 256;

/// A level, or a count since the host started. In the metric's unit, but energy in microjoules.
pub type Total = (Metric, Option<Arc<str>>, u64);

/// A file of the kernel's that is kept open, since opening costs more than reading.
pub struct Source {
    file: Option<File>,
    /// Set instead where descriptors are scarce.
    path: Option<PathBuf>,
    buffer: Vec<u8>,
}

impl Source {
    pub fn open(path: PathBuf) -> Self {
        let is_scarce = getrlimit(Resource::Nofile).current.is_some_and(|limit| limit < SCARCE_DESCRIPTORS);
        let (file, path) = if is_scarce { (None, Some(path)) } else { (File::open(path).ok(), None) };
        Self { file, path, buffer: Vec::new() }
    }

    /// Empty if it cannot be read.
    pub fn read(&mut self) -> &[u8] {
        self.read_up_to(usize::MAX)
    }

    /// For a file that the kernel makes in one piece, of which only the first lines matter.
    pub fn read_start(&mut self) -> &[u8] {
        self.read_up_to(1)
    }

    fn read_up_to(&mut self, most_reads: usize) -> &[u8] {
        let opened = self.path.as_ref().and_then(|path| File::open(path).ok());
        let Some(file) = self.file.as_ref().or(opened.as_ref()) else { return &[] };
        let mut length = 0;
        for _ in 0..most_reads {
            self.buffer.resize(self.buffer.len().max(length + 4096), 0);
            match file.read_at(&mut self.buffer[length..], length as u64) {
                Ok(0) => break,
                Ok(more) => length += more,
                Err(_) => return &[],
            }
        }
        &self.buffer[..length]
    }
}

pub fn number_after(text: &[u8], key: &str) -> Option<u64> {
    numbers(value_of(text, key)?).next()
}

pub fn number_in(path: &Path) -> Option<u64> {
    numbers(&fs::read(path).ok()?).next()
}

/// The entries of `folder` whose names begin so, sorted.
pub fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let wanted = all.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
    let mut paths: Vec<PathBuf> = wanted.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn dimension(key: &str, value: &str) -> Arc<str> {
    serde_json::json!({ key: value }).to_string().into()
}

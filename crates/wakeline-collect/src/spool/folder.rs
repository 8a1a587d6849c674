//! The private folder that holds a spool, and all that a later collector needs to take over.

use crate::job::Job;
use anyhow::{Context, Result, anyhow, ensure};
use rustix::fs::statvfs;
use rustix::process::geteuid;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const PREFIX: &str = "wakeline-spool-";
const SHARED_MEMORY: &str = "/dev/shm";
/// Containers often have only 64 MiB there, which the job needs for itself.
const ROOMY_BYTES: u64 = 256 << 20;

fn default_spool_place() -> PathBuf {
    let is_roomy =
        statvfs(SHARED_MEMORY).is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >= ROOMY_BYTES);
    if is_roomy { meeting_place(None) } else { std::env::temp_dir() }
}

/// Unlike the spool's place, it does not depend on free space, so all ranks of a host agree on it.
pub fn meeting_place(given: Option<&Path>) -> PathBuf {
    let is_writable = rustix::fs::access(SHARED_MEMORY, rustix::fs::Access::WRITE_OK).is_ok();
    given.or(is_writable.then_some(SHARED_MEMORY.as_ref())).map_or_else(std::env::temp_dir, Path::to_path_buf)
}

#[derive(Clone)]
pub struct SpoolFolder(PathBuf);

impl SpoolFolder {
    /// Its name is random and its mode 0700, so other users can neither plant nor read anything.
    pub fn create(place: Option<&Path>) -> Result<Self> {
        let place = place.map_or_else(default_spool_place, Path::to_path_buf);
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX).rand_bytes(10).permissions(Permissions::from_mode(0o700));
        let folder = place.canonicalize().and_then(|place| builder.tempdir_in(place)).map_err(|error| {
            anyhow!("cannot make a spool in {}: {}\nhint: name a local folder that you may write to with --spool-dir", place.display(), error.kind())
        })?;
        Ok(Self(folder.keep()))
    }

    /// Refuses whatever is not a private spool folder of this user: a trace can name any path.
    pub fn open(path: &Path) -> Result<Self> {
        let status = path.symlink_metadata()?;
        let is_named = path.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes()));
        ensure!(is_named && status.is_dir(), "it is not a spool");
        Self::ensure_private(&status).map(|()| Self(path.into()))
    }

    pub fn ensure_private(status: &fs::Metadata) -> Result<()> {
        let is_ours = status.is_dir() && status.uid() == geteuid().as_raw();
        ensure!(is_ours && status.mode() & 0o077 == 0, "it is not private to you");
        Ok(())
    }

    /// This user's spools in `place` and in the usual places.
    pub fn find_all(place: Option<&Path>) -> Vec<Self> {
        let usual = [SHARED_MEMORY.into(), std::env::temp_dir(), "/tmp".into()];
        let places = usual
            .into_iter()
            .chain(place.map(Path::to_path_buf))
            .filter_map(|place: PathBuf| place.canonicalize().ok());
        let entries = places.filter_map(|place| fs::read_dir(place).ok()).flatten().flatten();
        let paths: std::collections::BTreeSet<_> = entries.map(|entry| entry.path()).collect();
        paths.iter().filter_map(|path| Self::open(path).ok()).collect()
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn spool_path(&self) -> PathBuf {
        self.0.join("spool")
    }

    pub fn checkpoint_path(&self) -> PathBuf {
        self.0.join("checkpoint.json")
    }

    pub fn piece_path(&self, number: u64) -> PathBuf {
        self.0.join(format!("piece-{number}"))
    }

    pub fn job(&self) -> Result<Job> {
        Ok(serde_json::from_slice(&fs::read(self.0.join("job.json"))?)?)
    }

    pub fn save_job(&self, job: &Job) -> Result<()> {
        fs::write(self.0.join("job.json"), serde_json::to_vec(job)?)
            .map_err(|error| anyhow!("{error}\nhint: name a local folder that has room with --spool-dir"))
            .with_context(|| format!("cannot write to {}", self.0.display()))
    }

    /// Makes the caller the spool's one collector, until it and its forks have closed the file.
    pub fn try_lock(&self) -> Option<File> {
        File::open(&self.0).ok().filter(|folder| folder.try_lock().is_ok() && self.0.exists())
    }

    pub fn has_processes(&self) -> bool {
        super::SpoolFile::open(&self.spool_path(), 0).is_ok_and(|spool| spool.is_held(None))
    }

    pub fn bytes_used(&self) -> u64 {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        files.filter_map(|file| file.metadata().ok()).map(|status| status.blocks() * 512).sum()
    }

    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

//! Unpacks the libraries that the executable carries to where a job can load them.

use anyhow::{Result, bail, ensure};
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;
use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

#[derive(Clone, Copy)]
pub struct Library {
    pub contents: &'static [u8],
    /// Of the contents, from when they were built.
    pub hash: u64,
}

#[derive(Clone, Copy)]
pub struct Libraries<T = Library> {
    pub preload: T,
    pub cuda: T,
    pub rocm: T,
}

impl Libraries {
    /// They stay there for later jobs. Others may read them, so that a process that changes user
    /// and then starts a program does not hear from the dynamic linker.
    pub fn unpack(&self) -> Result<Libraries<PathBuf>> {
        let own = format!("wakeline-{}", geteuid().as_raw());
        let shared = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()]
            .map(|place| place.join(&own));
        let home = std::env::home_dir().map(|home| home.join(".cache/wakeline"));
        let mut refusals = Vec::new();
        for folder in shared.into_iter().chain(home) {
            match self.unpack_in(&folder) {
                Ok(paths) => return Ok(paths),
                Err(cause) => refusals.push(format!("{}: {cause}", folder.display())),
            }
        }
        bail!(
            "found no place for Wakeline's libraries ({})\nhint: set TMPDIR to a folder where you may write and run programs",
            refusals.join("; ")
        )
    }

    fn unpack_in(&self, folder: &Path) -> Result<Libraries<PathBuf>> {
        let is_listable =
            folder.is_absolute() && !folder.as_os_str().as_bytes().iter().any(|byte| b": $".contains(byte));
        ensure!(is_listable, "LD_PRELOAD cannot name it");
        if !folder.exists() {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            ensure_ours(folder)?;
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        }
        ensure_ours(folder)?;
        ensure!(!statvfs(folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");
        Ok(Libraries {
            preload: unpack(folder, "libwakeline", self.preload)?,
            cuda: unpack(folder, "libwakeline-cuda", self.cuda)?,
            rocm: unpack(folder, "libwakeline-rocm", self.rocm)?,
        })
    }
}

/// Whoever can change the folder can run code in the job.
fn ensure_ours(folder: &Path) -> Result<()> {
    let status = folder.symlink_metadata()?;
    ensure!(status.is_dir() && status.uid() == geteuid().as_raw(), "it belongs to someone else");
    ensure!(status.mode() & 0o022 == 0, "others may write to it");
    let parent = folder.join("..").metadata()?;
    ensure!(parent.mode() & 0o002 == 0 || parent.mode() & libc::S_ISVTX != 0, "others may rename it");
    Ok(())
}

/// Comparing the contents would be a quarter of a short run. So the nanoseconds of a file's time hold
/// part of the hash, which any later write destroys.
fn unpack(folder: &Path, name: &str, Library { contents, hash }: Library) -> Result<PathBuf> {
    let (path, seal) = (folder.join(format!("{name}-{hash:016x}.so")), (hash % 1_000_000_000) as u32);
    let is_sealed =
        |file: fs::Metadata| file.len() == contents.len() as u64 && file.mtime_nsec() == i64::from(seal);
    if !path.metadata().is_ok_and(is_sealed) && !fs::read(&path).is_ok_and(|found| found == contents) {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents)?;
        file.as_file().set_permissions(Permissions::from_mode(0o755))?;
        file.as_file().set_modified(
            UNIX_EPOCH + Duration::new(UNIX_EPOCH.elapsed()?.as_secs().saturating_sub(1), seal),
        )?;
        file.persist(&path)?;
    }
    Ok(path)
}

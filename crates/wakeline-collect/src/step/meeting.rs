//! Where the runs of one step find each other on a host: a private folder of links to their spools.
//!
//! Whoever has it locked may make a spool, take a seat at one, or close one.

use crate::spool::{SpoolFolder, is_locked, lock_shared, meeting_place};
use anyhow::{Result, anyhow, ensure};
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The first run may have to wake GPUs and wait for the shared folder.
const PATIENCE: Duration = Duration::from_secs(240);

pub struct Meeting {
    path: PathBuf,
    _lock: File,
}

impl Meeting {
    /// Hosts may share `place`, and one step may write several traces.
    pub fn path_of(key: &str, host: &str, output: Option<&Path>, place: Option<&Path>) -> Result<PathBuf> {
        let (user, name) = (rustix::process::geteuid().as_raw(), super::digest((key, host, output)));
        Ok(std::path::absolute(meeting_place(place))?.join(format!("wakeline-step-{user}-{name}")))
    }

    pub fn enter(path: &Path) -> Result<Self> {
        Self::wait_for(path).map_err(|cause| {
            anyhow!(
                "cannot meet this host's other ranks in {}: {cause}\nhint: name a local folder that you may write to with --spool-dir",
                path.display()
            )
        })
    }

    fn wait_for(path: &Path) -> Result<Self> {
        let (began, mut pause) = (Instant::now(), Duration::from_millis(1));
        loop {
            match DirBuilder::new().mode(0o700).create(path) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
                _ => {}
            }
            // The last to leave removes it, at any moment.
            if let Ok(status) = path.symlink_metadata() {
                SpoolFolder::ensure_private(&status)?;
                let is_there = |lock: &File| {
                    lock.metadata().is_ok_and(|held| held.nlink() > 0 && held.ino() == status.ino())
                };
                if let Some(lock) =
                    File::open(path).ok().filter(|lock| lock.try_lock().is_ok() && is_there(lock))
                {
                    return Ok(Self { path: path.into(), _lock: lock });
                }
            }
            ensure!(began.elapsed() < PATIENCE, "another of them keeps it locked");
            std::thread::sleep(pause);
            pause = (2 * pause).min(Duration::from_millis(16));
        }
    }

    /// Oldest first.
    fn links(&self) -> Vec<(u32, PathBuf)> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let mut links: Vec<_> = entries
            .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
            .collect();
        links.sort_unstable();
        links
    }

    /// A rank that records several commands in a row goes on to a new spool for each.
    pub fn spool_for(&self, rank: u32) -> Option<SpoolFolder> {
        let mut spools = self
            .links()
            .into_iter()
            .filter_map(|(_, link)| SpoolFolder::open(&fs::read_link(link).ok()?).ok());
        spools.find(|spool| {
            let seats = Seats(spool);
            !seats.ranks().contains(&rank) && (seats.any_is_taken() || spool.try_lock().is_none())
        })
    }

    pub fn announce(&self, spool: &SpoolFolder) -> io::Result<()> {
        let number = self.links().last().map_or(0, |(last, _)| last + 1);
        std::os::unix::fs::symlink(spool.path(), self.path.join(number.to_string()))
    }

    /// For one who has removed a spool from outside its step.
    pub fn tidy_if_free(path: &Path) {
        let is_ours =
            path.symlink_metadata().is_ok_and(|status| SpoolFolder::ensure_private(&status).is_ok());
        if let Some(lock) = File::open(path).ok().filter(|lock| is_ours && lock.try_lock().is_ok()) {
            Self { path: path.into(), _lock: lock }.tidy();
        }
    }

    /// Removes the links to spools that are gone, and with the last the meeting.
    pub fn tidy(self) {
        for (_, link) in self.links().into_iter().filter(|(_, link)| !link.exists()) {
            let _ = fs::remove_file(link);
        }
        let _ = fs::remove_dir(&self.path);
    }
}

/// A file beside the spool. Each run adds its rank, and keeps a lock on it while it lasts.
pub struct Seats<'a>(pub &'a SpoolFolder);

impl Seats<'_> {
    fn path(&self) -> PathBuf {
        self.0.path().join("seats")
    }

    /// Until the file is closed.
    pub fn take(&self, rank: u32) -> io::Result<File> {
        let mut file = File::options().read(true).append(true).create(true).open(self.path())?;
        lock_shared(&file)?;
        file.write_all(&rank.to_le_bytes())?;
        Ok(file)
    }

    /// Of all runs so far, in order.
    pub fn ranks(&self) -> Vec<u32> {
        let bytes = fs::read(self.path()).unwrap_or_default();
        let mut ranks: Vec<u32> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        ranks.sort_unstable();
        ranks
    }

    pub fn any_is_taken(&self) -> bool {
        File::open(self.path()).is_ok_and(|file| is_locked(&file, None))
    }
}

//! Reaching a spool from outside its job: to drain it, to ask its collector, or to list it.

use crate::collector::{Collector, IDLE, SEAL_ASKED, SEAL_IDLE};
use crate::job::Job;
use crate::machine::this_host;
use crate::spool::{SpoolFile, SpoolFolder};
use crate::step::meeting::{Meeting, Seats};
use anyhow::{Result, anyhow, bail};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};
use wakeline_trace::manifest::{HostState, Manifest};

/// A collector that is stopped or far behind must not hold up a reader.
const PATIENCE: Duration = Duration::from_secs(3);

pub enum Collected {
    WasComplete,
    Complete,
    /// This host's share is, and not that of others.
    CompleteHere,
    /// All so far is in the trace, and the spool stays for more. With the commands that still run.
    StillRecording(Vec<String>),
    /// A running collector has the spool.
    InOtherHands,
}

/// The spool of `trace` on this host, unless that part of the trace is complete.
pub(crate) fn spool_of(trace: &Path) -> Result<Option<(SpoolFolder, Job)>> {
    Manifest::read(trace)?;
    let unfinished: Vec<HostState> =
        HostState::read_all(trace)?.into_iter().filter(|host| !host.complete).collect();
    let here = this_host();
    let Some(path) = unfinished.iter().find(|host| host.host == here).and_then(|host| host.spool.as_ref())
    else {
        let Some(other) = unfinished.first() else { return Ok(None) };
        bail!(
            "the rest of {} is in a spool on {}{}\nhint: `wakeline collect` and `wakeline ctl` reach only their own host, so run them there",
            trace.display(),
            other.host,
            if unfinished.len() > 1 {
                format!(" and on {} more", unfinished.len() - 1)
            } else {
                String::new()
            }
        );
    };
    let opened = SpoolFolder::open(path).and_then(|folder| folder.job().map(|job| (folder, job)));
    let (folder, mut job) = opened.map_err(|cause| {
        anyhow!("cannot use the spool {}: {cause}\nhint: what was sealed before is still in the trace; the rest cannot be recovered", path.display())
    })?;
    if !job.writes_to(trace) && job.trace().exists() {
        bail!(
            "{} is a copy of a trace that is not complete\nhint: run `wakeline collect {}`",
            trace.display(),
            job.trace().display()
        );
    }
    // It may have been moved.
    job.trace = trace.canonicalize()?.into();
    Ok(Some((folder, job)))
}

/// Drains what this host's spool holds. Unless the job still runs or `keeps_spool`, that completes
/// the trace.
pub fn collect(trace: &Path, keeps_spool: bool) -> Result<Collected> {
    refresh(trace);
    let Some((folder, job)) = spool_of(trace)? else {
        // A collector that was killed at its very end leaves its spool behind.
        let is_left = |folder: &SpoolFolder| {
            folder.job().is_ok_and(|job| job.writes_to(trace)) && folder.try_lock().is_some()
        };
        SpoolFolder::find_all(None).into_iter().filter(is_left).for_each(|folder| folder.remove());
        return Ok(Collected::WasComplete);
    };
    let Some(lock) = folder.try_lock() else { return Ok(Collected::InOtherHands) };
    let (has_runs, membership) = (Seats(&folder).any_is_taken(), job.membership.clone());
    let mut collector = Collector::resume(folder, job, lock)?;
    // Processes that were killed a moment ago may not have let go yet.
    if !keeps_spool
        && !has_runs
        && crate::launch::drain_until_over(&mut collector, Duration::from_millis(300))
    {
        collector.finish()?;
        membership.iter().for_each(|membership| Meeting::tidy_if_free(&membership.meeting));
        return Ok(if other_running_hosts(trace) == 0 {
            Collected::Complete
        } else {
            Collected::CompleteHere
        });
    }
    collector.drain();
    collector.seal_and_leave();
    Ok(Collected::StillRecording(collector.census().running_commands()))
}

/// How many hosts but this one are not complete.
pub fn other_running_hosts(trace: &Path) -> usize {
    let (hosts, here) = (HostState::read_all(trace).unwrap_or_default(), this_host());
    hosts.iter().filter(|host| !host.complete && host.host != here).count()
}

/// Has a running collector on this host seal all that it has, if there is one.
pub fn refresh(trace: &Path) {
    let Ok(Some((folder, job))) = spool_of(trace) else { return };
    let Ok(spool) = SpoolFile::open(&folder.spool_path(), job.chunks) else { return };
    let is_attended = || folder.path().exists() && folder.try_lock().is_none();
    if is_attended() {
        spool.set_seal_wanted(SEAL_ASKED);
        let asked = Instant::now();
        while spool.control().seal_wanted().is_some_and(|state| state != SEAL_IDLE)
            && is_attended()
            && asked.elapsed() < PATIENCE
        {
            sleep(IDLE / 4);
        }
    }
}

pub struct SpoolReport {
    pub path: PathBuf,
    /// `None` if the spool no longer says.
    pub trace: Option<PathBuf>,
    pub bytes: u64,
    pub has_launcher: bool,
    pub has_collector: bool,
    pub has_processes: bool,
}

/// This user's spools on this host.
pub fn find_spools(place: Option<&Path>) -> Vec<SpoolReport> {
    let report = |folder: SpoolFolder| SpoolReport {
        path: folder.path().into(),
        trace: folder.job().ok().map(|job| job.trace.into()),
        bytes: folder.bytes_used(),
        has_launcher: folder.job().is_ok_and(|job| job.has_launcher),
        has_collector: folder.try_lock().is_none(),
        has_processes: folder.has_processes(),
    };
    SpoolFolder::find_all(place).into_iter().map(report).collect()
}

/// Tries making a spool's folder. Gives where it would go, and the bytes that are free there.
pub fn check_spool_place(place: Option<&Path>) -> Result<(PathBuf, u64)> {
    let folder = SpoolFolder::create(place)?;
    let disk = rustix::fs::statvfs(folder.path());
    folder.remove();
    let free = disk.map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))?;
    Ok((folder.path().parent().unwrap_or(folder.path()).into(), free))
}

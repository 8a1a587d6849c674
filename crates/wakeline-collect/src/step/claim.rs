//! How the hosts of a step agree on its trace, with renames alone.
//!
//! The folder `.job` in a trace has one entry, whose name says which step owns it. A rename can
//! neither replace a folder that has an entry nor move an entry twice, so of all the hosts that try,
//! one wins. That one makes the trace ready and then says so, by another rename.

use super::Step;
use super::meeting::Seats;
use crate::machine::this_host;
use crate::spool::SpoolFolder;
use crate::trace_folder::{self, CLAIM, occupied, unwritable};
use anyhow::{Result, bail, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use wakeline_trace::manifest::{HostState, Manifest, file_name_of};

const UNREADY: &str = ".unready";
/// NFS may show a folder as it was a minute ago.
const PATIENCE: Duration = Duration::from_secs(90);

/// The trace that `-o` names.
pub fn named(trace: &Path, step: &Step, manifest: &Manifest, force: bool) -> Result<()> {
    if claim(trace, step, manifest, force)? { Ok(()) } else { Err(occupied(trace)) }
}

/// `wakeline-LABEL` in the current folder, with a number if that is another job's.
pub fn by_default(step: &Step, manifest: &Manifest) -> Result<PathBuf> {
    let mut trace = PathBuf::from(format!("wakeline-{}", step.label));
    for number in 2u64.. {
        if !trace.is_file() && claim(&trace, step, manifest, false)? {
            break;
        }
        trace = format!("wakeline-{}-{number}", step.label).into();
    }
    trace_folder::hide_from_git(&trace);
    Ok(trace)
}

/// False if the folder is another job's.
fn claim(trace: &Path, step: &Step, manifest: &Manifest, force: bool) -> Result<bool> {
    fs::create_dir_all(trace).map_err(|error| unwritable(trace, error))?;
    let (began, mut pause) = (Instant::now(), Duration::from_millis(2));
    loop {
        let owner = owner_of(trace);
        let ours = owner.as_ref().and_then(|owner| owner.strip_prefix(&step.key)?.strip_prefix('-'));
        if !ours.is_some_and(|round| round.ends_with(UNREADY)) {
            let may_join = ours.is_some() && !has_had_rank(trace, step);
            let is_free = owner.is_none() && !trace_folder::holds_files(trace)?;
            if owner_of(trace) != owner {
                continue;
            }
            if may_join {
                return enter(trace).map(|()| true);
            }
            if !is_free && !force {
                return Ok(false);
            }
            let round =
                ours.and_then(|round| round.parse::<u32>().ok()).map_or(0, |round| round.wrapping_add(1));
            if take(trace, owner.as_deref(), &format!("{}-{round}", step.key), manifest, force)? {
                return enter(trace).map(|()| true);
            }
        }
        ensure!(
            began.elapsed() < PATIENCE,
            "another host has begun to make {} and has not finished\nhint: delete that folder, or choose another with -o",
            trace.display()
        );
        std::thread::sleep(pause);
        pause = (2 * pause).min(Duration::from_millis(500));
    }
}

fn owner_of(trace: &Path) -> Option<String> {
    Some(fs::read_dir(trace.join(CLAIM)).ok()?.next()?.ok()?.file_name().to_string_lossy().into_owned())
}

/// Then the trace is that of an earlier job with the same key, or of an earlier command in this step.
fn has_had_rank(trace: &Path, step: &Step) -> bool {
    let hosts = match step.is_key_unique {
        true => HostState::read(trace, &this_host()).into_iter().collect(),
        false => HostState::read_all(trace).unwrap_or_default(),
    };
    // A collector that is at work here may not have told the trace yet.
    let here = hosts.iter().find(|host| host.host == this_host());
    let spool = here.and_then(|host| SpoolFolder::open(host.spool.as_ref()?).ok());
    spool.is_some_and(|spool| Seats(&spool).ranks().contains(&step.rank))
        || hosts.iter().any(|host| host.ranks.contains(&step.rank))
}

/// False if another host was quicker.
fn take(
    trace: &Path,
    old_owner: Option<&str>,
    owner: &str,
    manifest: &Manifest,
    force: bool,
) -> Result<bool> {
    let (claim, unready) = (trace.join(CLAIM), format!("{owner}{UNREADY}"));
    let has_won = match old_owner {
        Some(old) => match fs::rename(claim.join(old), claim.join(&unready)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                return Err(unwritable(trace, error));
            }
            renamed => renamed.is_ok(),
        },
        None => {
            let bid = trace.join(format!("{CLAIM}-{}-{}", file_name_of(&this_host()), std::process::id()));
            fs::create_dir_all(bid.join(&unready)).map_err(|error| unwritable(trace, error))?;
            fs::rename(&bid, &claim).inspect_err(|_| _ = fs::remove_dir_all(&bid)).is_ok()
        }
    };
    if !has_won {
        return Ok(false);
    }
    let made = trace_folder::make_tables(trace, force).and_then(|()| Ok(manifest.write(trace)?));
    match (&made, old_owner) {
        (Ok(()), _) => {
            fs::rename(claim.join(unready), claim.join(owner)).map_err(|error| unwritable(trace, error))?
        }
        (Err(_), Some(old)) => _ = fs::rename(claim.join(unready), claim.join(old)),
        (Err(_), None) => _ = fs::remove_dir_all(claim),
    }
    made.map(|()| true)
}

/// Two collectors that have one host's name would write over each other's parts.
fn enter(trace: &Path) -> Result<()> {
    let host = this_host();
    match fs::File::create_new(trace_folder::reserve_path(trace, &host)) {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => bail!(
            "{} is already being recorded on {host}, through a spool that this rank cannot join\n\
             hint: give all ranks of a host one --spool-dir; or if that job is over, run `wakeline collect` there",
            trace.display()
        ),
        Err(error) => Err(unwritable(trace, error)),
    }
}

//! Making the folder of a new trace.

use crate::machine::this_host;
use crate::spool::SpoolFolder;
use crate::step::meeting::Meeting;
use anyhow::{Result, anyhow, bail, ensure};
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use wakeline_trace::Table;
use wakeline_trace::clocks::CLOCKS_FILE;
use wakeline_trace::manifest::{HostState, MANIFEST_FILE, file_name_of};
use wakeline_trace::write::parse_part_name;

/// The folder in a trace that says which step owns it. Bids for it have names that begin so.
pub const CLAIM: &str = ".job";

/// `wakeline-PROGRAM-N` in the current folder, numbered after those that are there.
pub fn create_numbered(program: &str) -> Result<PathBuf> {
    let prefix = format!("wakeline-{}-", file_name_of(program).replace('+', "_"));
    let number_of =
        |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix(&prefix)?.parse::<u32>().ok();
    let last = fs::read_dir(".").into_iter().flatten().flatten().filter_map(number_of).max().unwrap_or(0);
    let mut number = u64::from(last);
    loop {
        number += 1;
        let path = PathBuf::from(format!("{prefix}{number}"));
        match fs::create_dir(&path) {
            Ok(()) => {
                create(&path, false)?;
                hide_from_git(&path);
                return Ok(path);
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(unwritable(&path, error)),
        }
    }
}

/// For a trace that appears unasked in the job's own folder, which is often a checkout.
pub fn hide_from_git(trace: &Path) {
    let _ = fs::File::create_new(trace.join(".gitignore")).and_then(|mut file| file.write_all(b"*\n"));
}

/// Room that a host's collector keeps while it works.
pub fn reserve_path(trace: &Path, host: &str) -> PathBuf {
    trace.join(format!(".reserve-{}", file_name_of(host)))
}

/// Other than a step's claim.
pub fn holds_files(path: &Path) -> Result<bool> {
    let mut entries = fs::read_dir(path).map_err(|error| unwritable(path, error))?.flatten();
    Ok(entries.any(|entry| !entry.file_name().as_encoded_bytes().starts_with(CLAIM.as_bytes())))
}

/// For a job that has one collector.
pub fn create(path: &Path, force: bool) -> Result<()> {
    fs::create_dir_all(path).map_err(|error| unwritable(path, error))?;
    make_tables(path, force)?;
    let _ = fs::remove_dir_all(path.join(CLAIM));
    Ok(())
}

pub fn make_tables(path: &Path, force: bool) -> Result<()> {
    if holds_files(path)? {
        if !force {
            return Err(occupied(path));
        }
        if path.join(MANIFEST_FILE).exists() {
            end_old_recording(path)?;
            clear(path);
        } else if let Some(table) = Table::ALL
            .iter()
            .find(|table| fs::read_dir(path.join(table.name())).is_ok_and(|mut files| files.next().is_some()))
        {
            bail!(
                "{} is needed for the trace, and holds other files\nhint: choose another folder with -o",
                path.join(table.name()).display()
            );
        }
    }
    for table in Table::ALL {
        // Of two jobs that found the folder empty, only one makes this.
        match fs::create_dir(path.join(table.name())) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(unwritable(path, error)),
            Err(_) if !force => return Err(occupied(path)),
            _ => {}
        }
    }
    Ok(())
}

fn end_old_recording(path: &Path) -> Result<()> {
    for HostState { host, spool, .. } in HostState::read_all(path).unwrap_or_default() {
        let Some(spool) = spool else { continue };
        ensure!(
            host == this_host(),
            "{} may still be recorded on {host}\nhint: choose another folder with -o, or delete this one if that job is over",
            path.display()
        );
        let Some(folder) =
            SpoolFolder::open(&spool).ok().filter(|folder| folder.job().is_ok_and(|job| job.writes_to(path)))
        else {
            continue;
        };
        let lock = folder.try_lock();
        ensure!(
            lock.is_some() && !folder.has_processes(),
            "a running job is being recorded in {}\nhint: wait for it to end, or choose another folder with -o",
            path.display()
        );
        let meeting = folder.job().ok().and_then(|job| job.membership).map(|membership| membership.meeting);
        folder.remove();
        meeting.iter().for_each(|meeting| Meeting::tidy_if_free(meeting));
    }
    Ok(())
}

/// Removes what a collector has written, and nothing else that the folder holds.
pub fn clear(path: &Path) {
    for host in HostState::read_all(path)
        .unwrap_or_default()
        .iter()
        .map(|state| file_name_of(&state.host))
        .chain([file_name_of(&this_host())])
    {
        for table in Table::ALL {
            for entry in fs::read_dir(path.join(table.name())).into_iter().flatten().flatten() {
                if entry
                    .file_name()
                    .to_str()
                    .and_then(parse_part_name)
                    .is_some_and(|(writer, _)| writer == host)
                {
                    let _ = fs::remove_file(entry.path());
                }
            }
            let _ = fs::remove_dir(path.join(table.name()));
        }
        let _ = fs::remove_file(HostState::path(path, &host));
        let _ = fs::remove_file(reserve_path(path, &host));
    }
    let _ = fs::remove_file(path.join(CLOCKS_FILE));
    let _ = fs::remove_file(path.join(MANIFEST_FILE));
}

pub fn occupied(path: &Path) -> anyhow::Error {
    let (cause, remedy) = if path.join(MANIFEST_FILE).exists() {
        ("already holds a trace", "replace it")
    } else {
        ("is not empty", "write the trace beside what is there")
    };
    anyhow!("{} {cause}\nhint: choose another folder with -o, or pass --force to {remedy}", path.display())
}

pub fn unwritable(path: &Path, error: io::Error) -> anyhow::Error {
    let cause = if path.is_file() { "it is a file".into() } else { error.to_string() };
    anyhow!(
        "cannot write a trace to {}: {cause}\nhint: choose a folder that you may write to with -o",
        path.display()
    )
}

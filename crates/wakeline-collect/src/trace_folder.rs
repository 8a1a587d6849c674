//! Making the folder of a new trace.

use crate::spool::SpoolFolder;
use anyhow::{Result, anyhow, bail};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use wakeline_trace::Table;
use wakeline_trace::manifest::{HostState, MANIFEST_FILE};

/// `wakeline-PROGRAM-N` in the current folder, numbered after those that are there.
pub fn create_numbered(program: &str) -> Result<PathBuf> {
    let prefix = format!("wakeline-{}-", wakeline_trace::manifest::file_name_of(program).replace('+', "_"));
    let number_of =
        |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix(&prefix)?.parse::<u32>().ok();
    let last = fs::read_dir(".").into_iter().flatten().flatten().filter_map(number_of).max().unwrap_or(0);
    let mut number = u64::from(last);
    loop {
        number += 1;
        let path = PathBuf::from(format!("{prefix}{number}"));
        match fs::create_dir(&path) {
            Ok(()) => return create(&path, false).map(|()| path),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(unwritable(&path, error)),
        }
    }
}

pub fn create(path: &Path, force: bool) -> Result<()> {
    fs::create_dir_all(path).map_err(|error| unwritable(path, error))?;
    let is_empty = fs::read_dir(path).map_err(|error| unwritable(path, error))?.next().is_none();
    if !is_empty {
        if !force {
            return Err(occupied(path));
        }
        for spool in HostState::read_all(path).unwrap_or_default().into_iter().filter_map(|host| host.spool) {
            let Ok(folder) = SpoolFolder::open(&spool) else { continue };
            if folder.job().is_ok_and(|job| job.writes_to(path)) {
                let Some(_lock) = folder.try_lock() else {
                    bail!(
                        "a running job is being recorded in {}\nhint: wait for it to end, or choose another folder with -o",
                        path.display()
                    );
                };
                folder.remove();
            }
        }
        clear(path);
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

/// Removes what a trace consists of, and nothing else that the folder holds.
pub fn clear(path: &Path) {
    let remove_from = |folder: &Path, is_ours: &dyn Fn(&str) -> bool| {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(is_ours) {
                let _ = fs::remove_file(entry.path());
            }
        }
    };
    for table in Table::ALL {
        let folder = path.join(table.name());
        remove_from(&folder, &|name| name.ends_with(".parquet") || name.ends_with(".parquet.tmp"));
        let _ = fs::remove_dir(folder);
    }
    remove_from(path, &|name| {
        name == MANIFEST_FILE
            || name.starts_with(".reserve-")
            || (name.starts_with("host-") && name.ends_with(".json"))
    });
}

fn occupied(path: &Path) -> anyhow::Error {
    let (cause, remedy) = if path.join(MANIFEST_FILE).exists() {
        ("already holds a trace", "replace it")
    } else {
        ("is not empty", "write the trace beside what is there")
    };
    anyhow!("{} {cause}\nhint: choose another folder with -o, or pass --force to {remedy}", path.display())
}

fn unwritable(path: &Path, error: io::Error) -> anyhow::Error {
    let cause = if path.is_file() { "it is a file".into() } else { error.to_string() };
    anyhow!(
        "cannot write a trace to {}: {cause}\nhint: choose a folder that you may write to with -o",
        path.display()
    )
}

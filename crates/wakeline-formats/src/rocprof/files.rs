//! A set of files that stay hidden until all of them are whole.

use crate::output::hidden_file;
use crate::{Error, Result};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use tempfile::TempPath;

#[derive(Default)]
pub struct Files {
    hidden: RefCell<Vec<(TempPath, PathBuf)>>,
    /// The innermost of each new chain comes first.
    new_folders: RefCell<Vec<PathBuf>>,
}

impl Files {
    pub(super) fn make_folder(&self, folder: &Path) -> Result<()> {
        let missing = folder.ancestors().take_while(|folder| !folder.exists());
        self.new_folders.borrow_mut().splice(..0, missing.map(PathBuf::from));
        fs::create_dir_all(folder).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => unwritable(folder, "it is a file, and a folder is needed"),
            _ => unwritable(folder, error),
        })
    }

    /// Gives the file that will become `path`, and its name until then.
    pub(super) fn create(&self, path: &Path) -> Result<(File, PathBuf)> {
        let (file, name) = hidden_file(path, true)?;
        let for_now = name.to_path_buf();
        self.hidden.borrow_mut().push((name, path.into()));
        Ok((file, for_now))
    }

    /// The same for `PREFIX_NAME`, whose folder is made if it is missing.
    pub(super) fn create_named(&self, prefix: &Path, name: &str) -> Result<(File, PathBuf)> {
        let mut path = prefix.as_os_str().to_owned();
        path.push(format!("_{name}"));
        let path = PathBuf::from(path);
        path.parent().map(|folder| self.make_folder(folder)).transpose()?;
        self.create(&path)
    }

    /// Replaces any that exist.
    pub fn publish(&self) -> Result<BTreeSet<PathBuf>> {
        self.new_folders.take();
        let publish = |(hidden, path): (TempPath, PathBuf)| {
            hidden.persist(&path).map_err(|failure| unwritable(&path, failure.error))?;
            Ok(path)
        };
        self.hidden.take().into_iter().map(publish).collect()
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.hidden.take();
        for folder in self.new_folders.take() {
            let _ = fs::remove_dir(folder);
        }
    }
}

pub(super) fn unwritable(path: &Path, cause: impl Display) -> Error {
    failed(format!("{}: {cause}", path.display()))
}

pub(super) fn failed(cause: impl Display) -> Error {
    Error::Unwritable(io::Error::other(cause.to_string()))
}

//! Rows in, Parquet out. A [`Batch`] holds rows as columns and becomes a small Parquet file of one
//! row group; [`write_part`] joins such files into a part without decoding them.

mod batch;
mod dictionary;
mod echoes;
mod encoding;
mod pages;
mod part;

pub use batch::{Batch, Cells};
pub use echoes::{Echo, Model, PathEntry};
pub use part::{parse_part_name, part_path, write_part};

use crate::{Error, Result};
use std::fs::{self, File};
use std::path::Path;

type Cause = Box<dyn std::error::Error>;

/// Readers see the old file or the whole new one. Parquet tools skip the hidden file in between.
pub fn replace_file(
    path: &Path,
    fill: impl FnOnce(&mut File) -> std::result::Result<(), Cause>,
) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let hidden = path.with_file_name(format!(".{name}.tmp"));
    let write = || -> std::result::Result<(), Cause> {
        fill(&mut File::create(&hidden)?)?;
        Ok(fs::rename(&hidden, path)?)
    };
    write().map_err(|cause| {
        let _ = fs::remove_file(&hidden);
        Error::unwritable(path, cause)
    })
}

//! Files and folders that appear whole or not at all.

use crate::{Error, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::{NamedTempFile, TempPath};

const HIDDEN: &str = ".wakeline-export";
const BUFFER_BYTES: usize = 1 << 20;
/// Favours speed, since traces are large.
const GZIP_LEVEL: u32 = 3;

/// Compresses it if its name ends in `.gz`.
pub fn write_file<T>(
    path: &Path,
    replace: bool,
    fill: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let mut output = Output::create(path, replace, is_gzip(path))?;
    let outcome = fill(&mut output.out)?;
    output.finish()?;
    Ok(outcome)
}

pub fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

/// An empty file beside `path`, to be renamed to it.
pub fn hidden_file(path: &Path, replace: bool) -> Result<(File, TempPath)> {
    match fs::symlink_metadata(path) {
        // A rename would replace a device or a link such as /dev/stdout, not write to it.
        Ok(existing) if !existing.is_file() => return Err(Error::NotAFile(path.into())),
        Ok(_) if !replace => return Err(Error::Occupied(path.into())),
        _ => {}
    }
    tempfile::Builder::new()
        .prefix(HIDDEN)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(Path::new(".")))
        .map(NamedTempFile::into_parts)
        .map_err(unwritable(path))
}

/// A file under a hidden name, which is deleted unless it is finished.
pub struct Output {
    out: BufWriter<Sink>,
    hidden: TempPath,
    path: PathBuf,
    replace: bool,
}

enum Sink {
    Plain(File),
    Gzip(Box<GzEncoder<File>>),
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(file) => file.write(bytes),
            Self::Gzip(encoder) => encoder.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(file) => file.flush(),
            Self::Gzip(encoder) => encoder.flush(),
        }
    }
}

impl Output {
    pub fn create(path: &Path, replace: bool, gzip: bool) -> Result<Self> {
        let (file, hidden) = hidden_file(path, replace)?;
        let sink = match gzip {
            true => Sink::Gzip(GzEncoder::new(file, Compression::new(GZIP_LEVEL)).into()),
            false => Sink::Plain(file),
        };
        Ok(Self { out: BufWriter::with_capacity(BUFFER_BYTES, sink), hidden, path: path.into(), replace })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.out.write_all(bytes).map_err(unwritable(&self.path))
    }

    pub fn finish(self) -> Result<()> {
        let Self { out, hidden, path, replace } = self;
        if let Sink::Gzip(encoder) =
            out.into_inner().map_err(|failure| unwritable(&path)(failure.into_error()))?
        {
            encoder.finish().map_err(unwritable(&path))?;
        }
        match if replace { hidden.persist(&path) } else { hidden.persist_noclobber(&path) } {
            Ok(()) => Ok(()),
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Err(Error::Occupied(path)),
            Err(failure) => Err(unwritable(&path)(failure.error)),
        }
    }
}

/// `fill` writes into a hidden folder, which then becomes `path`. If that is a folder already, the
/// files move into it: `replace` then deletes what `is_earlier_export` recognises, and nothing else.
pub fn write_folder<T>(
    path: &Path,
    replace: bool,
    is_earlier_export: impl Fn(&Path) -> bool,
    fill: impl FnOnce(&Path) -> Result<T>,
) -> Result<T> {
    let exists = path.is_dir();
    if !exists && fs::symlink_metadata(path.components().as_path()).is_ok() {
        return Err(Error::NotAFolder(path.into()));
    }
    let mut earlier = if exists { entries(path)? } else { Vec::new() };
    earlier.retain(|entry| is_earlier_export(entry));
    if let Some(first) = earlier.first().filter(|_| !replace) {
        return Err(Error::Occupied(first.clone()));
    }
    let hidden = tempfile::Builder::new()
        .prefix(HIDDEN)
        .permissions(Permissions::from_mode(0o777))
        .tempdir_in(if exists { path } else { path.parent().unwrap_or(Path::new(".")) })
        .map_err(unwritable(path))?;
    let outcome = fill(hidden.path())?;
    if !exists {
        fs::rename(hidden.path(), path).map_err(unwritable(path))?;
        return Ok(outcome);
    }

    let within = |folder: &Path, entry: &Path| folder.join(entry.file_name().unwrap_or_default());
    let written = entries(hidden.path())?;
    let mut targets = written.iter().map(|entry| within(path, entry));
    if let Some(foreign) =
        targets.find(|target| target.symlink_metadata().is_ok() && !earlier.contains(target))
    {
        return Err(Error::InTheWay(foreign));
    }
    let replaced = tempfile::tempdir_in(hidden.path()).map_err(unwritable(path))?;
    for (entries, folder) in [(&earlier, replaced.path()), (&written, path)] {
        for entry in entries {
            fs::rename(entry, within(folder, entry)).map_err(unwritable(entry))?;
        }
    }
    Ok(outcome)
}

pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(folder).and_then(|listing| listing.map(|entry| Ok(entry?.path())).collect());
    listing.map_err(unwritable(folder))
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| {
        // The whole message would name the hidden file.
        let cause = match error.kind() {
            ErrorKind::NotFound => "no such folder".into(),
            kind => kind.to_string(),
        };
        Error::Unwritable(io::Error::other(format!("{}: {cause}", path.display())))
    }
}

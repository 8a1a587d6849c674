//! Programs as files: finding one, and telling why its calls cannot be seen.

use crate::diagnostics::Diagnostic;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{Endianness, FileKind, Object, ReadCache};
use rustix::fs::{Access, access, getxattr};
use rustix::process::{getegid, geteuid};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// The file that `execvp` would run, or failing that one that it would be refused.
pub fn find(name: &OsStr) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(PathBuf::from(name)).filter(|path| path.exists());
    }
    let folders = std::env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    let files =
        || std::env::split_paths(&folders).map(|folder| folder.join(name)).filter(|path| path.is_file());
    files().find(|path| is_executable(path)).or_else(|| files().next())
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Static,
    Privileged,
    Foreign,
    Go,
    Uring,
}

impl Obstacle {
    /// The others load our library, but make some system calls past it.
    pub fn keeps_us_out(self) -> bool {
        !matches!(self, Self::Go | Self::Uring)
    }

    pub fn explain(self) -> (Diagnostic, &'static str) {
        match self {
            Self::Static => {
                (Diagnostic::StaticProgram, "is statically linked, so its calls are not recorded")
            }
            Self::Privileged => (
                Diagnostic::PrivilegedProgram,
                "is setuid or setgid or has file capabilities, so its calls are not recorded",
            ),
            Self::Foreign => (
                Diagnostic::ForeignProgram,
                "is built for another processor or C library, so its calls are not recorded",
            ),
            Self::Uring => (Diagnostic::AsyncIo, "is linked with liburing, which does asynchronous I/O"),
            Self::Go => (Diagnostic::GoProgram, "is written in Go, which makes its system calls itself"),
        }
    }
}

pub fn obstacle_in(name: &OsStr) -> Option<Obstacle> {
    let program = find(name)?;
    obstacle_in_file(&interpreter_of(&program).unwrap_or(program))
}

pub fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = [0; 256];
    let length = File::open(script.is_file().then_some(script)?).ok()?.read_at(&mut start, 0).ok()?;
    let name = start[..length]
        .strip_prefix(b"#!")?
        .split(|byte| b" \t\n".contains(byte))
        .find(|word| !word.is_empty())?;
    Some(OsStr::from_bytes(name).into())
}

fn obstacle_in_file(path: &Path) -> Option<Obstacle> {
    let status = path.metadata().ok().filter(|status| status.is_file())?;
    let changes_user = status.mode() & libc::S_ISUID != 0 && status.uid() != geteuid().as_raw();
    let changes_group = status.mode() & libc::S_ISGID != 0 && status.gid() != getegid().as_raw();
    let gains_capabilities =
        !geteuid().is_root() && getxattr(path, "security.capability", &mut [0; 64][..]).is_ok();
    if changes_user || changes_group || gains_capabilities {
        return Some(Obstacle::Privileged);
    }
    let data = ReadCache::new(File::open(path).ok()?);
    if FileKind::parse(&data).ok()? == FileKind::Elf32 {
        return Some(Obstacle::Foreign);
    }
    let elf = ElfFile64::<Endianness, _>::parse(&data).ok()?;
    let loader =
        elf.elf_program_headers().iter().find_map(|header| header.interpreter(elf.endian(), &data).ok()?);
    let is_loader = path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"ld-"));
    match loader {
        _ if elf.elf_header().e_machine(elf.endian()).0 != wakeline_arch::ELF_MACHINE => {
            Some(Obstacle::Foreign)
        }
        None if !is_loader => Some(Obstacle::Static),
        Some(loader) if loader.windows(7).any(|part| part == b"ld-musl") => Some(Obstacle::Foreign),
        _ if elf.section_by_name(".go.buildinfo").is_some() => Some(Obstacle::Go),
        _ => {
            let needs_uring = |library: &[u8]| library.starts_with(b"liburing");
            elf.import_libraries()
                .ok()?
                .flatten()
                .any(|library| needs_uring(library.name()))
                .then_some(Obstacle::Uring)
        }
    }
}

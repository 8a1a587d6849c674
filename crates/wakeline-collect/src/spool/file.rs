//! Reading and writing the spool's file. Whatever cannot be read counts as zeros.

use anyhow::{Result, anyhow, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use wakeline_spool::{
    CHUNK_BYTES, CONTROL_BYTES, FREE, HEAD_WORDS, HEADER_BYTES, Header, MAGIC, MAX_CHUNKS, Owner, Progress,
    VARIABLES_BYTES, chunk_offset, read_head,
};

const MIN_CHUNKS: usize = 4;

pub struct SpoolFile {
    file: File,
    chunks: usize,
    frees: u32,
}

/// A copy of the header and the chunks' states.
pub struct Control(Vec<u8>);

impl Control {
    fn field<const BYTES: usize>(&self, offset: usize) -> [u8; BYTES] {
        std::array::from_fn(|index| self.0[offset + index])
    }

    pub fn is_sound(&self) -> bool {
        u64::from_le_bytes(self.field(offset_of!(Header, magic))) == MAGIC
    }

    pub fn lost_events(&self) -> u64 {
        u64::from_le_bytes(self.field(offset_of!(Header, lost_events)))
    }

    pub fn lost_details(&self) -> u64 {
        u64::from_le_bytes(self.field(offset_of!(Header, lost_details)))
    }

    pub fn seal_wanted(&self) -> u32 {
        u32::from_le_bytes(self.field(offset_of!(Header, seal_wanted)))
    }

    /// The index and state of each chunk that is not free.
    pub fn used_chunks(&self) -> impl Iterator<Item = (usize, u8)> {
        let groups = self.0[HEADER_BYTES..].chunks(64).enumerate().filter(|(_, group)| **group != [FREE; 64]);
        groups
            .flat_map(|(number, group)| (number * 64..).zip(group.iter().copied()))
            .filter(|(_, state)| *state != FREE)
    }
}

impl SpoolFile {
    pub fn create(
        path: &Path,
        bytes: u64,
        counts_cycles: bool,
        follows_children: bool,
        variables: &[(OsString, OsString)],
    ) -> Result<Self> {
        let limit = getrlimit(Resource::Fsize);
        let bytes = bytes.min(limit.maximum.unwrap_or(u64::MAX).saturating_sub(CONTROL_BYTES as u64));
        let chunks = ((bytes / CHUNK_BYTES as u64) as usize).min(MAX_CHUNKS);
        ensure!(
            chunks >= MIN_CHUNKS,
            "a spool needs at least {} KiB\nhint: raise --spool-size, or the limit that `ulimit -H -f` shows",
            chunk_offset(MIN_CHUNKS) >> 10
        );
        let variables: Vec<u8> = variables
            .iter()
            .flat_map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat())
            .collect();
        ensure!(
            variables.len() < VARIABLES_BYTES - 1,
            "the path of the spool is too long\nhint: choose a shorter --spool-dir and TMPDIR"
        );

        let mut control = vec![0; HEADER_BYTES + chunks];
        let mut put = |offset: usize, bytes: &[u8]| control[offset..][..bytes.len()].copy_from_slice(bytes);
        put(offset_of!(Header, magic), &MAGIC.to_le_bytes());
        put(offset_of!(Header, chunks), &(chunks as u32).to_le_bytes());
        put(offset_of!(Header, counts_cycles), &[counts_cycles.into()]);
        put(offset_of!(Header, follows_children), &[follows_children.into()]);
        put(offset_of!(Header, gate), &[1]);
        put(offset_of!(Header, variables), &variables);

        let create = || -> io::Result<File> {
            let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(path)?;
            file.write_all_at(&control, 0)?;
            file.set_len(chunk_offset(chunks))?;
            Ok(file)
        };
        let _ = setrlimit(Resource::Fsize, Rlimit { current: limit.maximum, ..limit });
        let file = create();
        let _ = setrlimit(Resource::Fsize, limit);
        let file = file.map_err(|error| {
            anyhow!(
                "cannot make the spool {}: {error}\nhint: name a local folder that has room with --spool-dir",
                path.display()
            )
        })?;
        Ok(Self { file, chunks, frees: 0 })
    }

    pub fn open(path: &Path, chunks: usize) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        Ok(Self { file, chunks: chunks.min(MAX_CHUNKS), frees: std::process::id() })
    }

    pub fn chunks(&self) -> usize {
        self.chunks
    }

    pub fn control(&self) -> Control {
        let mut bytes = vec![0; HEADER_BYTES + self.chunks];
        let _ = self.file.read_exact_at(&mut bytes, 0);
        Control(bytes)
    }

    pub fn head(&self, chunk: usize) -> Option<(Owner, Progress)> {
        // A read that meets the writer's store is torn, and the next will not be.
        (0..4).find_map(|_| {
            let mut words = [[0; 8]; HEAD_WORDS];
            self.file.read_exact_at(words.as_flattened_mut(), chunk_offset(chunk)).ok()?;
            read_head(words.map(u64::from_le_bytes))
        })
    }

    /// Fills `bytes` from `first_word` of a chunk.
    pub fn read(&self, chunk: usize, first_word: usize, bytes: &mut [u8]) {
        if self.file.read_exact_at(bytes, chunk_offset(chunk) + 8 * first_word as u64).is_err() {
            bytes.fill(0);
        }
    }

    /// `chunks` is sorted.
    pub fn free(&mut self, chunks: &[usize]) {
        for run in chunks.chunk_by(|a, b| a + 1 == *b) {
            let _ = self.file.write_all_at(&vec![FREE; run.len()], (HEADER_BYTES + run[0]) as u64);
        }
        self.frees = self.frees.wrapping_add(1);
        self.set(offset_of!(Header, frees), self.frees);
    }

    pub fn set_seal_wanted(&self, value: u32) {
        self.set(offset_of!(Header, seal_wanted), value);
    }

    fn set(&self, offset: usize, value: u32) {
        let _ = self.file.write_all_at(&value.to_le_bytes(), offset as u64);
    }

    /// Whether any process still has the spool mapped: one that `opener` stands for, or any at all.
    pub fn is_held(&self, opener: Option<u32>) -> bool {
        let (l_start, l_len) = opener.map_or((0, 0), |image| (image.into(), 1));
        let mut lock = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start, l_len, l_pid: 0 };
        // SAFETY: `lock` is what this command reads and writes.
        let result = unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_OFD_GETLK, &mut lock) };
        result == 0 && lock.l_type != libc::F_UNLCK as libc::c_short
    }
}

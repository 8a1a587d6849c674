//! Reading and writing the spool's file. Whatever cannot be read counts as zeros.

use anyhow::{Result, anyhow, ensure};
use rustix::fs::statfs;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::fence;
use wakeline_spool::counters::Event;
use wakeline_spool::{
    CHUNK_BYTES, CONTROL_BYTES, Condition, FREE, GPU_REQUEST_BYTES, Gate, HEAD_WORDS, HEADER_BYTES, Header,
    Holders, MAGIC, MAX_CHUNKS, Owner, Plan, Progress, VARIABLES_BYTES, chunk_offset, read_head,
};

const MIN_CHUNKS: usize = 4;

pub struct SpoolFile {
    file: File,
    chunks: usize,
    frees: u32,
}

/// A copy of the header and the chunks' states.
pub struct Control(Vec<u8>);

fn header_in(bytes: &[u8; size_of::<Header>()]) -> Option<Header> {
    // SAFETY: any bytes are a header.
    Some(unsafe { bytes.as_ptr().cast::<Header>().read_unaligned() }).filter(|header| header.magic == MAGIC)
}

impl Control {
    /// `None` if it has been overwritten.
    pub fn header(&self) -> Option<Header> {
        header_in(self.0.first_chunk()?)
    }

    pub fn seal_wanted(&self) -> Option<u32> {
        self.header().map(|header| header.seal_wanted.into_inner())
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
        gate: Gate,
        plan: Plan,
        events: &[Event],
        variables: &[(OsString, OsString)],
        gpu_request: &wakeline_gpu::Request,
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

        let gpu_request = serde_json::to_vec(gpu_request)?;
        ensure!(
            gpu_request.len() < GPU_REQUEST_BYTES,
            "--gpu-counters and --kernels take more than {GPU_REQUEST_BYTES} bytes\nhint: ask for fewer counters"
        );

        let is_in_memory = path
            .parent()
            .is_some_and(|folder| statfs(folder).is_ok_and(|system| system.f_type == libc::TMPFS_MAGIC));
        let header = Header {
            magic: MAGIC,
            gate,
            plan: Plan {
                chunks: chunks as u32,
                event_count: events.len() as u32,
                is_in_memory: is_in_memory.into(),
                ..plan
            },
            images: 0.into(),
            frees: 0.into(),
            seal_wanted: 0.into(),
            conditions_met: 0.into(),
            lost_events: 0.into(),
            lost_details: 0.into(),
            journal: Default::default(),
            events: std::array::from_fn(|index| events.get(index).copied().unwrap_or_default()),
            variables: std::array::from_fn(|index| variables.get(index).copied().unwrap_or(0)),
            gpu_request: std::array::from_fn(|index| gpu_request.get(index).copied().unwrap_or(0)),
        };
        // SAFETY: a header has no padding.
        let mut control =
            unsafe { std::slice::from_raw_parts((&raw const header).cast::<u8>(), size_of::<Header>()) }
                .to_vec();
        control.resize(HEADER_BYTES + chunks, FREE);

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

    /// Another handle, whose [`Self::control`] gives only the header.
    pub fn for_header(&self) -> io::Result<Self> {
        Ok(Self { file: self.file.try_clone()?, chunks: 0, frees: 0 })
    }

    pub fn chunks(&self) -> usize {
        self.chunks
    }

    pub fn control(&self) -> Control {
        let mut bytes = vec![0; HEADER_BYTES + self.chunks];
        let _ = self.file.read_exact_at(&mut bytes, 0);
        fence(Acquire);
        Control(bytes)
    }

    /// A copy without the texts at its end, which are most of it. `None` if it has been overwritten.
    pub fn header(&self) -> Option<Header> {
        let mut bytes = [0; size_of::<Header>()];
        self.file.read_exact_at(&mut bytes[..offset_of!(Header, variables)], 0).ok()?;
        fence(Acquire);
        header_in(&bytes)
    }

    pub fn head(&self, chunk: usize) -> Option<(Owner, Progress)> {
        // A read that meets the writer's store is torn, and the next will not be.
        (0..4).find_map(|_| {
            let mut words = [[0; 8]; HEAD_WORDS];
            self.file.read_exact_at(words.as_flattened_mut(), chunk_offset(chunk)).ok()?;
            // The kernel copies with plain loads, which those of the next read could overtake.
            fence(Acquire);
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
        fence(Release);
        for run in chunks.chunk_by(|a, b| a + 1 == *b) {
            let _ = self.file.write_all_at(&vec![FREE; run.len()], (HEADER_BYTES + run[0]) as u64);
        }
        self.frees = self.frees.wrapping_add(1);
        self.set(offset_of!(Header, frees), self.frees);
    }

    pub fn set_seal_wanted(&self, value: u32) {
        self.set(offset_of!(Header, seal_wanted), value);
    }

    pub fn set_dead_holders(&self, condition: Condition, count: i32) {
        let holders = offset_of!(Header, gate.holders) + condition as usize * size_of::<Holders>();
        self.set(holders + offset_of!(Holders, dead), count as u32);
    }

    /// The header itself, for atomic changes. It is mapped only for the moment, since a shortened file raises SIGBUS.
    pub fn with_header<T>(&self, work: impl FnOnce(&Header) -> T) -> Option<T> {
        self.header()?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the mapping is ours until it is unmapped, and any bytes are a header.
        unsafe {
            let address = libc::mmap(
                std::ptr::null_mut(),
                HEADER_BYTES,
                access,
                libc::MAP_SHARED,
                self.file.as_raw_fd(),
                0,
            );
            let result = (address != libc::MAP_FAILED).then(|| work(&*address.cast()))?;
            libc::munmap(address, HEADER_BYTES);
            Some(result)
        }
    }

    fn set(&self, offset: usize, value: u32) {
        let _ = self.file.write_all_at(&value.to_le_bytes(), offset as u64);
    }

    /// Whether any process still has the spool mapped: one that `opener` stands for, or any at all.
    pub fn is_held(&self, opener: Option<u32>) -> bool {
        is_locked(&self.file, opener)
    }
}

/// Whether another has a lock on that byte of the file, or on any. Asking disturbs nobody.
pub fn is_locked(file: &File, byte: Option<u32>) -> bool {
    let (l_start, l_len) = byte.map_or((0, 0), |byte| (byte.into(), 1));
    let mut lock = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start, l_len, l_pid: 0 };
    // SAFETY: `lock` is what this command reads and writes.
    let result = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &mut lock) };
    result == 0 && lock.l_type != libc::F_UNLCK as libc::c_short
}

/// Until this process and its forks have closed the file.
pub fn lock_shared(file: &File) -> io::Result<()> {
    let lock = libc::flock { l_type: libc::F_RDLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    // SAFETY: `lock` is what this command reads.
    let result = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &lock) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

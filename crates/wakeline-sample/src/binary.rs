//! The executables and libraries that a job has mapped.

use crate::unwind::CallFrames;
use foldhash::HashMap;
use object::{Object, ObjectSegment, ObjectSymbol, ReadCache};
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use wakeline_cpython::{Runtime, Unsupported};

const VDSO: &[u8] = b"[vdso]";

/// Tells one content of a file from another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp([i64; 4]);

impl Stamp {
    pub fn of(status: &Metadata) -> Self {
        Self([status.ino() as i64, status.len() as i64, status.mtime(), status.mtime_nsec()])
    }
}

pub struct Binary {
    pub path: PathBuf,
    /// Kept open, so that the job may delete it.
    held: Option<File>,
    /// `None` if it was gone before it could be opened.
    stamp: Option<Stamp>,
    headers: OnceLock<Headers>,
    transfer_finisher: OnceLock<Option<Range<u64>>>,
    call_frames: OnceLock<Mutex<CallFrames>>,
}

#[derive(Default)]
struct Headers {
    build_id: Vec<u8>,
    /// Offsets in the file, and the address of the first.
    segments: Vec<(Range<u64>, u64)>,
    python: Option<Result<Runtime, Unsupported>>,
}

impl Binary {
    /// The file as it was mapped.
    pub fn open(&self) -> io::Result<File> {
        let file = self.held.as_ref().map_or_else(|| File::open(&self.path), File::try_clone)?;
        match Some(Stamp::of(&file.metadata()?)) == self.stamp {
            true => Ok(file),
            false => Err(io::Error::other("it has been replaced since it was loaded")),
        }
    }

    fn headers(&self) -> &Headers {
        let read = || {
            let data = ReadCache::new(self.open().ok()?);
            let elf = object::File::parse(&data).ok()?;
            let segments = elf.segments().map(|segment| {
                let (offset, bytes) = segment.file_range();
                (offset..offset.saturating_add(bytes), segment.address())
            });
            Some(Headers {
                build_id: elf.build_id().ok().flatten().unwrap_or_default().into(),
                segments: segments.collect(),
                python: Runtime::in_file(&self.open().ok()?),
            })
        };
        self.headers.get_or_init(|| read().unwrap_or_default())
    }

    pub fn build_id(&self) -> &[u8] {
        &self.headers().build_id
    }

    pub fn file_name(&self) -> &[u8] {
        self.path.file_name().unwrap_or_default().as_bytes()
    }

    pub(crate) fn python(&self) -> Option<&Result<Runtime, Unsupported>> {
        self.headers().python.as_ref()
    }

    pub fn is_wakeline(&self) -> bool {
        self.file_name().starts_with(b"libwakeline-")
    }

    /// Where the preloaded library has its code that finishes a transfer.
    pub(crate) fn transfer_finisher(&self) -> Option<Range<u64>> {
        let find = || {
            let data = ReadCache::new(self.open().ok().filter(|_| self.is_wakeline())?);
            let elf = object::File::parse(&data).ok()?;
            let symbol = elf
                .dynamic_symbols()
                .find(|symbol| symbol.name() == Ok("wakeline_internal_finish_transfer"))?;
            Some(symbol.address()..symbol.address() + symbol.size())
        };
        self.transfer_finisher.get_or_init(find).clone()
    }

    pub fn is_interpreter(&self) -> bool {
        self.python().is_some()
    }

    /// The address that the file's symbols give to the byte at `offset`.
    pub(crate) fn address_of(&self, offset: u64) -> u64 {
        let segment = self.headers().segments.iter().find(|(offsets, _)| offsets.contains(&offset));
        segment.map_or(offset, |(offsets, address)| address.wrapping_add(offset - offsets.start))
    }

    pub(crate) fn call_frames(&self) -> MutexGuard<'_, CallFrames> {
        let read = || Mutex::new(self.open().ok().and_then(CallFrames::read).unwrap_or_default());
        self.call_frames.get_or_init(read).lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An executable mapping, as the kernel describes it.
pub struct Mapped<'a> {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub inode: u64,
    pub path: &'a [u8],
}

pub struct Binaries {
    /// By inode and path, each with whether it was in use at the last sweep.
    known: HashMap<(u64, PathBuf), (Arc<Binary>, bool)>,
    most_held: usize,
}

impl Binaries {
    pub fn new(most_held: usize) -> Self {
        Self { known: HashMap::default(), most_held }
    }

    /// `None` for generated code.
    pub fn get(&mut self, pid: u32, mapped: &Mapped) -> Option<Arc<Binary>> {
        if mapped.inode == 0 && mapped.path != VDSO {
            return None;
        }
        let path = mapped.path.strip_suffix(b" (deleted)").unwrap_or(mapped.path);
        let key = (mapped.inode, PathBuf::from(OsStr::from_bytes(path)));
        if let Some((binary, was_used)) = self.known.get_mut(&key)
            && binary.open().is_ok()
        {
            *was_used = true;
            return Some(binary.clone());
        }
        let file = if path == VDSO { own_vdso() } else { open_mapped(pid, &key.1, mapped.inode) };
        if file.is_none()
            && ["/memfd:", "/dev/", "/SYSV"].iter().any(|memory| path.starts_with(memory.as_bytes()))
        {
            return None;
        }
        let binary = Arc::new(Binary {
            path: key.1.clone(),
            stamp: file.as_ref().and_then(|file| file.metadata().ok()).as_ref().map(Stamp::of),
            held: file.filter(|file| self.known.len() < self.most_held && !is_on_nfs(file)),
            headers: OnceLock::new(),
            transfer_finisher: OnceLock::new(),
            call_frames: OnceLock::new(),
        });
        self.known.insert(key, (binary.clone(), true));
        Some(binary)
    }

    /// Closes those that nothing has used since the sweep before.
    pub fn sweep(&mut self) {
        self.known.retain(|_, (binary, was_used)| {
            std::mem::replace(was_used, Arc::strong_count(binary) > 1) || *was_used
        });
    }
}

/// There, an open file that is deleted leaves a stand-in which keeps its folder from being removed.
fn is_on_nfs(file: &File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|disk| disk.f_type == rustix::fs::NFS_SUPER_MAGIC)
}

/// The process may have another root, and its executable stays reachable after it is deleted.
fn open_mapped(pid: u32, path: &Path, inode: u64) -> Option<File> {
    let process = wakeline_proc::Task::process(pid);
    let in_its_root = process.path("root").join(path.strip_prefix("/").unwrap_or(path));
    // An overlay file system may put the layer's number in the high bits.
    let is_it = |status: Metadata| status.is_file() && status.ino() as u32 == inode as u32;
    let found = [path.into(), in_its_root, process.path("exe")];
    File::open(found.into_iter().find(|path| path.metadata().is_ok_and(is_it))?).ok()
}

/// Every process under one kernel has the same.
fn own_vdso() -> Option<File> {
    let maps = wakeline_proc::Task::process(std::process::id()).read("maps").ok()?;
    let addresses = crate::address_space::parse_maps(&maps).find(|mapped| mapped.path == VDSO)?.addresses;
    // SAFETY: it is readable, and stays mapped for the life of the process.
    let bytes = unsafe { std::slice::from_raw_parts(addresses.start as *const u8, addresses.count()) };
    let mut file = File::from(rustix::fs::memfd_create("vdso", rustix::fs::MemfdFlags::CLOEXEC).ok()?);
    file.write_all(bytes).ok()?;
    Some(file)
}

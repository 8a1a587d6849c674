//! What each descriptor refers to and where it stands.
//!
//! An entry is filled when we see the file opened, or else from `/proc` at its first use. It is
//! emptied both when the number is closed and when it is handed out again, so that missing one of
//! the two does no harm.

use crate::memory::TextBuffer;
use crate::sys;
use crate::thread::Thread;
use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, AtomicUsize, fence};
use wakeline_spool::record::UNKNOWN;

const BLOCK: usize = 256;
/// Higher numbers than these blocks cover are looked up in `/proc` each time.
static BLOCKS: [AtomicUsize; 4096] = [const { AtomicUsize::new(0) }; 4096];
static BLOCKS_IN_USE: AtomicUsize = AtomicUsize::new(0);

static SERIALS: AtomicU64 = AtomicU64::new(0);
/// Files with a serial up to this were open when a child was made, which may move their offsets.
static SHARED_UP_TO: AtomicU64 = AtomicU64::new(0);
static TABLE_IS_SHARED: AtomicBool = AtomicBool::new(false);

const BEING_FILLED: u64 = u64::MAX;
const SHORT_PATH_BYTES: usize = 192;
const LONG_PATH_BYTES: usize = libc::PATH_MAX as usize;

/// A position that the kernel or the C library must be asked for.
pub const ASK: i64 = -2;

#[repr(C, align(256))]
pub struct Descriptor {
    /// Zero while the file is not known.
    serial: AtomicU64,
    /// The offset while we alone move it; else `ASK`, or `UNKNOWN` if the file has none.
    offset: AtomicI64,
    pub stream: StreamState,
    path_bytes: AtomicU32,
    long_path: AtomicUsize,
    short_path: UnsafeCell<[u8; SHORT_PATH_BYTES]>,
}

const _: () = assert!(size_of::<Descriptor>() == 256);

/// What we know of the stdio stream on a descriptor.
pub struct StreamState {
    /// As `ftell` would give it, or `ASK`, or `UNKNOWN`.
    pub position: AtomicI64,
    /// Where in its buffer the last hooked call left it.
    pub mark: AtomicUsize,
    /// The one thread that has used it; zero for none, and the maximum for several.
    pub user: AtomicUsize,
    /// The image that set the mark.
    pub marked_in: AtomicU32,
}

impl StreamState {
    pub fn lose_position(&self) {
        if self.position.load(Relaxed) >= 0 {
            self.position.store(ASK, Relaxed);
        }
    }

    pub fn reset(&self) {
        self.position.store(ASK, Relaxed);
        self.mark.store(0, Relaxed);
    }
}

pub fn next_serial() -> u64 {
    SERIALS.fetch_add(1, Relaxed) + 1
}

pub fn share_all() {
    SHARED_UP_TO.store(SERIALS.load(Relaxed), Relaxed);
}

/// For when a number may mean different files to different threads, or another process can change it.
pub fn stop_remembering() {
    TABLE_IS_SHARED.store(true, Relaxed);
    forget_all();
}

/// The entry of `fd`, if it has one already.
#[inline(always)]
pub fn find(thread: &Thread, fd: i32) -> Option<&'static Descriptor> {
    let is_first = (fd as usize) < BLOCK;
    let mut block = thread.first_descriptors.get();
    if block == 0 || !is_first || thread.is_guest() {
        block = BLOCKS.get(fd as usize / BLOCK).filter(|_| !thread.is_guest())?.load(Acquire);
        if is_first {
            thread.first_descriptors.set(block);
        }
    }
    // SAFETY: blocks are never freed, and zeros are a valid entry.
    unsafe { (block as *const [Descriptor; BLOCK]).as_ref() }.map(|block| &block[fd as usize % BLOCK])
}

fn find_or_make(thread: &Thread, fd: i32) -> Option<&'static Descriptor> {
    let number = fd as usize / BLOCK;
    let block = BLOCKS.get(number).filter(|_| !thread.is_guest() && !TABLE_IS_SHARED.load(Relaxed))?;
    if block.load(Relaxed) == 0 {
        let fresh = sys::allocate(size_of::<[Descriptor; BLOCK]>())?;
        BLOCKS_IN_USE.fetch_max(number + 1, Relaxed);
        if block.compare_exchange(0, fresh, Release, Relaxed).is_err() {
            // SAFETY: nobody has seen it.
            unsafe { sys::release(fresh, size_of::<[Descriptor; BLOCK]>()) };
        }
    }
    find(thread, fd)
}

pub fn forget(thread: &Thread, fd: i32) {
    if let Some(descriptor) = find(thread, fd) {
        descriptor.forget();
    }
}

pub fn forget_range(first: usize, last: usize) {
    for (number, block) in BLOCKS.iter().enumerate().take(BLOCKS_IN_USE.load(Relaxed)) {
        // SAFETY: as in `find`.
        let Some(block) = (unsafe { (block.load(Acquire) as *const [Descriptor; BLOCK]).as_ref() }) else {
            continue;
        };
        for (fd, descriptor) in (number * BLOCK..).zip(block) {
            if (first..=last).contains(&fd) {
                descriptor.forget();
            }
        }
    }
}

pub fn forget_all() {
    forget_range(0, usize::MAX);
}

/// Notes a file that has just been opened. Appending leaves the offset to the kernel.
pub fn opened(thread: &Thread, fd: i32, serial: u64, path: &[u8], appends: bool) {
    let Some(descriptor) = find_or_make(thread, fd) else { return };
    descriptor.serial.store(BEING_FILLED, Relaxed);
    let is_device = path.starts_with(b"/dev/") && !path.starts_with(b"/dev/shm/");
    descriptor.fill(serial, path, if appends || is_device { ASK } else { 0 });
}

/// Gives `copy` the path that `original` was opened by.
pub fn duplicated(thread: &Thread, original: i32, copy: i32) {
    if original == copy {
        return;
    }
    forget(thread, copy);
    let Some((known, serial)) =
        find(thread, original).map(|known| (known, known.serial())).filter(|(_, serial)| *serial != 0)
    else {
        return;
    };
    opened(thread, copy, next_serial(), known.path(), true);
    if known.serial() != serial {
        forget(thread, copy);
    }
}

/// Writes the path of `fd`, and gives its serial, or zero if it cannot have one.
pub fn write_path(thread: &Thread, fd: i32, text: &mut TextBuffer) -> Option<u64> {
    let start = text.length();
    let descriptor = find_or_make(thread, fd);
    if let Some(serial) = descriptor.and_then(|known| known.copy_path(text)) {
        return Some(serial);
    }
    text.truncate(start);
    let claimed =
        descriptor.filter(|known| known.serial.compare_exchange(0, BEING_FILLED, Acquire, Relaxed).is_ok());
    let found = write_path_from_proc(fd, text);
    let Some(descriptor) = claimed else { return found.map(|()| 0) };
    descriptor.fill(next_serial(), &text.bytes()[start..], ASK);
    found.map(|()| descriptor.serial())
}

fn write_path_from_proc(fd: i32, text: &mut TextBuffer) -> Option<()> {
    let mut storage = [0; 32];
    // SAFETY: `storage` outlives it, and keeps a zero after the longest number.
    let mut link = unsafe { TextBuffer::new(storage.as_mut_ptr(), storage.len() - 1) };
    link.push(b"/proc/thread-self/fd/");
    link.push_number(usize::try_from(fd).ok()?);
    text.push_link_target(&storage)
}

impl Descriptor {
    /// Zero if the file is not known.
    #[inline(always)]
    pub fn serial(&self) -> u64 {
        let serial = self.serial.load(Acquire);
        if serial == BEING_FILLED { 0 } else { serial }
    }

    /// The offset, `ASK` or `UNKNOWN`.
    #[inline(always)]
    pub fn offset(&self) -> i64 {
        match self.offset.load(Relaxed) {
            UNKNOWN if self.serial() != 0 => UNKNOWN,
            offset if offset >= 0 && self.serial() > SHARED_UP_TO.load(Relaxed) => offset,
            _ => ASK,
        }
    }

    /// Gives the offset before the move.
    #[inline(always)]
    pub fn advance(&self, bytes: i64) -> Option<i64> {
        self.offset
            .fetch_update(Relaxed, Relaxed, |offset| (offset >= 0).then(|| offset.wrapping_add(bytes)))
            .ok()
    }

    /// Takes `offset` only while we alone move it.
    pub fn move_to(&self, offset: i64) {
        let _ = self.offset.fetch_update(Relaxed, Relaxed, |old| (old >= 0).then_some(offset));
    }

    /// For when the offset may move where we do not see it.
    #[inline(always)]
    pub fn lose_offset(&self) {
        if self.offset.load(Relaxed) >= 0 {
            self.offset.store(ASK, Relaxed);
        }
    }

    pub fn has_no_offset(&self) {
        self.offset.store(UNKNOWN, Relaxed);
    }

    fn forget(&self) {
        // Looking first keeps the pages of unused entries untouched.
        if self.serial.load(Relaxed) != 0 {
            self.serial.store(0, Relaxed);
        }
    }

    fn path_storage(&self, bytes: usize) -> *mut u8 {
        if bytes <= SHORT_PATH_BYTES {
            self.short_path.get().cast()
        } else {
            self.long_path.load(Relaxed) as _
        }
    }

    /// The serial is `BEING_FILLED`. It ends as zero if the path cannot be kept.
    fn fill(&self, serial: u64, path: &[u8], offset: i64) {
        fence(Release);
        if path.len() > SHORT_PATH_BYTES && self.long_path.load(Relaxed) == 0 {
            self.long_path.store(sys::allocate(LONG_PATH_BYTES).unwrap_or(0), Relaxed);
        }
        let storage = self.path_storage(path.len());
        let fits = (1..=LONG_PATH_BYTES).contains(&path.len()) && !storage.is_null();
        if fits {
            // SAFETY: the storage suits the length.
            unsafe { storage.copy_from_nonoverlapping(path.as_ptr(), path.len()) };
            self.path_bytes.store(path.len() as u32, Release);
        }
        self.offset.store(offset, Relaxed);
        self.stream.reset();
        self.stream.user.store(0, Relaxed);
        self.serial.store(if fits { serial } else { 0 }, Release);
    }

    /// If it changes while it is read, so does the serial.
    fn path(&self) -> &[u8] {
        let bytes = self.path_bytes.load(Acquire) as usize;
        // SAFETY: storage for that length exists for good.
        unsafe { core::slice::from_raw_parts(self.path_storage(bytes), bytes) }
    }

    fn copy_path(&self, text: &mut TextBuffer) -> Option<u64> {
        let serial = Some(self.serial()).filter(|serial| *serial != 0)?;
        text.push(self.path());
        fence(Acquire);
        (self.serial() == serial).then_some(serial)
    }
}

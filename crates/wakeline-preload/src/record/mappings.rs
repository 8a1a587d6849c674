//! Which file lies behind shared memory. Even anonymous shared memory has one, with an inode.

use super::ranges::RangeCache;
use crate::arch::PAGE;
use crate::sys::{self, syscall};
use core::ops::Range;

const BUFFER_BYTES: usize = 4 * PAGE;
/// Entries are forgotten one by one, so there is no other.
const GENERATION: usize = 1;
/// No device has this number.
const PRIVATE: usize = usize::MAX;

/// A mapping's device or `PRIVATE`, its inode, and what turns an address into an offset.
static CACHE: RangeCache<3> = RangeCache::new();

/// A place in shared memory, which is the same for every process that maps it.
#[derive(Clone, Copy)]
pub struct Place {
    pub device: u64,
    pub inode: u64,
    pub offset: u64,
}

/// For when something new has been mapped there.
pub fn forget_mappings(address: usize, bytes: usize) {
    CACHE.forget(address..address.saturating_add(bytes));
}

/// `None` if the memory is private, or `/proc` cannot be read.
pub fn shared_place(address: usize) -> Option<Place> {
    let [device, inode, shift] = CACHE.find(address, GENERATION).unwrap_or_else(|| {
        let page = address & !(PAGE - 1);
        let (range, words) = sys::without_signals(|| look_up(address))
            .map_or((page..page.saturating_add(PAGE), [PRIVATE; 3]), |line| (line.range(), line.words()));
        CACHE.insert(range, GENERATION, words);
        words
    });
    let offset = address.wrapping_add(shift) as u64;
    (device != PRIVATE).then_some(Place { device: device as u64, inode: inode as u64, offset })
}

#[cold]
fn look_up(address: usize) -> Option<Line> {
    let buffer = sys::allocate(BUFFER_BYTES)?;
    let (path, flags) = (c"/proc/thread-self/maps", libc::O_RDONLY | libc::O_CLOEXEC);
    // SAFETY: the descriptor and the buffer are ours throughout, and the kernel fills what it counts.
    unsafe {
        let found = syscall!(SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags).ok().and_then(|fd| {
            let read = || syscall!(SYS_read, fd, buffer, BUFFER_BYTES).ok().filter(|bytes| *bytes > 0);
            let mut line = Line::default();
            let found = core::iter::from_fn(read)
                .flat_map(|bytes| core::slice::from_raw_parts(buffer as *const u8, bytes))
                .filter_map(|byte| line.take(*byte))
                .find(|line| line.range().contains(&address));
            sys::close(fd as i32);
            found
        });
        sys::release(buffer, BUFFER_BYTES);
        found
    }
}

/// `start-end permissions offset major:minor inode path`
#[derive(Default)]
struct Line {
    numbers: [usize; 7],
    field: usize,
    is_shared: bool,
}

impl Line {
    const PERMISSIONS: usize = 2;
    const INODE: usize = 6;

    /// Gives the line if `byte` ends it.
    fn take(&mut self, byte: u8) -> Option<Self> {
        match (self.field, byte) {
            (_, b'\n') => return Some(core::mem::take(self)),
            (Self::PERMISSIONS, b'-' | b'a'..=b'z') => self.is_shared = byte == b's',
            (_, b' ' | b'-' | b':') => self.field += 1,
            (field, _) => {
                let (number, base) =
                    (self.numbers.get_mut(field)?, if field == Self::INODE { 10 } else { 16 });
                *number = number.wrapping_mul(base).wrapping_add(char::from(byte).to_digit(16)? as usize);
            }
        }
        None
    }

    fn range(&self) -> Range<usize> {
        self.numbers[0]..self.numbers[1]
    }

    fn words(&self) -> [usize; 3] {
        let [start, _, _, offset, major, minor, inode] = self.numbers;
        let device =
            if self.is_shared { libc::makedev(major as u32, minor as u32) as usize } else { PRIVATE };
        [device, inode, offset.wrapping_sub(start)]
    }
}

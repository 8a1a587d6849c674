//! Reading the program's memory without faulting, and building text without a heap.

use crate::arch::{PAGE, stack_pointer};
use crate::sys;

/// Reads through pointers that the program has passed. The kernel would answer a bad one with
/// EFAULT, so we must not answer it with SIGSEGV.
#[derive(Default)]
pub struct Reader {
    /// The page last found readable.
    page: usize,
}

impl Reader {
    /// Memory this close above the stack pointer is taken to be the callers' frames.
    const NEARBY_STACK: usize = 16 << 10;

    pub fn can_read(&mut self, address: usize) -> bool {
        let page = address & !(PAGE - 1);
        let readable = page != 0
            && (page == self.page
                || address.wrapping_sub(stack_pointer()) < Self::NEARBY_STACK
                || sys::is_readable(page));
        if readable {
            self.page = page;
        }
        readable
    }

    pub fn value<T: Copy>(&mut self, address: usize) -> Option<T> {
        let readable = self.can_read(address) && self.can_read(address.wrapping_add(size_of::<T>() - 1));
        // SAFETY: both ends are readable, and callers ask only for plain data smaller than a page.
        readable.then(|| unsafe { (address as *const T).read_unaligned() })
    }

    /// The C string at `address`, cut to `limit` bytes. Valid for the length of the hooked call.
    pub fn string<'a>(&mut self, address: usize, limit: usize) -> Option<&'a [u8]> {
        let mut length = 0;
        while length < limit {
            let next = address.wrapping_add(length);
            self.can_read(next).then_some(())?;
            let in_page = (PAGE - next % PAGE).min(limit - length);
            // SAFETY: stays within the page.
            let found = unsafe { libc::strnlen(next as _, in_page) };
            length += found;
            if found < in_page {
                break;
            }
        }
        // SAFETY: every page of it was readable.
        Some(unsafe { core::slice::from_raw_parts(address as _, length) })
    }
}

/// Reads unchecked, for memory that the hooked function reads or has written too.
///
/// # Safety
/// `array` has that element.
#[inline(always)]
pub unsafe fn element<T>(array: usize, index: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { (array as *const T).add(index).read_unaligned() }
}

/// The strings of an `argv` or `envp`, up to its end or the first that cannot be read.
pub fn strings<'a>(array: usize, limit: usize) -> impl Iterator<Item = &'a [u8]> {
    let (mut pointers, mut texts) = (Reader::default(), Reader::default());
    (array..).step_by(size_of::<usize>()).map_while(move |slot| texts.string(pointers.value(slot)?, limit))
}

/// Text being built in place. What does not fit is left out.
pub struct TextBuffer {
    start: *mut u8,
    length: usize,
    capacity: usize,
}

impl TextBuffer {
    /// # Safety
    /// `capacity` bytes at `start` stay writable while it is used.
    pub unsafe fn new(start: *mut u8, capacity: usize) -> Self {
        Self { start, length: 0, capacity }
    }

    pub fn bytes<'a>(&self) -> &'a [u8] {
        // SAFETY: these bytes have been written.
        unsafe { core::slice::from_raw_parts(self.start, self.length) }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        let count = bytes.len().min(self.capacity - self.length);
        // SAFETY: `count` bytes fit.
        unsafe { self.start.add(self.length).copy_from_nonoverlapping(bytes.as_ptr(), count) };
        self.length += count;
    }

    pub fn push_number(&mut self, number: usize) {
        if number >= 10 {
            self.push_number(number / 10);
        }
        self.push(&[b'0' + (number % 10) as u8]);
    }

    /// `path` ends with a zero.
    pub fn push_link_target(&mut self, path: &[u8]) -> Option<()> {
        let room = self.capacity - self.length;
        // SAFETY: the kernel writes at most `room` bytes.
        let found = unsafe {
            sys::syscall!(SYS_readlinkat, libc::AT_FDCWD, path.as_ptr(), self.start.add(self.length), room)
        };
        self.length += found.ok()?;
        // The kernel's note on a file that has lost its name is no part of that name.
        self.length = self.bytes().strip_suffix(b" (deleted)").map_or(self.length, <[u8]>::len);
        Some(())
    }

    /// Asks every time: glibc changes directory where no hook sees it, and folders get renamed.
    pub fn push_working_directory(&mut self) -> Option<()> {
        // SAFETY: the kernel writes at most the room that is left, and counts the final zero.
        let found =
            unsafe { sys::syscall!(SYS_getcwd, self.start.add(self.length), self.capacity - self.length) };
        self.length += found.ok()?.saturating_sub(1);
        Some(())
    }
}

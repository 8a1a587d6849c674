//! A thread's stack: the copy that came with a sample, and past that, the process's memory now.

use std::io;

const PAGE: u64 = 4096;
/// Most stacks are read in one go.
const WINDOW_PAGES: usize = 4;

pub struct Memory<'a> {
    pid: u32,
    copy_start: u64,
    copy: &'a [u8],
    window_start: u64,
    window: Vec<u8>,
    /// Whether anything was wanted that the copy lacks.
    pub went_past_copy: bool,
    pub is_refused: bool,
}

impl<'a> Memory<'a> {
    pub fn new(pid: u32, copy_start: u64, copy: &'a [u8]) -> Self {
        Self {
            pid,
            copy_start,
            copy,
            window_start: 0,
            window: Vec::new(),
            went_past_copy: false,
            is_refused: false,
        }
    }

    /// Whether a frame here was read after the sample's copy was made, when the thread may have left it.
    pub fn may_be_stale(&self, stack_pointer: u64) -> bool {
        !self.copy.is_empty() && stack_pointer.wrapping_sub(self.copy_start) > self.copy.len() as u64
    }

    #[inline(always)]
    pub fn word(&mut self, address: u64) -> Option<u64> {
        self.bytes(address).map(u64::from_le_bytes)
    }

    #[inline(always)]
    pub fn bytes<const N: usize>(&mut self, address: u64) -> Option<[u8; N]> {
        let within = |start: u64, bytes: &[u8]| {
            bytes.get(address.checked_sub(start)? as usize..)?.first_chunk().copied()
        };
        within(self.copy_start, self.copy).or_else(|| within(self.window_start, &self.window)).or_else(|| {
            self.move_window(address & !(PAGE - 1));
            within(self.window_start, &self.window)
        })
    }

    fn move_window(&mut self, start: u64) {
        (self.went_past_copy, self.window_start) = (true, start);
        self.window.resize(WINDOW_PAGES * PAGE as usize, 0);
        let local = libc::iovec { iov_base: self.window.as_mut_ptr().cast(), iov_len: self.window.len() };
        // A page at a time, so that the end of a mapping cuts the read short and does not fail it.
        let remote: [_; WINDOW_PAGES] = std::array::from_fn(|page| libc::iovec {
            iov_base: start.wrapping_add(page as u64 * PAGE) as _,
            iov_len: PAGE as usize,
        });
        // SAFETY: the kernel writes only to `local`, which is the window.
        let read = unsafe {
            libc::process_vm_readv(self.pid as _, &local, 1, remote.as_ptr(), WINDOW_PAGES as _, 0)
        };
        self.is_refused |= read < 0 && crate::is_refusal(&io::Error::last_os_error());
        self.window.truncate(read.max(0) as usize);
    }
}

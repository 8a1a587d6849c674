//! The ring through which the kernel sends one CPU's records.

use perf_event_open_sys::bindings::perf_event_mmap_page;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use std::io;
use std::mem::offset_of;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

const HEADER_BYTES: usize = 8;

pub struct Ring {
    /// A page of control, and then the data.
    base: usize,
    bytes: usize,
    head: u64,
    tail: u64,
    /// Holds a record that wraps round the end.
    joined: Vec<u8>,
}

impl Ring {
    /// `bytes` is a power of two.
    pub fn map(event: &OwnedFd, bytes: usize) -> io::Result<Self> {
        let (length, access) = (rustix::param::page_size() + bytes, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel chooses a free place.
        let base = unsafe { mmap(std::ptr::null_mut(), length, access, MapFlags::SHARED, event, 0) }?;
        Ok(Self { base: base as usize, bytes, head: 0, tail: 0, joined: Vec::new() })
    }

    fn control(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: it is an aligned word of the control page, which lives as long as `self`.
        unsafe { &*((self.base + offset) as *const AtomicU64) }
    }

    /// Takes note of all that has been written so far.
    pub fn refresh(&mut self) {
        self.head = self.control(offset_of!(perf_event_mmap_page, data_head)).load(Acquire);
    }

    /// As much of `length` bytes at `position` as lies before the end.
    fn data(&self, position: u64, length: usize) -> &[u8] {
        let offset = position as usize & (self.bytes - 1);
        let start = self.base + rustix::param::page_size() + offset;
        // SAFETY: callers stay between the tail and the head, where the kernel does not write.
        unsafe { std::slice::from_raw_parts(start as *const u8, length.min(self.bytes - offset)) }
    }

    /// The word that lies `offset` into the next record, if there is one.
    pub fn peek(&self, offset: usize) -> Option<u64> {
        let position = Some(self.tail + offset as u64).filter(|position| position + 8 <= self.head)?;
        self.data(position, 8).first_chunk().copied().map(u64::from_ne_bytes)
    }

    /// Lends the next record, and then hands its room back.
    pub fn take(&mut self, length: usize, read: impl FnOnce(&[u8])) {
        let length = length.max(HEADER_BYTES).min((self.head - self.tail) as usize);
        let mut joined = std::mem::take(&mut self.joined);
        match self.data(self.tail, length) {
            whole if whole.len() == length => read(whole),
            first => {
                first.clone_into(&mut joined);
                joined.extend(self.data(0, length - first.len()));
                read(&joined);
            }
        }
        (self.joined, self.tail) = (joined, self.tail + length as u64);
        self.control(offset_of!(perf_event_mmap_page, data_tail)).store(self.tail, Release);
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows from it any more.
        let _ = unsafe { munmap(self.base as _, rustix::param::page_size() + self.bytes) };
    }
}

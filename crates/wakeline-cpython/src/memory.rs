//! Copies of another process's memory, many places to a system call.

use std::{io, mem};

use crate::Error;

/// No system has smaller pages, so the rest of an aligned block of this size is mapped if one byte is.
pub const PAGE: u64 = 4096;
/// Copying a gap of this size costs less than having the kernel look up another place.
const GAP: u64 = 2048;
const _: () = assert!(GAP < PAGE, "a gap must not hold an unmapped page");

/// Little-endian fields at the offsets of a `Layout`. One that is not there reads as 0.
pub trait Fields {
    fn field<const N: usize>(&self, offset: u64) -> [u8; N];

    fn word(&self, offset: u64) -> u64 {
        u64::from_le_bytes(self.field(offset))
    }

    fn int(&self, offset: u64) -> i32 {
        i32::from_le_bytes(self.field(offset))
    }

    fn byte(&self, offset: u64) -> u8 {
        u8::from_le_bytes(self.field(offset))
    }
}

impl Fields for [u8] {
    fn field<const N: usize>(&self, offset: u64) -> [u8; N] {
        self.get(offset as usize..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    pub fn new(start: u64, length: usize) -> Self {
        Self { start, end: start.saturating_add(length as u64) }
    }

    /// The whole pages that it touches.
    pub fn pages(self) -> Self {
        Self {
            start: self.start & !(PAGE - 1),
            end: self.end.checked_next_multiple_of(PAGE).unwrap_or(self.end),
        }
    }

    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }
}

/// Sorts `spans` and joins those that are close.
pub fn join(spans: &mut Vec<Span>) {
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let close = next.start <= kept.end.saturating_add(GAP);
        if close {
            kept.end = kept.end.max(next.end);
        }
        close
    });
}

#[derive(Clone, Copy)]
struct Piece {
    span: Span,
    offset: usize,
}

impl Piece {
    fn locate(&self, span: Span) -> Option<usize> {
        let holds = self.span.start <= span.start && span.end <= self.span.end;
        holds.then(|| self.offset + (span.start - self.span.start) as usize)
    }
}

/// The places that were expected to matter, copied together, and any others, copied on demand.
pub struct Snapshot {
    pid: libc::pid_t,
    bytes: Vec<u8>,
    used: usize,
    planned: Vec<Piece>,
    added: Vec<Piece>,
    remote: Vec<libc::iovec>,
}

// SAFETY: the pointers in `remote` are addresses in another process, and are never followed here.
unsafe impl Send for Snapshot {}

impl Snapshot {
    pub fn new(pid: u32) -> Self {
        let pid = pid as libc::pid_t;
        Self { pid, bytes: Vec::new(), used: 0, planned: Vec::new(), added: Vec::new(), remote: Vec::new() }
    }

    /// Forgets everything and copies `plan`, which has been through `join`, as far as it is mapped.
    pub fn take(&mut self, plan: &[Span]) -> Result<(), Error> {
        self.used = 0;
        self.planned.clear();
        self.added.clear();
        for batch in plan.chunks(libc::UIO_MAXIOV as usize) {
            let mut offset = self.used;
            self.append(batch)?;
            for &span in batch {
                if offset + span.len() > self.used {
                    break;
                }
                self.planned.push(Piece { span, offset });
                offset += span.len();
            }
        }
        Ok(())
    }

    /// How many spans of the plan were copied.
    pub fn planned(&self) -> usize {
        self.planned.len()
    }

    pub fn get(&mut self, span: Span) -> Result<&[u8], Error> {
        self.get_or_copy(span, span)
    }

    /// The newest copy of `span`. If there is none, copies `around`, which holds it.
    pub fn get_or_copy(&mut self, span: Span, around: Span) -> Result<&[u8], Error> {
        const RECENT: usize = 16;
        let known = self.added.iter().rev().take(RECENT).find_map(|piece| piece.locate(span)).or_else(|| {
            let after = self.planned.partition_point(|piece| piece.span.start <= span.start);
            self.planned[..after].last()?.locate(span)
        });
        let offset = match known {
            Some(offset) => offset,
            None => {
                let piece = Piece { span: around, offset: self.used };
                self.append(&[around])?;
                if self.used < piece.offset + around.len() {
                    return Err(Error::Torn);
                }
                self.added.push(piece);
                piece.locate(span).ok_or(Error::Torn)?
            }
        };
        Ok(&self.bytes[offset..offset + span.len()])
    }

    pub fn word(&mut self, address: u64, offset: u64) -> Result<u64, Error> {
        Ok(self.get(Span::new(address.wrapping_add(offset), mem::size_of::<u64>()))?.word(0))
    }

    /// Copies up to the first byte that is not mapped.
    fn append(&mut self, spans: &[Span]) -> Result<(), Error> {
        const MAX_BYTES: usize = 32 << 20;
        let length: usize = spans.iter().map(|span| span.len()).sum();
        let end = self.used + length;
        if end > MAX_BYTES {
            return Err(Error::Torn);
        }
        if self.bytes.len() < end {
            self.bytes.resize(end, 0);
        }
        self.remote.clear();
        self.remote
            .extend(spans.iter().map(|span| libc::iovec { iov_base: span.start as _, iov_len: span.len() }));
        let local = libc::iovec { iov_base: self.bytes[self.used..end].as_mut_ptr().cast(), iov_len: length };
        // SAFETY: `local` is `length` bytes of ours, and `remote` has as many elements as is said.
        let copied = unsafe {
            libc::process_vm_readv(self.pid, &local, 1, self.remote.as_ptr(), self.remote.len() as _, 0)
        };
        if copied >= 0 {
            self.used += copied as usize;
            return Ok(());
        }
        match io::Error::last_os_error().raw_os_error() {
            Some(libc::ESRCH) => Err(Error::Gone),
            Some(libc::EPERM | libc::EACCES | libc::ENOSYS) => Err(Error::Refused),
            _ => Ok(()),
        }
    }
}

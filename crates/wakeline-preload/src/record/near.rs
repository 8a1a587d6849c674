//! The spool's first chunks, which are left to busy threads and stay mapped. Mapping a chunk anew
//! each time would be a quarter of what its records cost.

use crate::spool::{Spool, back_pages};
use crate::sys::{self, syscall};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};
use wakeline_spool::{CHUNK_BYTES, Header, NEAR_CHUNKS, chunk_offset};

const MAPPED_BYTES: usize = chunk_offset(NEAR_CHUNKS) as usize;
const _: () = assert!(NEAR_CHUNKS <= u32::BITS as usize);

/// The spool's start in this process, once a thread has been busy.
static START: AtomicUsize = AtomicUsize::new(0);
/// A bit for each chunk whose pages have storage.
static BACKED: AtomicU32 = AtomicU32::new(0);

/// The address of a chunk that the caller holds, all of it backed, if it is one of these.
pub fn show(spool: &Spool, chunk: usize) -> Option<usize> {
    // On a disk, a page that has been written back may need new storage.
    (chunk < NEAR_CHUNKS && spool.plan.is_in_memory != 0).then_some(())?;
    let address = start(spool)? + chunk_offset(chunk) as usize;
    if BACKED.load(Relaxed) >> chunk & 1 == 0 {
        back_pages(address, CHUNK_BYTES).then(|| BACKED.fetch_or(1 << chunk, Relaxed))?;
    }
    Some(address)
}

fn start(spool: &Spool) -> Option<usize> {
    if START.load(Relaxed) == 0 {
        // SAFETY: makes a longer copy of the header's mapping, which nobody else has seen if it is released.
        unsafe {
            let copy =
                syscall!(SYS_mremap, spool.header as *const Header, 0, MAPPED_BYTES, libc::MREMAP_MAYMOVE)
                    .ok()?;
            if START.compare_exchange(0, copy, Relaxed, Relaxed).is_err() {
                sys::release(copy, MAPPED_BYTES);
            }
        }
    }
    Some(START.load(Relaxed))
}

/// Leaves the mapping as it is, and makes another when one is next needed.
pub fn abandon() {
    START.store(0, Relaxed);
}

/// # Safety
/// Nothing uses the spool afterwards.
pub unsafe fn release() {
    if let start @ 1.. = START.swap(0, Relaxed) {
        // SAFETY: the caller's promise.
        unsafe { sys::release(start, MAPPED_BYTES) };
    }
}

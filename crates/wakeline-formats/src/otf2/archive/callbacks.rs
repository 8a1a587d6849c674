//! What OTF2 calls back: for errors, flushes and memory.

use crate::otf2::abi::{self, Code, Handle};
use std::ffi::c_char;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// The first error that OTF2 met. Some failed writes show only here.
pub static FAILURE: AtomicI32 = AtomicI32::new(0);

pub static FLUSHING: abi::FlushCallbacks = abi::FlushCallbacks { before: always_flush, after: None };
pub static MEMORY: abi::MemoryCallbacks = abi::MemoryCallbacks { allocate, free_all };

pub extern "C" fn note_failure(_: Handle, _: *const c_char, _: u64, _: *const c_char, code: Code) -> Code {
    // Warnings are negative.
    _ = FAILURE.compare_exchange(0, code.max(0), Relaxed, Relaxed);
    code
}

extern "C" fn always_flush(_: Handle, _: u8, _: u64, _: Handle, _: bool) -> u8 {
    abi::FLUSH
}

/// A writer gets one chunk. Refusing it a second makes it flush, where it would otherwise hold 128 MiB.
unsafe extern "C" fn allocate(_: Handle, _: u8, _: u64, slot: *mut Handle, bytes: u64) -> Handle {
    // SAFETY: OTF2 keeps this slot for us in each writer, and it starts as null.
    let slot = unsafe { &mut *slot };
    if !slot.is_null() {
        return null_mut();
    }
    let mut chunk = Box::new(Vec::<u8>::with_capacity(bytes as usize));
    let memory = chunk.as_mut_ptr();
    *slot = Box::into_raw(chunk).cast();
    memory.cast()
}

unsafe extern "C" fn free_all(_: Handle, _: u8, _: u64, slot: *mut Handle, _: bool) {
    // SAFETY: the slot is as `allocate` left it, and OTF2 has finished with the chunk.
    unsafe {
        let chunk = slot.replace(null_mut());
        if !chunk.is_null() {
            drop(Box::from_raw(chunk.cast::<Vec<u8>>()));
        }
    }
}

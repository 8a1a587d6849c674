//! Steps aside when the program starts a profiler of its own.
//!
//! CUPTI serves one client, and never tells the first about a second. Were we to stay, torch.profiler
//! would be refused and would write a profile without kernels. So the loaded objects' calls to the functions
//! with which a client begins are led through here first.

use super::cupti::Cupti;
use super::imports;
use super::session::{self, Ending};
use std::ffi::c_void;
use std::mem;
use std::sync::atomic::{AtomicPtr, Ordering};
use wakeline_gpu::errno;

/// Fits each of the functions below, which take up to four pointers.
type Opening = unsafe extern "C" fn(usize, usize, usize, usize) -> u32;

const OPENINGS: [(&str, Opening); 3] = [
    ("cuptiSubscribe", step_aside::<0>),
    ("cuptiSubscribe_v2", step_aside::<1>),
    ("cuptiActivityRegisterCallbacks", step_aside::<2>),
];

static ORIGINALS: [AtomicPtr<c_void>; OPENINGS.len()] = [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

pub fn watch_for_other_clients(cupti: &Cupti) {
    let mut replacements = Vec::new();
    for ((name, replacement), original) in OPENINGS.into_iter().zip(&ORIGINALS) {
        if let Some(address) = cupti.base.library.symbol(name) {
            original.store(address.as_ptr(), Ordering::Release);
            replacements.push((name, replacement as usize));
        }
    }
    // SAFETY: each replacement passes its arguments on to the function that it replaces.
    unsafe { imports::redirect(&replacements) };
}

unsafe extern "C" fn step_aside<const WHICH: usize>(a: usize, b: usize, c: usize, d: usize) -> u32 {
    {
        let _errno = errno::Preserved::new();
        session::end(Ending::Handover);
    }
    // SAFETY: the original was stored before any call could come here, and ignores arguments past its own.
    unsafe { mem::transmute::<*mut c_void, Opening>(ORIGINALS[WHICH].load(Ordering::Acquire))(a, b, c, d) }
}

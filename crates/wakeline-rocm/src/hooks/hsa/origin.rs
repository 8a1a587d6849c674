//! Tells the program's calls from those that HIP makes, on whichever thread, by where they return to.

use std::ffi::c_void;
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use wakeline_gpu::loader;

/// These pass calls on for others.
const GO_BETWEENS: [&str; 4] = ["libhsa-runtime", "libroctracer", "librocprofiler", "libwakeline"];
const MAX_FRAMES: usize = 16;

struct Code {
    addresses: std::ops::Range<usize>,
    is_hip: bool,
}

/// Readers take no lock, so a list is never freed.
static RUNTIMES: AtomicPtr<Vec<Code>> = AtomicPtr::new(ptr::null_mut());

fn runtimes() -> &'static [Code] {
    // SAFETY: it is null, or a leaked box.
    unsafe { RUNTIMES.load(Ordering::Acquire).as_ref() }.map_or(&[], Vec::as_slice)
}

/// For each `hsa_init`, which is the first call that HIP makes.
pub fn find_runtimes() {
    let mut found = Vec::new();
    loader::for_each_object(|object| {
        let is_named = |prefix: &str| {
            object.path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
        };
        let is_hip = is_named("libamdhip64");
        if is_hip || GO_BETWEENS.into_iter().any(is_named) {
            let code = object.segments.iter().filter(|segment| segment.p_flags & libc::PF_X != 0);
            found.extend(code.map(|segment| {
                let start = object.base.wrapping_add(segment.p_vaddr as usize);
                Code { addresses: start..start + segment.p_memsz as usize, is_hip }
            }));
        }
    });
    if !found.iter().map(|code| &code.addresses).eq(runtimes().iter().map(|code| &code.addresses)) {
        RUNTIMES.store(Box::into_raw(Box::new(found)), Ordering::Release);
    }
}

pub fn is_hip(return_address: usize) -> bool {
    let verdict = |address: usize| match runtimes().iter().find(|code| code.addresses.contains(&address)) {
        Some(code) => code.is_hip.then_some(true),
        None => Some(false),
    };
    // HSA's exported functions jump to the table, so the walk is rare.
    verdict(return_address).unwrap_or_else(|| {
        let mut frames = [ptr::null_mut::<c_void>(); MAX_FRAMES];
        // SAFETY: there is room for that many.
        let count = unsafe { libc::backtrace(frames.as_mut_ptr(), MAX_FRAMES as i32) };
        frames.iter().take(count as usize).find_map(|frame| verdict(frame.addr())).unwrap_or(false)
    })
}

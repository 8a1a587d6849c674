//! Tells the program's calls from those of HIP and of HSA itself, on whichever thread, by where they return to.

use std::ffi::c_void;
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use wakeline_gpu::loader;

/// By how their files' names start.
const LIBRARIES: [(&str, Origin); 5] = [
    ("libamdhip64", Origin::Hip),
    ("libhsa-runtime", Origin::Hsa),
    ("libroctracer", Origin::Tool),
    ("librocprofiler", Origin::Tool),
    ("libwakeline", Origin::Tool),
];
const MAX_FRAMES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Program,
    Hip,
    /// Its exported functions jump to the table, so a call that returns to it is its own.
    Hsa,
    /// It passes calls on for others.
    Tool,
}

struct Code {
    addresses: std::ops::Range<usize>,
    origin: Origin,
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
        if let Some((_, origin)) = LIBRARIES.into_iter().find(|(prefix, _)| is_named(prefix)) {
            let code = object.segments.iter().filter(|segment| segment.p_flags & libc::PF_X != 0);
            found.extend(code.map(|segment| {
                let start = object.base.wrapping_add(segment.p_vaddr as usize);
                Code { addresses: start..start + segment.p_memsz as usize, origin }
            }));
        }
    });
    if !found.iter().map(|code| &code.addresses).eq(runtimes().iter().map(|code| &code.addresses)) {
        RUNTIMES.store(Box::into_raw(Box::new(found)), Ordering::Release);
    }
}

pub fn of(return_address: usize) -> Origin {
    let owner = |address: usize| {
        let code = runtimes().iter().find(|code| code.addresses.contains(&address));
        code.map_or(Origin::Program, |code| code.origin)
    };
    match owner(return_address) {
        Origin::Tool => {
            let mut frames = [ptr::null_mut::<c_void>(); MAX_FRAMES];
            // SAFETY: there is room for that many.
            let count = unsafe { libc::backtrace(frames.as_mut_ptr(), MAX_FRAMES as i32) };
            let mut owners = frames.iter().take(count as usize).map(|frame| owner(frame.addr()));
            owners.find(|owner| *owner != Origin::Tool).unwrap_or(Origin::Tool)
        }
        origin => origin,
    }
}

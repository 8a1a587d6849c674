//! The way to the spool, which the preloaded library owns.

use crate::Request;
use std::ffi::c_void;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr};
use wakeline_spool::plugin::{FindRecorder, Loss, RECORDER_SYMBOL, Recorder};
use wakeline_spool::record::{GpuSample, MAX_TEXT_BYTES, Notice};
use wakeline_spool::{Channel, Trouble};

static RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(ptr::null_mut());

/// False if this process is not being recorded.
pub fn connect() -> bool {
    // SAFETY: the preloaded library gives this symbol that type, and null becomes `None`.
    let find = unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, RECORDER_SYMBOL.as_ptr());
        libc::dlerror();
        mem::transmute::<*mut c_void, Option<FindRecorder>>(symbol)
    };
    let Some(recorder) = find.and_then(|find| find()) else { return false };
    RECORDER.store(ptr::from_ref(recorder).cast_mut(), Ordering::Release);
    true
}

pub fn recorder() -> Option<&'static Recorder> {
    // SAFETY: it is null, or came from a static reference.
    unsafe { RECORDER.load(Ordering::Acquire).as_ref() }
}

/// Call after `connect`.
pub fn request() -> &'static Request {
    static REQUEST: LazyLock<Request> = LazyLock::new(|| {
        let json = recorder().and_then(|recorder| (recorder.gpu_request)()?.split(|byte| *byte == 0).next());
        json.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default()
    });
    &REQUEST
}

/// The recorder, if such events are being recorded now.
pub fn recording(channel: Channel) -> Option<&'static Recorder> {
    recorder().filter(|recorder| (recorder.records)(channel))
}

pub fn notice(trouble: Trouble, count: i64, cause: &str) {
    if let Some(recorder) = recorder() {
        recorder.append(&Notice { trouble, count, at: (recorder.now)() }, cause.as_bytes(), Loss::Event);
    }
}

/// Vendors give one name, which is the kernel's wherever its callees are compiled into it.
pub fn append_sample(recorder: &Recorder, sample: &GpuSample, kernel: &[u8], file: &[u8], stall: &[u8]) {
    // The spool cuts long text at the end, where the file and the stall are.
    let kernel = kernel.get(..MAX_TEXT_BYTES - 8192).unwrap_or(kernel);
    recorder.append(sample, &[kernel, b"", file, stall].join(&0), Loss::Event);
}

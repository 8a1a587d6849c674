//! The SDK keeps records until a buffer fills. A thread of ours fetches them, so that a killed program loses few.

use super::pc_sampling;
use crate::{report_loss, report_unavailable};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Mutex, TryLockError};
use std::time::{Duration, Instant};
use std::{mem, process, thread};
use wakeline_amd::sdk::Sdk;
use wakeline_gpu::{errno, memory};

const PERIOD: Duration = Duration::from_millis(100);
const PERIODS_PER_TALLY: u64 = 5;
/// `exit` may come from a signal handler that interrupted the SDK with a lock held.
const PATIENCE: Duration = Duration::from_secs(5);

/// Held during a flush, and empty once the SDK has ended.
static BUFFERS: Mutex<Vec<u64>> = Mutex::new(Vec::new());
/// The process that uses the GPU.
static PID: AtomicU32 = AtomicU32::new(0);

pub fn add(buffer: u64) {
    crate::lock(&BUFFERS).push(buffer);
}

pub fn start(sdk: &'static Sdk) {
    if PID.compare_exchange(0, process::id(), SeqCst, SeqCst).is_err() {
        return;
    }
    let work = move || {
        crate::hip::disown_thread();
        for round in 1.. {
            thread::sleep(PERIOD);
            let buffers = crate::lock(&BUFFERS);
            if buffers.is_empty() {
                return;
            }
            flush(sdk, &buffers, round % PERIODS_PER_TALLY == 0);
        }
    };
    crate::spawn(work).unwrap_or_else(|cause| report_unavailable(&cause));
}

/// The SDK calls it at exit, once it has waited for the devices.
pub fn finish(sdk: &Sdk) {
    let (_errno, began) = (errno::Preserved::new(), Instant::now());
    while PID.load(SeqCst) == process::id() {
        match BUFFERS.try_lock() {
            Ok(mut buffers) => return flush(sdk, &mem::take(&mut *buffers), true),
            Err(TryLockError::WouldBlock) if began.elapsed() < PATIENCE => thread::sleep(PERIOD / 100),
            Err(_) => return report_loss("rocprofiler-sdk did not give up its last records in time"),
        }
    }
}

fn flush(sdk: &Sdk, buffers: &[u64], writes_samples: bool) {
    static LAST_FAILURE: Mutex<String> = Mutex::new(String::new());
    for cause in buffers.iter().filter_map(|buffer| sdk.flush(*buffer).err()) {
        if mem::replace(&mut *crate::lock(&LAST_FAILURE), cause.clone()) != cause {
            report_loss(&cause);
        }
    }
    memory::lock().record_changes();
    if writes_samples {
        pc_sampling::write();
    }
}

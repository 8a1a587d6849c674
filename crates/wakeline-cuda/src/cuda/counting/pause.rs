//! CUPTI does not trace a kernel that it counts, and left alone, it gives no records after that one either.

use crate::cuda::activity::KINDS;
use crate::cuda::cupti::Cupti;
use crate::cuda::report_loss;
use std::sync::Mutex;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use wakeline_gpu::lock;
use wakeline_gpu::spool;
use wakeline_spool::Channel;

/// Each context can have one, but tracing is switched for the whole process.
static PAUSES: Mutex<u32> = Mutex::new(0);

/// Launches of other threads in this pause.
static UNTRACED: AtomicI64 = AtomicI64::new(0);

/// For one that is not counted.
pub fn note_launch() {
    let pauses = lock(&PAUSES);
    if *pauses > 0 && spool::recording(Channel::Gpu).is_some() {
        UNTRACED.fetch_add(1, Relaxed);
    }
}

pub struct TracingPaused(&'static Cupti);

impl TracingPaused {
    pub fn new(cupti: &'static Cupti) -> Self {
        let mut pauses = lock(&PAUSES);
        if *pauses == 0 {
            KINDS.into_iter().for_each(|kind| _ = (cupti.disable_activity)(kind));
        }
        *pauses += 1;
        Self(cupti)
    }
}

impl Drop for TracingPaused {
    fn drop(&mut self) {
        let mut pauses = lock(&PAUSES);
        *pauses -= 1;
        if *pauses == 0 {
            // If this fails, the kernels that go without records are reported as lost.
            KINDS.into_iter().for_each(|kind| _ = (self.0.enable_activity)(kind));
            report_loss(
                UNTRACED.swap(0, Relaxed),
                "other threads launched work while a kernel was being counted",
            );
        }
    }
}

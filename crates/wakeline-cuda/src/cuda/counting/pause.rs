//! CUPTI does not trace a kernel that it counts, and left alone, it gives no records after that one either.

use crate::cuda::activity::KINDS;
use crate::cuda::cupti::Cupti;
use std::sync::{Mutex, PoisonError};

/// Each context can have one, but tracing is switched for the whole process.
static PAUSES: Mutex<u32> = Mutex::new(0);

pub struct TracingPaused(&'static Cupti);

impl TracingPaused {
    pub fn new(cupti: &'static Cupti) -> Self {
        let mut pauses = PAUSES.lock().unwrap_or_else(PoisonError::into_inner);
        if *pauses == 0 {
            KINDS.into_iter().for_each(|kind| _ = (cupti.disable_activity)(kind));
        }
        *pauses += 1;
        Self(cupti)
    }
}

impl Drop for TracingPaused {
    fn drop(&mut self) {
        let mut pauses = PAUSES.lock().unwrap_or_else(PoisonError::into_inner);
        *pauses -= 1;
        if *pauses == 0 {
            // If this fails, the kernels that go without records are reported as lost.
            KINDS.into_iter().for_each(|kind| _ = (self.0.enable_activity)(kind));
        }
    }
}

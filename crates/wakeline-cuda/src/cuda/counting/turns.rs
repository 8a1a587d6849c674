//! One launch at a time in each context. The profiler counts whatever is launched while it is on, by any thread.
//!
//! Contexts do not wait for each other, since a kernel on one GPU may be waiting for one on the next.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use wakeline_nvidia::counters::RangeProfiler;

/// With a launch that is still being counted. Some kernels never finish.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub enum Profiler {
    #[default]
    Untried,
    Ready(RangeProfiler),
    GivenUp,
}

/// Each context, with its profiler unless a thread has its turn.
type Contexts = Vec<(usize, Option<Profiler>)>;

static CONTEXTS: Mutex<Contexts> = Mutex::new(Vec::new());
static TURN_ENDED: Condvar = Condvar::new();

/// It lasts from the callback at a call's entry to the one at its return.
pub struct Turn {
    pub context: usize,
    pub profiler: Profiler,
}

fn lock() -> MutexGuard<'static, Contexts> {
    CONTEXTS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Turn {
    /// `None` if it did not come in time.
    pub fn wait_for(context: usize, patience: Duration) -> Option<Self> {
        let is_taken =
            |all: &mut Contexts| all.iter().any(|(known, kept)| *known == context && kept.is_none());
        let waited = TURN_ENDED.wait_timeout_while(lock(), patience, is_taken);
        let mut contexts = waited.unwrap_or_else(PoisonError::into_inner).0;
        let profiler = match contexts.iter_mut().find(|(known, _)| *known == context) {
            Some((_, kept)) => kept.take()?,
            None => {
                contexts.push((context, None));
                Profiler::Untried
            }
        };
        Some(Self { context, profiler })
    }

    /// Lets go of a context's counters.
    pub fn replace(context: usize, profiler: Profiler) {
        if let Some(turn) = &mut Self::wait_for(context, PATIENCE) {
            turn.profiler = profiler;
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some((_, kept)) = lock().iter_mut().find(|(known, _)| *known == self.context) {
            *kept = Some(std::mem::take(&mut self.profiler));
        }
        TURN_ENDED.notify_all();
    }
}

pub fn contexts() -> Vec<usize> {
    lock().iter().map(|(context, _)| *context).collect()
}

//! A counted launch has its context to itself, since the profiler counts whatever any thread launches while it
//! is on. Other launches share the context, because one of them may be waiting for the next.
//!
//! Contexts do not wait for each other, since a kernel on one GPU may be waiting for one on the next.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use wakeline_nvidia::counters::RangeProfiler;

/// With launches that have not returned. Some kernels never finish.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a launch stands back for one that is waiting to be counted.
const COURTESY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub enum Profiler {
    #[default]
    Untried,
    Ready(RangeProfiler),
    GivenUp,
}

#[derive(Default)]
struct Context {
    profiler: Profiler,
    is_taken: bool,
    shares: u32,
    /// Threads that want a turn.
    waiting: u32,
}

type Contexts = MutexGuard<'static, BTreeMap<usize, Context>>;

static CONTEXTS: Mutex<BTreeMap<usize, Context>> = Mutex::new(BTreeMap::new());
static CHANGED: Condvar = Condvar::new();

fn lock() -> Contexts {
    wakeline_gpu::lock(&CONTEXTS)
}

fn wait_while(all: Contexts, context: usize, limit: Duration, is_so: fn(&Context) -> bool) -> Contexts {
    let waited = CHANGED.wait_timeout_while(all, limit, |all| is_so(all.entry(context).or_default()));
    waited.unwrap_or_else(PoisonError::into_inner).0
}

/// Like a share, it lasts from the callback at a call's entry to the one at its return.
pub struct Turn {
    pub context: usize,
    pub profiler: Profiler,
}

impl Turn {
    /// `None` if it did not come in time.
    pub fn wait_for(context: usize) -> Option<Self> {
        let is_busy = |context: &Context| context.is_taken || context.shares > 0;
        let mut all = lock();
        all.entry(context).or_default().waiting += 1;
        let mut all = wait_while(all, context, PATIENCE, is_busy);
        let state = all.entry(context).or_default();
        state.waiting -= 1;
        if is_busy(state) {
            return None;
        }
        state.is_taken = true;
        Some(Self { context, profiler: mem::take(&mut state.profiler) })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut all = lock();
        let state = all.entry(self.context).or_default();
        (state.profiler, state.is_taken) = (mem::take(&mut self.profiler), false);
        CHANGED.notify_all();
    }
}

pub struct Share(usize);

impl Share {
    pub fn wait_for(context: usize) -> Self {
        let all = wait_while(lock(), context, COURTESY, |context| context.waiting > 0);
        let mut all = wait_while(all, context, Duration::MAX, |context| context.is_taken);
        all.entry(context).or_default().shares += 1;
        Self(context)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        lock().entry(self.0).or_default().shares -= 1;
        CHANGED.notify_all();
    }
}

/// Lets go of a context's counters.
pub fn replace_profiler(context: usize, profiler: Profiler) {
    let mut all = wait_while(lock(), context, PATIENCE, |context| context.is_taken);
    let old = mem::replace(&mut all.entry(context).or_default().profiler, profiler);
    drop((all, old));
}

pub fn contexts() -> Vec<usize> {
    lock().keys().copied().collect()
}

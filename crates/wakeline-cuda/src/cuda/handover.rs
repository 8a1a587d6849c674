//! Steps aside when the program starts a profiler of its own.
//!
//! CUPTI serves one client, and never tells the first about a second. Were we to stay, torch.profiler
//! would be refused and would write a profile without kernels. So the preloaded library watches the
//! functions with which a client begins.

use super::session::{self, Ending};
use wakeline_gpu::{errno, spool};

pub fn watch_for_other_clients() {
    if let Some(recorder) = spool::recorder() {
        (recorder.yield_cupti)(step_aside);
    }
}

extern "C" fn step_aside() {
    let _errno = errno::Preserved::new();
    session::end(Ending::Handover);
}

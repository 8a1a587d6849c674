//! `--gpu-counters` beside the job: checking the names, and sampling whole devices.
//!
//! A vendor's code starts threads, and may crash or hang, while the collector must fork and must finish the
//! trace. So that code runs in a process of its own, which is this executable again.
//!
//! ```text
//!  collector: link --- orders ---> server ---> a vendor's `Sampler`
//!                  <-- replies ---   |  device_clock: onto the host's time
//!                                    |  intervals: cut by the gate, and added up
//! ```

mod amd_names;
mod device_clock;
mod intervals;
mod link;
mod protocol;
mod request;
mod server;

pub use amd_names::AmdNames;
pub use link::{Link, survey};
pub use protocol::{Order, Reply, SERVER_COMMAND, Survey};
pub use request::{Wanted, is_gpu_counter};
pub use server::serve;

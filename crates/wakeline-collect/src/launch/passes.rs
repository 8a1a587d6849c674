//! Running a command more than once. A run uses up its process's descriptors, signals and environment,
//! so each but the last takes place in a fork.

use super::child::Child;
use super::relay::Relay;
use super::signals::Signals;
use super::{Attendant, Ended, attend};
use std::io;

struct Idle;

impl Attendant for Idle {
    fn step(&mut self) -> bool {
        false
    }

    fn stops_threads(&self) -> bool {
        false
    }

    fn expect_kill(&mut self) {}
}

/// Passes signals on to a fork that does `work` and exits with the code that it gives. `None` if that
/// succeeded, and this process is then as it was before. Must be called with one thread.
pub fn in_fork(work: impl FnOnce() -> u8) -> io::Result<Option<Ended>> {
    let signals = Signals::block();
    let Some(child) = Child::fork()? else {
        signals.restore();
        std::process::exit(work().into())
    };
    let status = attend(Relay::new(child), &mut Idle, &signals);
    if status != 0 {
        return Ok(Some(Ended::with_status(status)));
    }
    signals.restore();
    Ok(None)
}

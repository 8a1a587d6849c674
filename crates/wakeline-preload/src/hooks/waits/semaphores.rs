//! Telling a wait on a semaphore from a call that only takes one off its count.

use super::Quick;
use super::glibc::Semaphore;
use crate::hooks::{Hook, Then};
use crate::sys;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

static CANCELS: AtomicBool = AtomicBool::new(false);

/// `sem_wait` acts on a cancellation even if it need not wait, and `sem_trywait` does not.
pub fn expect_cancellation() -> Then {
    CANCELS.store(true, Relaxed);
    Then::Jump
}

#[inline(never)]
pub fn wait(address: usize, has_valid_deadline: bool, hook: &Hook) -> Quick {
    if !Semaphore(address).is_positive() {
        return Quick::recorded();
    }
    if CANCELS.load(Relaxed) || !has_valid_deadline || !hook.is_glibc() {
        return Quick::unrecorded(hook);
    }
    let errno = *sys::errno();
    // SAFETY: the program has passed it as a semaphore.
    if unsafe { libc::sem_trywait(address as _) } == 0 {
        return Quick::result(0);
    }
    *sys::errno() = errno;
    Quick::recorded()
}

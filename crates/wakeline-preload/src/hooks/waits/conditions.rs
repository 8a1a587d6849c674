//! Condition variables.

use super::glibc::{Condition, Lock, LockKind};
use super::{Wait, held, locks, waiters};
use crate::hooks::{Frame, Hook};
use crate::record::{Object, Subject};
use crate::thread::{self, Thread};

/// One of the older ABI is only a pointer, and never shared.
#[inline(always)]
fn is_shared(address: usize, hook: &Hook) -> bool {
    !hook.is_older_abi && Condition(address).is_shared()
}

pub fn object(address: usize, hook: &Hook) -> Object {
    Object::at(address, is_shared(address, hook)).as_condition()
}

/// Whether a signal, or with `all` a broadcast, is worth a row.
#[inline(never)]
pub fn wakes_anyone(address: usize, all: bool, hook: &Hook) -> bool {
    if is_shared(address, hook) {
        return Condition(address).has_waiters();
    }
    let Some((queue, thread)) = waiters::of(address).and_then(|queue| Some((queue, thread::current()?)))
    else {
        return false;
    };
    let now = thread.now();
    // A signal that came just before its waiter fell asleep has used the ticket in vain.
    let wakes = queue.take_tickets(all) || now.0.saturating_sub(queue.since().0) >= waiters::LONG;
    if wakes {
        queue.restart(now);
    }
    wakes
}

/// The wait lets go of its mutex, and takes it again before it returns.
pub fn begin_wait(thread: &Thread, frame: &Frame, is_on: bool) -> Wait {
    if !is_on {
        return Wait::Unrecorded;
    }
    let address = frame.argument(0);
    let wait = Wait::begin(thread, frame, Subject::Object(object(address, frame.hook)));
    locks::before_release(
        Lock { kind: LockKind::Mutex, address: frame.argument(1) },
        frame.hook,
        frame.caller,
    );
    thread.waits.join_queue(address, thread);
    wait
}

pub fn end_wait(thread: &Thread, frame: &Frame, wait: Wait) {
    thread.waits.leave_queue();
    wait.end(thread, frame);
    if let Some(entry) = held::own().and_then(|ledger| ledger.find(frame.argument(1))) {
        entry.set_since(Some(thread.now()));
        locks::announce(thread, entry);
    }
}

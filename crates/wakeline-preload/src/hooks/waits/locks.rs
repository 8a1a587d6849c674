//! Mutexes, read-write locks and spin locks. Only a lock that someone waits for makes rows.

use super::glibc::{Lock, LockKind};
use super::held::{self, Entry};
use super::{Quick, Wait, waiters};
use crate::arch;
use crate::hooks::{Frame, Hook, table};
use crate::record::{self, Object, Subject};
use crate::thread::{self, Thread};
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::{Hold, Holder};
use wakeline_spool::{Channel, Ticks};

/// The function that tries a lock.
#[inline(always)]
pub fn trying(kind: LockKind) -> &'static Hook {
    match kind {
        LockKind::Mutex => &table::pthread_mutex_trylock::HOOK,
        LockKind::Read => &table::pthread_rwlock_tryrdlock::HOOK,
        LockKind::Write => &table::pthread_rwlock_trywrlock::HOOK,
        LockKind::Spin => &table::pthread_spin_trylock::HOOK,
    }
}

/// Tries the lock, and goes the slow way if that fails. Where a try could be told from the real
/// call, as by a sanitizer, it only looks: a wait that begins just after the look is then missed.
#[inline(always)]
pub fn lock(lock: Lock, has_valid_deadline: bool, hook: &'static Hook, caller: usize) -> Quick {
    let trying = trying(lock.kind).resolved();
    let tries = has_valid_deadline && hook.is_glibc() && trying.is_glibc() && lock.is_safe_to_try();
    if !(if tries { attempt(trying, lock.address) == 0 } else { looks_free(lock) }) {
        return Quick::recorded();
    }
    note_taken(lock, hook, caller);
    if tries { Quick::result(0) } else { Quick::unrecorded(hook) }
}

#[inline(always)]
pub fn try_lock(lock: Lock, hook: &'static Hook, caller: usize) -> Quick {
    let result = hook.is_glibc().then(|| attempt(hook, lock.address));
    if result.map_or_else(|| looks_free(lock), is_taken) {
        note_taken(lock, hook, caller);
    }
    result.map_or_else(|| Quick::unrecorded(hook), Quick::result)
}

#[inline(always)]
pub fn unlock(lock: Lock, hook: &'static Hook, caller: usize) -> Quick {
    before_release(lock, hook, caller);
    held::own().inspect(|ledger| ledger.pop(lock.address));
    Quick::unrecorded(hook)
}

#[inline(never)]
fn looks_free(lock: Lock) -> bool {
    // SAFETY: zeros are a valid `Thread`.
    lock.looks_free(unsafe { &*arch::thread_storage() }.owner.get().tid)
}

fn is_taken(result: i32) -> bool {
    matches!(result, 0 | libc::EOWNERDEAD)
}

#[inline(always)]
fn note_taken(lock: Lock, hook: &'static Hook, caller: usize) {
    if let Some(ledger) = held::own() {
        ledger.push(lock.address, hook, caller);
    }
}

fn subject(lock: Lock) -> Subject {
    Subject::Object(Object::at(lock.address, lock.may_be_shared()))
}

/// The row comes first: once the lock is free, its waiter may end the process.
#[inline(always)]
pub fn before_release(lock: Lock, hook: &'static Hook, caller: usize) {
    if may_have_waiters(lock) {
        record_hold(lock, hook, caller);
    }
}

/// A waiter that has been woken, has had its row and has yet to run does not count.
#[inline(always)]
fn may_have_waiters(lock: Lock) -> bool {
    let (has_waiters, has_tickets) = waiters::glance_at(lock.address);
    has_tickets || ((has_waiters || lock.may_be_shared()) && lock.is_wanted())
}

/// The releasing call stands for the site if the ledger has none.
#[inline(never)]
fn record_hold(lock: Lock, hook: &'static Hook, caller: usize) -> Option<()> {
    let thread = thread::current().filter(|thread| thread.spool().records(Channel::Locks))?;
    let queue = waiters::of(lock.address);
    // Of another process's waiters, glibc's mark is the only sign. It stays on a read-write lock
    // while any number of readers come and go.
    let is_wanted =
        lock.is_wanted() && (lock.may_be_shared() || (queue.is_some() && lock.kind == LockKind::Mutex));
    if !(is_wanted || queue.is_some()) || lock.outlasts_unlock(thread.owner.get().tid) {
        return None;
    }
    let (ledger, end) = (held::own(), thread.now());
    let entry = ledger.and_then(|ledger| ledger.find(lock.address));
    let start = held_since(lock, entry, end);
    let has_ticket = queue.is_some_and(|queue| queue.take_tickets(false));
    queue.inspect(|queue| queue.restart(end));
    ledger.inspect(|ledger| ledger.earn_stamps());
    if has_ticket || is_wanted || end.0 - start.0 >= waiters::LONG {
        let (hook, caller) = entry.and_then(Entry::site).unwrap_or((hook, caller));
        let hold = |site, file| Hold { site, file, start, end };
        record::append_at_site(thread, (&hook.function, caller), &subject(lock), Loss::Event, hold);
    }
    Some(())
}

/// The earliest time at which the holder is known to have had it. Without a stamp, that is when
/// the first waiter came or the last recorded hold ended.
fn held_since(lock: Lock, entry: Option<&Entry>, now: Ticks) -> Ticks {
    entry.and_then(Entry::since).or_else(|| Some(waiters::of(lock.address)?.since())).unwrap_or(now).min(now)
}

pub fn begin_wait(thread: &Thread, frame: &Frame, lock: Lock) -> Wait {
    let is_first = waiters::of(lock.address).is_none();
    thread.waits.join_queue(lock.address, thread);
    let wait = Wait::begin(thread, frame, subject(lock));
    let (now, own_tid) = (thread.now(), thread.owner.get().tid);
    if let Some(tid) = lock.owner() {
        let ledger = held::all().find(|(other, _)| *other == tid).map(|(_, ledger)| ledger);
        let entry = ledger.and_then(|ledger| ledger.find(lock.address));
        let is_foreign = ledger.is_none() && lock.may_be_shared();
        record_holder(thread, lock, (tid, is_foreign), entry, frame.hook, now);
    } else if is_first
        && lock.kind != LockKind::Mutex
        && let Some((tid, entry)) =
            held::all().find_map(|(tid, ledger)| Some((tid, ledger.find(lock.address)?)))
        && (tid != own_tid || lock.kind != LockKind::Read)
    {
        record_holder(thread, lock, (tid, false), Some(entry), frame.hook, now);
    }
    wait
}

pub fn end_wait(thread: &Thread, frame: &Frame, wait: Wait, lock: Lock, result: i32) {
    thread.waits.leave_queue();
    if matches!(result, libc::EDEADLK | libc::EINVAL | libc::EAGAIN) {
        return wait.withdraw(thread, frame);
    }
    wait.end(thread, frame);
    if let Some(ledger) = held::own().filter(|_| is_taken(result)) {
        ledger.earn_stamps();
        ledger.push(lock.address, frame.hook, frame.caller);
        ledger.find(lock.address).inspect(|entry| announce(thread, entry));
    }
}

/// For a thread that is about to wait, perhaps for ever, with all the locks that it holds.
pub fn before_blocking(thread: &Thread, now: Ticks) {
    let Some(ledger) = held::own() else { return };
    ledger.earn_stamps();
    for entry in ledger.entries() {
        entry.set_since(Some(held_since(entry.lock(), Some(entry), now)));
        announce(thread, entry);
    }
}

/// Tells that this thread holds a lock, if others are waiting for it. Their waiting also shows that
/// the lock's memory is still there.
pub fn announce(thread: &Thread, entry: &Entry) {
    let (lock, tid) = (entry.lock(), thread.owner.get().tid);
    if waiters::of(lock.address).is_some_and(|queue| queue.is_exactly_for(lock.address))
        && lock.owner().map_or(lock.kind != LockKind::Mutex, |owner| owner == tid)
        && thread.spool().records(Channel::Locks)
        && let Some((hook, _)) = entry.site()
    {
        record_holder(thread, lock, (tid, false), Some(entry), hook, thread.now());
    }
}

/// Without an `entry`, the row is named after `hook` and has no site.
fn record_holder(
    thread: &Thread,
    lock: Lock,
    (tid, is_foreign): (u32, bool),
    entry: Option<&Entry>,
    hook: &'static Hook,
    at: Ticks,
) {
    let (hook, caller) = entry.and_then(Entry::site).unwrap_or((hook, 0));
    let start = held_since(lock, entry, at);
    let holder = |site, file| Holder { site, file, is_foreign: is_foreign.into(), tid, start, at };
    record::append_at_site(thread, (&hook.function, caller), &subject(lock), Loss::Detail, holder);
}

/// Calls one of glibc's `trylock`s, which never block and are no cancellation points.
#[inline(always)]
fn attempt(hook: &Hook, address: usize) -> i32 {
    // SAFETY: that is its type, and the program has passed the address to such a function.
    unsafe { core::mem::transmute::<usize, extern "C" fn(usize) -> i32>(hook.real())(address) }
}

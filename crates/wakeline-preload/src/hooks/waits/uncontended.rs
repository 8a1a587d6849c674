//! The shortest way through a lock and an unlock that nobody else wants: a program may make a hundred
//! million a second. All that is not plain is left, untouched, to [`super::locks`].

use super::glibc::{Lock, LockKind};
use super::locks::{attempt, may_have_waiters, trying};
use super::{Call, Deadline, held};
use crate::arch;
use crate::hooks::Hook;

const KINDS: [LockKind; 4] = [LockKind::Mutex, LockKind::Read, LockKind::Write, LockKind::Spin];

/// A function for each kind, so that none has to ask.
macro_rules! route_for {
    ($kind:expr, $function:ident) => {{
        let routes = [
            route_to!($function::<0>),
            route_to!($function::<1>),
            route_to!($function::<2>),
            route_to!($function::<3>),
        ];
        KINDS.into_iter().zip(routes).find(|(kind, _)| *kind == $kind).map(|(_, route)| route)
    }};
}

pub fn route(call: Call, hook: &Hook) -> Option<usize> {
    match call {
        _ if !hook.is_glibc() => None,
        Call::Lock(kind, Deadline::None) if trying(kind).resolved().is_glibc() => route_for!(kind, lock),
        Call::Unlock(kind) => route_for!(kind, unlock),
        _ => None,
    }
}

extern "C" fn lock<const KIND: usize>(
    address: usize,
    second: usize,
    third: usize,
    hook: &'static Hook,
    caller: usize,
) -> i32 {
    let lock = Lock { kind: KINDS[KIND], address };
    if let Some(ledger) = held::own()
        && lock.is_safe_to_try()
        && ledger.push_plainly(address, hook, caller)
    {
        // With one thread glibc locks without an atomic instruction, but it tries with one.
        if held::is_alone() && lock.is_free_private_mutex() {
            return attempt(hook, address);
        }
        return try_first::<KIND>(address, ledger, hook, caller);
    }
    // SAFETY: they are as they came.
    unsafe { arch::resume_quick(address, second, third, hook, caller) }
}

/// Apart, because only this path has registers to save.
#[inline(never)]
extern "C" fn try_first<const KIND: usize>(
    address: usize,
    ledger: &held::Ledger,
    hook: &'static Hook,
    caller: usize,
) -> i32 {
    if attempt(trying(KINDS[KIND]), address) == 0 {
        return 0;
    }
    ledger.pop_latest(address);
    // SAFETY: a lock without a deadline has no other argument.
    unsafe { arch::resume_quick(address, 0, 0, hook, caller) }
}

extern "C" fn unlock<const KIND: usize>(
    address: usize,
    second: usize,
    third: usize,
    hook: &'static Hook,
    caller: usize,
) -> i32 {
    if !may_have_waiters(Lock { kind: KINDS[KIND], address })
        && held::own().is_some_and(|ledger| ledger.pop_latest(address))
    {
        return attempt(hook, address);
    }
    // SAFETY: they are as they came.
    unsafe { arch::resume_quick(address, second, third, hook, caller) }
}

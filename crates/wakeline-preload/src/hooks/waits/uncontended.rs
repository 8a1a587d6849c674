//! The shortest way through a lock and an unlock that nobody else wants: a program may make a hundred
//! million a second. All that is not plain is left, untouched, to [`super::locks`], which also says
//! why these steps are right.
//!
//! They are assembly so that no branch is taken and no register saved: compiled, they cost twice as much.

use super::glibc::{LockKind, mutex, rwlock};
use super::held::{self, Entry, Ledger};
use super::locks::trying;
use super::{Call, Deadline, waiters};
use crate::arch::quick_trampoline;
use crate::hooks::{Hook, table};
use crate::thread::Thread;
use core::mem::offset_of;

const _: () = assert!(size_of::<Entry>() == 1 << 5 && offset_of!(Ledger, entries) == 0);

macro_rules! lock {
    ($try:ident, is_mutex: $is_mutex:literal) => {{
        #[unsafe(naked)]
        unsafe extern "C" fn lock() {
            lock_code!(
                ledger = const offset_of!(Thread, waits.ledger),
                depth = const offset_of!(Ledger, depth),
                stamps_left = const offset_of!(Ledger, stamps_left),
                entries = const held::ENTRIES,
                address = const offset_of!(Entry, address),
                hook = const offset_of!(Entry, hook),
                caller = const offset_of!(Entry, caller),
                since = const offset_of!(Entry, since),
                is_mutex = const $is_mutex as u8,
                flags = const 4 * mutex::FLAGS,
                unsafe_to_try = const mutex::UNSAFE_TO_TRY,
                shared = const mutex::SHARED,
                real = const offset_of!(Hook, real),
                ledgers_used = sym held::USED,
                try = sym table::$try::HOOK,
                quick = sym quick_trampoline,
            )
        }
        lock as *const ()
    }};
}

/// Any of `$marks` in one of the lock's `$word`s may mean that it is wanted.
macro_rules! unlock {
    ($marks:expr, $first_word:expr, $last_word:expr) => {{
        #[unsafe(naked)]
        unsafe extern "C" fn unlock() {
            unlock_code!(
                first = const 4 * $first_word,
                last = const 4 * $last_word,
                marks = const $marks as i32,
                multiplier = const crate::hash::MULTIPLIER,
                bucket_shift = const waiters::BUCKET_SHIFT,
                ledger = const offset_of!(Thread, waits.ledger),
                depth = const offset_of!(Ledger, depth),
                entries = const held::ENTRIES,
                address = const offset_of!(Entry, address),
                real = const offset_of!(Hook, real),
                table = sym waiters::TABLE,
                quick = sym quick_trampoline,
            )
        }
        unlock as *const ()
    }};
}

pub fn route(call: Call, hook: &Hook) -> Option<usize> {
    let route = match call {
        _ if !hook.is_glibc() => return None,
        Call::Lock(kind, Deadline::None) if trying(kind).resolved().is_glibc() => match kind {
            LockKind::Mutex => lock!(pthread_mutex_trylock, is_mutex: true),
            LockKind::Read => lock!(pthread_rwlock_tryrdlock, is_mutex: false),
            LockKind::Write => lock!(pthread_rwlock_trywrlock, is_mutex: false),
            LockKind::Spin => lock!(pthread_spin_trylock, is_mutex: false),
        },
        Call::Unlock(LockKind::Mutex) => {
            unlock!(mutex::WANTED | libc::FUTEX_WAITERS, mutex::STATE, mutex::STATE)
        }
        Call::Unlock(LockKind::Spin) => unlock!(i32::MIN, 0, 0),
        Call::Unlock(_) => unlock!(rwlock::FUTEX_USED, rwlock::PHASE_FUTEX, rwlock::WRITERS_FUTEX),
        _ => return None,
    };
    Some(route as usize)
}

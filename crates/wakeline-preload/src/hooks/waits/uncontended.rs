//! The shortest way through a lock and an unlock that nobody else wants: a program may make a hundred
//! million a second. Each is a route, and so has its hook in r11 and its caller in r10. All that is not
//! plain is left, untouched, to [`super::locks`], which also says why these steps are right.
//!
//! They are assembly so that no branch is taken and no register saved: compiled, they cost twice as much.

use super::glibc::{LockKind, mutex, rwlock};
use super::held::{self, Entry, Ledger};
use super::locks::trying;
use super::{Call, Deadline, waiters};
use crate::arch::quick_trampoline;
use crate::hooks::{Hook, table};
use crate::thread::Thread;
use core::arch::naked_asm;
use core::mem::offset_of;

const _: () =
    assert!(cfg!(target_arch = "x86_64") && size_of::<Entry>() == 1 << 5 && offset_of!(Ledger, entries) == 0);

/// Puts the thread's ledger in rax, and gives up if it has none.
macro_rules! find_ledger {
    () => {
        "mov rax, [rip + wakeline_thread@GOTTPOFF]; mov rax, fs:[rax + {ledger}]; test rax, rax; jz {quick}"
    };
}

macro_rules! lock {
    ($try:ident, is_mutex: $is_mutex:literal) => {{
        #[unsafe(naked)]
        unsafe extern "C" fn lock() {
            naked_asm!(
                ".cfi_startproc",
                find_ledger!(),
                // As `Ledger::push` does, unless the ledger is full or the time is to be noted.
                "mov rcx, [rax + {depth}]; cmp rcx, {entries}; jae {quick}",
                "cmp dword ptr [rax + {stamps_left}], 0; jne {quick}",
                "lea rdx, [rcx + 1]; mov [rax + {depth}], rdx; shl ecx, 5",
                "mov [rax + rcx + {address}], rdi; mov [rax + rcx + {hook}], r11",
                "mov [rax + rcx + {caller}], r10; mov qword ptr [rax + rcx + {since}], 0",
                ".if {is_mutex}",
                "test byte ptr [rdi + {flags}], {unsafe_to_try}; jnz 4f",
                "cmp qword ptr [rip + {ledgers_used}], 1; jbe 3f",
                ".endif",
                "2: push rdi; .cfi_adjust_cfa_offset 8",
                "push r10; .cfi_adjust_cfa_offset 8",
                "push r11; .cfi_adjust_cfa_offset 8",
                "call [rip + {try} + {real}]; test eax, eax; jnz 5f",
                "add rsp, 24; .cfi_adjust_cfa_offset -24",
                "ret",
                // With one thread glibc locks without an atomic instruction, but it tries with one.
                "3: test byte ptr [rdi + {flags}], {shared}; jnz 2b",
                "4: cmp dword ptr [rdi], 0; jne 6f",
                "jmp [r11 + {real}]",
                ".cfi_adjust_cfa_offset 24",
                "5: pop r11; .cfi_adjust_cfa_offset -8",
                "pop r10; .cfi_adjust_cfa_offset -8",
                "pop rdi; .cfi_adjust_cfa_offset -8",
                find_ledger!(),
                // It is taken, so the entry goes again. The depth stays at zero or above.
                "6: cmp qword ptr [rax + {depth}], 1; adc qword ptr [rax + {depth}], -1; jmp {quick}",
                ".cfi_endproc",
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
            naked_asm!(
                ".cfi_startproc",
                "test dword ptr [rdi + {first}], {marks}; jnz {quick}",
                ".if {last} != {first}",
                "test dword ptr [rdi + {last}], {marks}; jnz {quick}",
                ".endif",
                // Whether the bucket of waiters has a ticket, in the low half of any of its queues.
                "movabs rcx, {multiplier}; imul rcx, rdi; shr rcx, {bucket_shift}; shl ecx, 6",
                "lea rdx, [rip + {table}]; mov eax, [rdx + rcx]",
                "or eax, [rdx + rcx + 16]; or eax, [rdx + rcx + 32]; or eax, [rdx + rcx + 48]",
                "test ax, ax; jnz {quick}",
                find_ledger!(),
                "mov rcx, [rax + {depth}]; dec rcx; cmp rcx, {entries}; jae {quick}",
                "imul edx, ecx, 32; cmp [rax + rdx + {address}], rdi; jne {quick}",
                "mov [rax + {depth}], rcx",
                "jmp [r11 + {real}]",
                ".cfi_endproc",
                first = const 4 * $first_word,
                last = const 4 * $last_word,
                marks = const $marks as i32,
                multiplier = const waiters::MULTIPLIER,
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

//! Calls that wait for another thread, a process, a descriptor or the clock, and calls that end a wait.
//!
//! Most calls on locks, conditions and semaphores neither wait nor wake. [`quick`] tells those apart
//! before the trampoline, with no clock, gate or record, and [`uncontended`] the commonest of them
//! sooner still.

mod conditions;
mod epoll;
mod glibc;
mod held;
mod locks;
mod old_glibc;
mod polls;
mod row;
mod semaphores;
mod uncontended;
mod waiters;

pub use glibc::LockKind;
pub use polls::{Timeout, Watch};
pub use row::Wait;

use super::{Frame, Hook, Shape, Then};
use crate::memory::Reader;
use crate::record::{self, Object, Subject};
use crate::thread::{self, Thread};
use crate::{arch, descriptors, sys};
use core::cell::Cell;
use glibc::Lock;
use wakeline_spool::Channel;

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Call {
    Lock(LockKind, Deadline),
    TryLock(LockKind),
    Unlock(LockKind),
    ConditionWait,
    ConditionWake {
        all: bool,
    },
    SemaphoreWait(Deadline),
    SemaphorePost,
    Barrier,
    Join {
        blocks: bool,
    },
    FutexWait,
    FutexWake,
    Sleep,
    Poll(Watch, Timeout),
    Accept,
    Connect,
    /// `epoll_ctl`
    EpollControl,
    /// Returns shared memory that the C library has mapped itself, of at most this size.
    MapsShared {
        bytes: usize,
    },
    /// `pthread_cancel`
    Cancel,
}

impl Call {
    fn channel(self) -> Channel {
        match self {
            Self::Lock(..) | Self::TryLock(_) | Self::Unlock(_) => Channel::Locks,
            Self::Barrier => Channel::Barriers,
            Self::Join { .. } => Channel::Joins,
            _ => Channel::Waits,
        }
    }

    /// Whether its calls may go straight to the real function. `accept` also hands out a descriptor.
    pub(super) fn is_needless(self) -> bool {
        !matches!(self, Self::Accept)
            && thread::current().is_some_and(|thread| !thread.spool().is_enabled(self.channel()))
    }

    /// Where its calls go first, if not to the trampoline.
    pub(super) fn quick_route(self, hook: &Hook) -> Option<usize> {
        let is_quick = self.channel() == Channel::Locks
            || matches!(self, Self::ConditionWake { .. } | Self::SemaphoreWait(_) | Self::SemaphorePost);
        // The shortest way knows only today's marks of a lock that is wanted.
        let has_old_marks = matches!(self, Self::Unlock(kind) if old_glibc::rwlock::applies(kind));
        uncontended::route(self, hook)
            .filter(|_| !has_old_marks)
            .or(is_quick.then_some(arch::quick_trampoline as *const () as usize))
    }
}

/// The arguments after the first.
#[derive(Clone, Copy)]
pub enum Deadline {
    None,
    Realtime,
    /// A clock, and then the time.
    OnClock,
}

impl Deadline {
    /// glibc may refuse one that is not, even where it need not wait.
    #[inline(always)]
    fn is_valid(self, second: usize, third: usize) -> bool {
        #[inline(never)]
        fn is_time(address: usize) -> bool {
            let time = Reader::default().value::<libc::timespec>(address);
            time.is_some_and(|time| (0..1_000_000_000).contains(&time.tv_nsec))
        }
        match self {
            Self::None => true,
            Self::Realtime => is_time(second),
            Self::OnClock => {
                matches!(second as i32, libc::CLOCK_REALTIME | libc::CLOCK_MONOTONIC) && is_time(third)
            }
        }
    }
}

/// All zeros is a thread that has no ledger and waits for nothing.
pub struct ThreadState {
    ledger: Cell<Option<&'static held::Ledger>>,
    /// For a thread that is cancelled while it waits.
    waiting: Cell<Option<&'static waiters::Queue>>,
}

impl ThreadState {
    pub fn start(&self, tid: u32) {
        self.ledger.set(held::Ledger::claim(tid));
        self.waiting.set(None);
    }

    pub fn end(&self) {
        self.ledger.take().inspect(|ledger| ledger.give_back());
        self.leave_queue();
    }

    fn join_queue(&self, address: usize, thread: &Thread) {
        // A signal handler has interrupted the last wait, or jumped out of it.
        self.leave_queue();
        self.waiting.set(Some(waiters::join(address, thread.now())));
    }

    fn leave_queue(&self) {
        self.waiting.take().inspect(|queue| queue.leave());
    }
}

/// In a forked child.
pub fn forget_other_threads() {
    held::forget_all();
    waiters::forget_all();
}

/// Returned in two registers.
#[repr(C)]
pub struct Quick {
    /// The call's result, or the function to go on to.
    value: usize,
    is_result: bool,
}

impl Quick {
    fn result(value: i32) -> Self {
        Self { value: value as usize, is_result: true }
    }

    fn unrecorded(hook: &Hook) -> Self {
        Self { value: hook.real(), is_result: false }
    }

    fn recorded() -> Self {
        Self { value: arch::trampoline as *const () as usize, is_result: false }
    }

    fn recorded_if(is_recorded: bool, hook: &Hook) -> Self {
        if is_recorded { Self::recorded() } else { Self::unrecorded(hook) }
    }
}

/// # Safety
/// Only the quick trampoline calls it, with the program's own arguments.
pub unsafe extern "C" fn quick(
    address: usize,
    second: usize,
    third: usize,
    hook: &'static Hook,
    caller: usize,
) -> Quick {
    let lock = |kind| Lock { kind, address };
    match hook.shape {
        Shape::Wait(Call::Lock(kind, deadline)) => {
            locks::lock(lock(kind), deadline.is_valid(second, third), hook, caller)
        }
        Shape::Wait(Call::TryLock(kind)) => locks::try_lock(lock(kind), hook, caller),
        Shape::Wait(Call::Unlock(kind)) => locks::unlock(lock(kind), hook, caller),
        Shape::Wait(Call::ConditionWake { all }) => {
            Quick::recorded_if(conditions::wakes_anyone(address, all, hook), hook)
        }
        Shape::Wait(Call::SemaphoreWait(deadline)) => {
            semaphores::wait(address, deadline.is_valid(second, third), hook)
        }
        Shape::Wait(Call::SemaphorePost) => Quick::recorded_if(glibc::Semaphore(address).has_waiters(), hook),
        _ => Quick::unrecorded(hook),
    }
}

pub type Notes = Wait;

#[inline(never)]
pub(super) fn enter(thread: &Thread, frame: &mut Frame, call: Call) -> Then {
    let (address, is_on) = (frame.argument(0), thread.spool().records(call.channel()));
    let begin = |object| Wait::begin(thread, frame, Subject::Object(object));
    let futex = || Subject::Object(Object::at(address, frame.int(1) & libc::FUTEX_PRIVATE_FLAG == 0));
    let wait = match call {
        Call::EpollControl => return epoll::note_control(frame),
        Call::Cancel => return semaphores::expect_cancellation(),
        Call::Lock(kind, _) if is_on => locks::begin_wait(thread, frame, Lock { kind, address }),
        Call::ConditionWait => conditions::begin_wait(thread, frame, is_on),
        Call::Accept | Call::Connect if is_on => {
            Wait::begin(thread, frame, polls::subject(thread, Some(frame.int(0))))
        }
        Call::Lock(..) | Call::MapsShared { .. } | Call::Accept => Wait::Unrecorded,
        _ if !is_on => return Then::Jump,
        Call::TryLock(_) | Call::Unlock(_) | Call::Connect => return Then::Jump,
        Call::ConditionWake { .. } => begin(conditions::object(address, frame.hook)),
        Call::SemaphoreWait(_) | Call::SemaphorePost => {
            begin(Object::at(address, glibc::Semaphore(address).is_shared()))
        }
        Call::Barrier => {
            let barrier = glibc::Barrier(address);
            let subject = Subject::Object(Object::at(address, barrier.is_shared()));
            Wait::begin_round(thread, frame, subject, barrier.round())
        }
        Call::Join { blocks } => Wait::begin_if(blocks, thread, frame, joined(address)),
        Call::FutexWait => Wait::begin(thread, frame, futex()),
        // Only its result tells whether anyone was waiting.
        Call::FutexWake => Wait::begin_if(false, thread, frame, futex()),
        Call::Sleep => Wait::begin(thread, frame, Subject::Nothing),
        Call::Poll(watch, timeout) => polls::begin_wait(thread, frame, watch, timeout),
    };
    frame.notes.wait = wait;
    Then::Return
}

#[inline(never)]
pub(super) fn leave(thread: &Thread, frame: &Frame, wait: Wait, call: Call, result: isize) {
    let status = result as i32;
    match call {
        Call::Lock(kind, _) => {
            locks::end_wait(thread, frame, wait, Lock { kind, address: frame.argument(0) }, status)
        }
        Call::ConditionWait => conditions::end_wait(thread, frame, wait),
        Call::Poll(watch, _) => polls::end_wait(thread, frame, wait, watch, status),
        Call::Accept if status < 0 && *sys::errno() == libc::EAGAIN => wait.withdraw(thread, frame),
        Call::Accept => {
            wait.end(thread, frame);
            descriptors::forget(thread, status);
        }
        Call::MapsShared { bytes } => record::forget_mappings(result as usize, bytes),
        Call::Join { .. } if status != 0 => wait.end_in_vain(thread, frame),
        Call::FutexWait if status < 0 && !matches!(*sys::errno(), libc::ETIMEDOUT | libc::EINTR) => {
            wait.withdraw(thread, frame)
        }
        // Each counts those that it has woken, but for an unlock.
        Call::FutexWake
            if status < i32::from(frame.int(1) & libc::FUTEX_CMD_MASK != libc::FUTEX_UNLOCK_PI) => {}
        _ => wait.end(thread, frame),
    }
}

/// The kernel clears a thread's id when it ends, but our own note of it lasts until it is joined.
fn joined(handle: usize) -> Subject {
    let mut reader = Reader::default();
    let state = arch::thread_storage_of(handle) as usize;
    let tid = reader.can_read(handle).then(|| {
        super::threads::tid_of(handle).or_else(|| {
            let owner: wakeline_spool::Owner = reader.value(state + core::mem::offset_of!(Thread, owner))?;
            Some(owner.tid).filter(|tid| *tid != 0)
        })
    });
    tid.flatten().map_or(Subject::Nothing, |tid| Subject::Object(Object::Thread(tid)))
}

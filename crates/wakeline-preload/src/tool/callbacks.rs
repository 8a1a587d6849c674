//! Choosing and making the callbacks of one call.

use super::api::{CONTEXTS, SUBSCRIPTIONS};
use crate::sys::{self, syscall};
use crate::thread::Thread;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32};
use wakeline_spool::plugin::Function;
use wakeline_spool::tool::*;
use wakeline_spool::{Family, Op};

const MAX_NAME_BYTES: usize = 255;
/// How long an exit waits for other threads to leave their callbacks.
const PATIENCE_MS: usize = 1000;

static HAS_FINISHED: AtomicBool = AtomicBool::new(false);
static THREADS_IN_CALLBACKS: AtomicU32 = AtomicU32::new(0);

/// A C string.
#[derive(Clone, Copy)]
pub struct Text<const BYTES: usize>([u8; BYTES]);
pub type Name = Text<{ MAX_NAME_BYTES + 1 }>;

impl<const BYTES: usize> Text<BYTES> {
    pub fn of(text: &[u8]) -> Self {
        let mut bytes = [0; BYTES];
        bytes.iter_mut().take(BYTES - 1).zip(text).for_each(|(place, byte)| *place = *byte);
        Self(bytes)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// `text` too ends at its first zero, if it has one.
    fn is(&self, text: &[u8]) -> bool {
        let theirs = text.iter().take(BYTES - 1).take_while(|byte| **byte != 0);
        self.0.iter().take_while(|byte| **byte != 0).eq(theirs)
    }
}

/// `None` for a function that has no callbacks.
pub fn domain_of(function: &Function) -> Option<u32> {
    match function.family {
        Family::Posix | Family::Stdio => (function.op != Op::Other).then_some(DOMAIN_IO),
        Family::Pthread | Family::Os => Some(DOMAIN_WAIT),
        Family::Mpi | Family::MpiIo => Some(DOMAIN_MPI),
        Family::Cuda | Family::Hip => Some(DOMAIN_GPU),
        _ => None,
    }
}

/// One end of a call or a region.
pub struct Event<'a> {
    pub domain: u32,
    pub phase: u32,
    pub api: &'static str,
    pub op: &'static str,
    pub name: &'a [u8],
    pub caller: usize,
    pub layout: u32,
    pub arguments: *const usize,
    pub result: Option<isize>,
}

impl Event<'static> {
    pub fn of(function: &'static Function, phase: u32) -> Self {
        Self {
            domain: domain_of(function).unwrap_or(0),
            phase,
            api: function.family.name(),
            op: function.op.name(),
            name: function.name.as_bytes(),
            caller: 0,
            layout: LAYOUT_WORDS,
            arguments: core::ptr::null(),
            result: None,
        }
    }
}

/// What a call keeps from its entry to its exit.
#[derive(Clone, Copy)]
pub struct Visit {
    /// A bit for each subscription that gets the callbacks.
    chosen: u64,
    function: Option<&'static Function>,
    scratch: [u64; MAX_TOOLS],
}

impl Visit {
    pub const NONE: Self = Self { chosen: 0, function: None, scratch: [0; MAX_TOOLS] };

    pub(super) fn choose(event: &Event) -> Self {
        let wanting = SUBSCRIPTIONS.shown().iter().enumerate().filter(|(_, wish)| {
            wish.domain == event.domain
                && CONTEXTS.is_started(wish.context)
                && wish.name.as_ref().is_none_or(|name| name.is(event.name))
        });
        Self { chosen: wanting.map(|(place, _)| 1 << place).sum(), ..Self::NONE }
    }

    pub fn is_wanted(&self) -> bool {
        self.chosen != 0
    }

    /// Makes the entry callbacks of a function whose arguments are words.
    pub fn enter(thread: &Thread, function: &'static Function, caller: usize, arguments: &[usize]) -> Self {
        let event = Event { caller, arguments: arguments.as_ptr(), ..Event::of(function, PHASE_ENTER) };
        let mut visit = Self { function: Some(function), ..Self::choose(&event) };
        if !visit.is_wanted() || !thread.spool().records(function.family.channel()) {
            return Self::NONE;
        }
        thread.as_tool(|| visit.tell(&event));
        visit
    }

    pub fn leave(mut self, thread: &Thread, caller: usize, arguments: &[usize], result: isize) {
        if let Some(function) = self.function {
            let (arguments, result) = (arguments.as_ptr(), Some(result));
            thread.as_tool(|| {
                self.tell(&Event { caller, arguments, result, ..Event::of(function, PHASE_EXIT) })
            });
        }
    }

    /// Only within [`Thread::as_tool`]. Exits come in the reverse order of entries, so that tools nest.
    pub(super) fn tell(&mut self, event: &Event) {
        let (api, op) = (Text::<16>::of(event.api.as_bytes()), Text::<16>::of(event.op.as_bytes()));
        let (name, errno, subscriptions) = (Name::of(event.name), *sys::errno(), SUBSCRIPTIONS.shown());
        let mut left = self.chosen;
        THREADS_IN_CALLBACKS.fetch_add(1, SeqCst);
        while left != 0 && !HAS_FINISHED.load(SeqCst) {
            let place = if event.phase == PHASE_ENTER { left.trailing_zeros() } else { left.ilog2() };
            left ^= 1 << place;
            let subscription = &subscriptions[place as usize];
            let call = Call {
                size: size_of::<Call>(),
                domain: event.domain,
                phase: event.phase,
                api: api.0.as_ptr().cast(),
                name: name.0.as_ptr().cast(),
                op: op.0.as_ptr().cast(),
                caller: event.caller,
                arguments: event.arguments,
                result: event.result.as_ref().map_or(core::ptr::null(), core::ptr::from_ref),
                scratch: &raw mut self.scratch[subscription.tool],
                layout: event.layout,
            };
            *sys::errno() = errno;
            // SAFETY: the header's contract.
            unsafe { (subscription.callback)(&call, subscription.data) };
        }
        // It is zero already in the child of a callback that has forked.
        let _ = THREADS_IN_CALLBACKS.fetch_update(SeqCst, SeqCst, |threads| threads.checked_sub(1));
    }
}

pub fn has_finished() -> bool {
    HAS_FINISHED.load(Relaxed)
}

/// Makes no more callbacks, and waits for those that run.
pub fn finish() {
    HAS_FINISHED.store(true, SeqCst);
    let pause = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
    for _ in (0..PATIENCE_MS).take_while(|_| THREADS_IN_CALLBACKS.load(SeqCst) != 0) {
        // SAFETY: the kernel only reads `pause`.
        let _ = unsafe { syscall!(SYS_nanosleep, &raw const pause, 0) };
    }
}

/// In the child of a fork.
pub fn forget_other_threads() {
    if THREADS_IN_CALLBACKS.load(Relaxed) != 0 {
        THREADS_IN_CALLBACKS.store(0, Relaxed);
    }
}

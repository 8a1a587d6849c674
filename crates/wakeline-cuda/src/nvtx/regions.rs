//! Turns pushes, pops, starts, ends and marks into records.
//!
//! An end is recorded exactly if its begin was, whatever the gate has done in between.

use super::event::Event;
use super::names::{self, Domain};
use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use wakeline_gpu::spool;
use wakeline_spool::plugin::Loss;
use wakeline_spool::record::{Fixed, Mark, RangeBegin, RangeEnd, RegionBegin, RegionEnd};
use wakeline_spool::{Channel, Source, Ticks};

const SOURCE: Source = Source::Nvtx;
/// What push and pop return in place of a depth when they fail.
const FAILED: c_int = -1;

/// A range's id is a serial number and, in its lowest two bits, whether it holds the gate open and
/// whether its start was recorded.
static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);
/// Ranges before this one were started by the process that forked us.
static FIRST_OWN_SERIAL: AtomicU64 = AtomicU64::new(1);

/// Rust's thread-locals are destroyed before `atexit` handlers and C++ destructors, which still pop ranges.
static THREAD_KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

#[derive(Default)]
struct Thread {
    /// The pushed ranges of all domains, oldest first.
    open: Vec<Pushed>,
    text: Vec<u8>,
}

struct Pushed {
    domain: u32,
    depth: c_int,
    is_recorded: bool,
    holds_gate: bool,
}

/// False if the process has no thread-specific key left.
pub fn prepare() -> bool {
    let create_key = || {
        let mut key = 0;
        // SAFETY: the handlers have the types that glibc expects.
        let is_ready = unsafe {
            libc::pthread_key_create(&mut key, Some(free_thread)) == 0
                && libc::pthread_atfork(None, None, Some(disown_open_ranges)) == 0
        };
        is_ready.then_some(key)
    };
    THREAD_KEY.get_or_init(create_key).is_some()
}

pub fn mark(domain: Option<&Domain>, event: Event) {
    with_thread(|thread| thread.begin(domain, &event, |at| Mark { source: SOURCE, at }));
}

pub fn start(domain: Option<&Domain>, event: Event) -> u64 {
    let (id, holds_gate) = (NEXT_SERIAL.fetch_add(1, Ordering::Relaxed), hold_gate(&event));
    let is_recorded =
        with_thread(|thread| thread.begin(domain, &event, |at| RangeBegin { source: SOURCE, id, at }));
    id << 2 | u64::from(holds_gate) << 1 | u64::from(is_recorded == Some(true))
}

pub fn end(range: u64) {
    let (id, holds_gate, is_recorded) = (range >> 2, range & 2 != 0, range & 1 != 0);
    if id >= FIRST_OWN_SERIAL.load(Ordering::Relaxed) {
        finish(is_recorded, holds_gate, |at| RangeEnd { source: SOURCE, id, at });
    }
}

pub fn push(domain: Option<&Domain>, event: Event) -> c_int {
    let number = names::number_of(domain);
    let push = |thread: &mut Thread| {
        let depth = thread.open.iter().rfind(|open| open.domain == number).map_or(0, |open| open.depth + 1);
        let record = |at| RegionBegin { source: SOURCE, domain: narrow(number), depth: narrow(depth), at };
        let holds_gate = hold_gate(&event);
        let is_recorded = thread.begin(domain, &event, record);
        thread.open.push(Pushed { domain: number, depth, is_recorded, holds_gate });
        depth
    };
    with_thread(push).unwrap_or(FAILED)
}

pub fn pop(domain: Option<&Domain>) -> c_int {
    let number = names::number_of(domain);
    let pop = |thread: &mut Thread| {
        let newest = thread.open.iter().rposition(|open| open.domain == number)?;
        Some(thread.open.remove(newest))
    };
    let Some(Pushed { depth, is_recorded, holds_gate, .. }) = with_thread(pop).flatten() else {
        return FAILED;
    };
    finish(is_recorded, holds_gate, |at| RegionEnd {
        source: SOURCE,
        domain: narrow(number),
        depth: narrow(depth),
        at,
    });
    depth
}

impl Thread {
    /// Whether the record reached the spool.
    fn begin<R: Fixed>(
        &mut self,
        domain: Option<&Domain>,
        event: &Event,
        record: impl Fn(Ticks) -> R,
    ) -> bool {
        spool::recording(Channel::Regions).is_some_and(|recorder| {
            let text = event.label(domain, &mut self.text);
            recorder.append(&record((recorder.now)()), text, Loss::Event)
        })
    }
}

fn hold_gate(event: &Event) -> bool {
    spool::recorder().is_some_and(|recorder| recorder.region_begins(event.name()))
}

fn finish<R: Fixed>(is_recorded: bool, holds_gate: bool, record: impl Fn(Ticks) -> R) {
    let Some(recorder) = spool::recorder() else { return };
    if is_recorded {
        recorder.append(&record((recorder.now)()), b"", Loss::Detail);
    }
    if holds_gate {
        (recorder.region_ends)();
    }
}

fn narrow(number: impl TryInto<u16>) -> u16 {
    number.try_into().unwrap_or(u16::MAX)
}

/// `None` inside a signal handler that interrupted NVTX on this thread.
fn with_thread<T>(action: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    let key = (*THREAD_KEY.get()?)?;
    // SAFETY: the key holds null or this thread's own box, which only `free_thread` frees.
    let thread = unsafe {
        let mut thread = libc::pthread_getspecific(key).cast::<RefCell<Thread>>();
        if thread.is_null() {
            thread = Box::into_raw(Box::default());
            libc::pthread_setspecific(key, thread.cast());
        }
        &*thread
    };
    thread.try_borrow_mut().ok().map(|mut thread| action(&mut thread))
}

unsafe extern "C" fn free_thread(thread: *mut c_void) {
    // SAFETY: glibc passes the box from `with_thread`, and has already cleared the key.
    let thread = unsafe { Box::from_raw(thread.cast::<RefCell<Thread>>()) }.into_inner();
    for _ in thread.open.iter().filter(|open| open.holds_gate) {
        spool::recorder().inspect(|recorder| (recorder.region_ends)());
    }
}

/// A forked child keeps its depths, but the ranges that it inherits are the parent's to end.
extern "C" fn disown_open_ranges() {
    let _errno = wakeline_gpu::errno::Preserved::new();
    FIRST_OWN_SERIAL.store(NEXT_SERIAL.load(Ordering::Relaxed), Ordering::Relaxed);
    with_thread(|thread| {
        thread.open.iter_mut().for_each(|open| (open.is_recorded, open.holds_gate) = (false, false))
    });
}

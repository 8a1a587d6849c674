//! How a vendor's library records: through the preloaded library, which owns the spool.
//! Both come from one build, so this table is internal and has no version.

use crate::record::{Call, Fixed};
use crate::{Channel, Family, GPU_REQUEST_BYTES, Op, Ticks};
use core::ffi::CStr;

/// The preloaded library exports a function of this name and of type [`FindRecorder`].
pub const RECORDER_SYMBOL: &CStr = c"wakeline_internal_recorder";

/// Gives `None` if this process is not being recorded.
pub type FindRecorder = extern "C" fn() -> Option<&'static Recorder>;

/// The name of a thread that runs only because the process is recorded. Its calls and waits are left out.
pub const TOOL_THREAD: &CStr = c"wakeline-tool";

/// The domain in which our callback for HIP's hook is told that another tracer is about to take it.
pub const HIP_HOOK_TAKEN: u32 = u32::MAX;

/// The most return addresses that a call's site may have.
pub const MAX_CALLERS: usize = 12;

/// A function whose calls are recorded. Its address identifies it, so it must never move.
#[repr(C)]
pub struct Function {
    pub name: &'static str,
    pub family: Family,
    pub op: Op,
}

/// A call between its entry and its return.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct OpenCall {
    pub call: Call,
    /// Where the record lies, or zero if it was not recorded.
    pub place: u64,
}

impl OpenCall {
    pub const UNRECORDED: Self = Self {
        call: Call { site: 0, file: 0, errno: 0, start: Ticks(0), position: 0, bytes: 0, end: Ticks(0) },
        place: 0,
    };
}

/// What it means if a record finds no room.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Loss {
    /// A row is missing.
    Event,
    /// A row lacks something, such as its end.
    Detail,
}

/// Each function may be called from any thread, and leaves `errno` alone.
#[repr(C)]
pub struct Recorder {
    pub now: extern "C" fn() -> Ticks,
    /// Whether such events are being recorded now. Only `enter` asks by itself.
    pub records: extern "C" fn(Channel) -> bool,
    pub gpu_request: extern "C" fn() -> Option<&'static [u8; GPU_REQUEST_BYTES]>,
    /// Starts or stops the recording.
    pub switch: extern "C" fn(on: bool),
    pub region_begins_raw: unsafe extern "C" fn(*const u8, usize) -> bool,
    pub region_ends: extern "C" fn(),
    pub enter_raw: unsafe extern "C" fn(&'static Function, *const usize, usize, i64) -> OpenCall,
    /// Completes a call, on the thread that entered it.
    pub leave: extern "C" fn(call: &OpenCall, bytes: i64),
    pub append_raw: unsafe extern "C" fn(*const u64, usize, *const u8, usize, Loss) -> bool,
    /// Changes whenever a library may have been unloaded.
    pub unloads: extern "C" fn() -> usize,
    /// Asks the kernel whether the page of this address can be read.
    pub is_readable: extern "C" fn(usize) -> bool,
    /// Has `step_aside` called before any other object than its own becomes a client of CUPTI.
    pub yield_cupti: extern "C" fn(step_aside: extern "C" fn()),
    /// Set if the process has tools. Takes both ends of each call that makes a row.
    pub tell_tools: Option<extern "C" fn(&crate::tool::GpuCall)>,
}

impl Recorder {
    /// For a call that has just been entered, recorded or not.
    pub fn start_of(&self, call: &OpenCall) -> Ticks {
        if call.place == 0 { (self.now)() } else { call.call.start }
    }

    /// Whether a region of this name holds the gate open. If so, its end must call `region_ends`.
    pub fn region_begins(&self, name: &[u8]) -> bool {
        // SAFETY: the pointer comes with its slice's length.
        unsafe { (self.region_begins_raw)(name.as_ptr(), name.len()) }
    }

    /// Publishes a call. `callers` are return addresses, innermost first, among which the collector
    /// finds its site.
    pub fn enter(&self, function: &'static Function, callers: &[usize], correlation: i64) -> OpenCall {
        // SAFETY: the pointer comes with its slice's length.
        unsafe { (self.enter_raw)(function, callers.as_ptr(), callers.len(), correlation) }
    }

    /// Publishes a record on the calling thread. False means that it was counted as lost.
    pub fn append(&self, record: &impl Fixed, text: &[u8], loss: Loss) -> bool {
        let words = record.words();
        let words = words.as_ref();
        // SAFETY: each pointer comes with its slice's length.
        unsafe { (self.append_raw)(words.as_ptr(), words.len(), text.as_ptr(), text.len(), loss) }
    }
}

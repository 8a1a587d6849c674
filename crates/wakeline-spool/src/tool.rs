//! `<wakeline/tool.h>`, which is public surface: its structs only ever grow, at their ends.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::offset_of;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

pub const CONFIGURE_SYMBOL: &CStr = c"wakeline_tool_configure";
pub const MAX_TOOLS: usize = 8;
/// After the spool's path and before a digit, it names a symbolic link to a tool that runs in the program.
pub const LINK_SUFFIX: &str = "-tool-";

pub const TOOL_VERSION: u32 = 1;

pub const OK: c_int = 0;
pub const ERROR_ARGUMENT: c_int = 1;
pub const ERROR_NAME: c_int = 2;
pub const ERROR_PLACE: c_int = 3;
pub const ERROR_LATE: c_int = 4;
pub const ERROR_FULL: c_int = 5;

pub const DOMAIN_IO: u32 = 1;
pub const DOMAIN_WAIT: u32 = 2;
pub const DOMAIN_MPI: u32 = 3;
pub const DOMAIN_GPU: u32 = 4;
pub const DOMAIN_REGION: u32 = 5;

pub const PHASE_ENTER: u32 = 1;
pub const PHASE_EXIT: u32 = 2;

pub const LAYOUT_NONE: u32 = 0;
pub const LAYOUT_WORDS: u32 = 1;
pub const LAYOUT_CUPTI: u32 = 2;
pub const LAYOUT_HIP: u32 = 3;
pub const LAYOUT_ROCPROFILER: u32 = 4;

pub const TYPE_INTEGER: u32 = 1;
pub const TYPE_DOUBLE: u32 = 2;
pub const TYPE_TEXT: u32 = 3;

pub type Configure = unsafe extern "C" fn(version: u32) -> *const Tool;
pub type Start = unsafe extern "C" fn(&'static Api) -> c_int;
pub type Finish = unsafe extern "C" fn();
pub type CallCallback = unsafe extern "C" fn(&Call, *mut c_void);
pub type RecordsCallback = unsafe extern "C" fn(&Records, *mut c_void);

#[repr(C)]
pub struct Call {
    pub size: usize,
    pub domain: u32,
    pub phase: u32,
    pub api: *const c_char,
    pub name: *const c_char,
    pub op: *const c_char,
    pub caller: usize,
    pub arguments: *const usize,
    pub result: *const isize,
    pub scratch: *mut u64,
    pub layout: u32,
}

#[repr(C)]
pub struct Column {
    pub size: usize,
    pub name: *const c_char,
    pub is_known: *const u8,
    pub integers: *const i64,
    pub doubles: *const f64,
    pub texts: *const *const c_char,
    pub r#type: u32,
}

#[repr(C)]
pub struct Records {
    pub size: usize,
    pub table: *const c_char,
    pub row_count: usize,
    pub column_count: usize,
    pub columns: *const *const Column,
}

#[repr(C)]
pub struct Api {
    pub size: usize,
    pub create_context: extern "C" fn(Option<&mut u32>) -> c_int,
    pub start_context: extern "C" fn(u32) -> c_int,
    pub stop_context: extern "C" fn(u32) -> c_int,
    pub on_calls: unsafe extern "C" fn(u32, u32, *const c_char, Option<CallCallback>, *mut c_void) -> c_int,
    pub wrap: unsafe extern "C" fn(*const c_char, usize, *mut usize) -> c_int,
    pub on_records: unsafe extern "C" fn(u32, *const c_char, Option<RecordsCallback>, *mut c_void) -> c_int,
    pub list: unsafe extern "C" fn(*const c_char, Option<RecordsCallback>, *mut c_void) -> c_int,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tool {
    pub size: usize,
    pub version: u32,
    pub start_in_program: Option<Start>,
    pub finish_in_program: Option<Finish>,
    pub start_in_collector: Option<Start>,
    pub finish_in_collector: Option<Finish>,
}

macro_rules! pin {
    ($($type:ident $size:literal { $($field:ident $offset:literal)* })*) => {$(
        const _: () = assert!(size_of::<$type>() == $size $(&& offset_of!($type, $field) == $offset)*);
    )*};
}

pin! {
    Call 80 { domain 8 phase 12 api 16 name 24 op 32 caller 40 arguments 48 result 56 scratch 64 layout 72 }
    Column 56 { name 8 is_known 16 integers 24 doubles 32 texts 40 r#type 48 }
    Records 40 { table 8 row_count 16 column_count 24 columns 32 }
    Api 64 { create_context 8 start_context 16 stop_context 24 on_calls 32 wrap 40 on_records 48 list 56 }
    Tool 48 { version 8 start_in_program 16 finish_in_program 24 start_in_collector 32 finish_in_collector 40 }
}

/// Why a library's answer is of no use.
pub enum Mismatch {
    Refuses,
    Version(u32),
    Size(usize),
}

impl Tool {
    /// # Safety
    /// `configure` is a library's function of that name.
    pub unsafe fn configured_by(configure: Configure) -> Result<Self, Mismatch> {
        // SAFETY: any version of the struct starts with these two fields, and its size says how much more there is.
        unsafe {
            let tool = configure(TOOL_VERSION);
            if tool.is_null() {
                return Err(Mismatch::Refuses);
            }
            match ((*tool).size, (*tool).version) {
                (size, _) if size < size_of::<Self>() => Err(Mismatch::Size(size)),
                (_, 1..=TOOL_VERSION) => Ok(*tool),
                (_, version) => Err(Mismatch::Version(version)),
            }
        }
    }
}

/// Those of one process. They count from one, so that a variable which was never set is none.
pub struct Contexts {
    created: AtomicU32,
    started: AtomicU32,
}

impl Contexts {
    pub const fn none() -> Self {
        Self { created: AtomicU32::new(0), started: AtomicU32::new(0) }
    }

    /// Only one thread creates them.
    pub fn create(&self, context: Option<&mut u32>) -> c_int {
        match context {
            None => ERROR_ARGUMENT,
            Some(_) if self.created.load(Relaxed) == u32::BITS => ERROR_FULL,
            Some(context) => {
                *context = self.created.fetch_add(1, Relaxed) + 1;
                OK
            }
        }
    }

    pub fn exists(&self, context: u32) -> bool {
        (1..=self.created.load(Relaxed)).contains(&context)
    }

    pub fn switch(&self, context: u32, on: bool) -> c_int {
        match on {
            _ if !self.exists(context) => return ERROR_ARGUMENT,
            true => self.started.fetch_or(1 << (context - 1), Relaxed),
            false => self.started.fetch_and(!(1 << (context - 1)), Relaxed),
        };
        OK
    }

    /// `context` exists.
    pub fn is_started(&self, context: u32) -> bool {
        self.started.load(Relaxed) & 1 << (context - 1) != 0
    }
}

/// One end of a call to a GPU's runtime, as a vendor's library tells it.
#[repr(C)]
pub struct GpuCall {
    pub function: &'static crate::plugin::Function,
    pub is_entry: bool,
    pub layout: u32,
    pub arguments: *const usize,
    pub result: Option<isize>,
}

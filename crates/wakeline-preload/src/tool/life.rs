//! Loading the tools before `main`, and finishing them in `exit`.

use super::shelf::Shelf;
use super::{api, callbacks, destructors};
use crate::elf::{Object, glibc_function};
use crate::environment;
use crate::foreign::imports::{self, Load};
use crate::memory::TextBuffer;
use crate::sys::syscall;
use crate::thread::{self, Thread};
use core::ffi::{CStr, c_char, c_int};
use core::mem::transmute;
use core::ops::Range;
use wakeline_spool::Trouble;
use wakeline_spool::tool::{CONFIGURE_SYMBOL, Configure, Finish, LINK_SUFFIX, MAX_TOOLS, Tool};

const PATH_BYTES: usize = libc::PATH_MAX as usize;
/// What `dlopen` adds to its caller's flags.
const RTLD_DLOPEN: c_int = i32::MIN;

struct Loaded {
    code: Range<usize>,
    finish: Option<Finish>,
}

static TOOLS: Shelf<Loaded, MAX_TOOLS> = Shelf::new();

pub fn is_own_code(address: usize) -> bool {
    TOOLS.shown().iter().any(|tool| tool.code.contains(&address))
}

/// Only our constructor calls it.
#[inline(never)]
pub fn load(thread: &Thread) {
    // So that no tool is taken for a part of the program.
    imports::hook_initial(thread);
    for number in 0..usize::from(thread.spool().plan.tool_count).min(MAX_TOOLS) {
        let mut buffer = [0; PATH_BYTES];
        let path = path_of(number, &mut buffer);
        if let Err(cause) = thread.as_tool(|| load_one(thread, number, path.ok_or("cannot be found")?)) {
            let mut message = [0; PATH_BYTES];
            // SAFETY: that is the array's size.
            let mut text = unsafe { TextBuffer::new(message.as_mut_ptr(), PATH_BYTES) };
            let path = path.map_or(&b"of --tool"[..], CStr::to_bytes);
            [b"The tool ", path, b" ", cause.as_bytes(), b" in the program"]
                .iter()
                .for_each(|part| text.push(part));
            thread.notice(Trouble::ToolFailed, text.bytes());
        }
    }
}

fn path_of(number: usize, buffer: &mut [u8; PATH_BYTES]) -> Option<&CStr> {
    let mut link = [0; PATH_BYTES];
    // SAFETY: both arrays keep a zero at their end.
    unsafe {
        let mut text = TextBuffer::new(link.as_mut_ptr(), PATH_BYTES - 1);
        let parts = [environment::spool_path().to_bytes(), LINK_SUFFIX.as_bytes(), &[b'0' + number as u8]];
        parts.iter().for_each(|part| text.push(part));
        syscall!(SYS_readlinkat, libc::AT_FDCWD, link.as_ptr(), buffer.as_mut_ptr(), PATH_BYTES - 1).ok()?;
    }
    CStr::from_bytes_until_nul(buffer).ok()
}

/// Before glibc 2.34 `dlopen` is in libdl, which the program may lack. The C library then has its own.
fn open(path: &CStr) -> Option<Object> {
    let own = glibc_function(b"__libc_dlopen_mode").map(|open| (open, libc::RTLD_NOW | RTLD_DLOPEN));
    let (open, flags) = own.or_else(|| Some((glibc_function(b"dlopen")?, libc::RTLD_NOW)))?;
    // SAFETY: those are the functions' types.
    unsafe {
        let handle =
            transmute::<usize, extern "C" fn(*const c_char, c_int) -> usize>(open)(path.as_ptr(), flags);
        if let Some(dlerror) = glibc_function(b"dlerror").filter(|_| handle == 0) {
            // The program must not find our error there.
            transmute::<usize, extern "C" fn() -> usize>(dlerror)();
        }
        Object::from_handle(handle)
    }
}

fn load_one(thread: &Thread, number: usize, path: &CStr) -> Result<(), &'static str> {
    let known = Object::all().count();
    let library = open(path).ok_or("cannot be loaded")?;
    // What it has brought along, such as MPI, will not be new when the program loads that.
    Object::all().skip(known).for_each(|object| imports::look_for_libraries(thread, &object));
    for object in Object::all().skip(known + 1) {
        imports::hook(thread, &object, Some(Load { root: library, is_deep: false }));
    }
    destructors::hold_back(&library);
    // The launcher has checked it, but the file may have been replaced since.
    let configure = library.function(CONFIGURE_SYMBOL.to_bytes(), false).ok_or("is no longer a tool")?;
    // SAFETY: the header gives that name this type.
    let tool = unsafe { Tool::configured_by(transmute::<usize, Configure>(configure)) };
    let tool = tool.map_err(|_| "has refused this version")?;
    // SAFETY: only the constructor's thread comes here.
    unsafe {
        let has_started = tool.start_in_program.is_some_and(|start| api::start(number, start));
        let code = library.segment_of(libc::PT_LOAD, configure).unwrap_or_default();
        TOOLS.add(Loaded { code, finish: tool.finish_in_program.filter(|_| has_started) });
        TOOLS.settle(true);
        has_started.then_some(()).ok_or("has failed to start")
    }
}

/// An exit handler would come after the tools' own destructors. This comes before them, since we were loaded first.
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = finish;

extern "C" fn finish() {
    if TOOLS.shown().is_empty() {
        return;
    }
    let Some(thread) = thread::current().filter(|thread| !thread.is_guest()) else { return };
    thread.as_tool(|| {
        callbacks::finish();
        // SAFETY: the header's contract.
        TOOLS.shown().iter().rev().filter_map(|tool| tool.finish).for_each(|finish| unsafe { finish() });
        destructors::run();
    });
}

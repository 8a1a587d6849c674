//! Loading a tool, in its own process, and saying what is wrong with it.

use super::Checked;
use std::ffi::{CStr, CString, OsStr};
use std::mem::{transmute, zeroed};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use wakeline_spool::tool::{CONFIGURE_SYMBOL, Configure, Mismatch, TOOL_VERSION, Tool};

/// An error is a cause and a hint.
pub(super) fn load(library: &Path) -> Result<(Tool, Checked), String> {
    // A bare name is a file in this folder if there is one, and is otherwise searched for.
    let name = library.canonicalize().unwrap_or(library.into());
    let name = CString::new(name.as_os_str().as_bytes()).unwrap_or_default();
    // SAFETY: the names are C strings, and so are the dynamic linker's answers.
    let (configure, path) = unsafe {
        let handle = libc::dlopen(name.as_ptr(), libc::RTLD_NOW);
        if handle.is_null() {
            return Err(format!(
                "{}\nhint: name a shared library that is built with `-shared -fPIC` and linked to all that it calls",
                CStr::from_ptr(libc::dlerror()).to_string_lossy()
            ));
        }
        let (configure, mut place) = (libc::dlsym(handle, CONFIGURE_SYMBOL.as_ptr()), zeroed());
        if libc::dladdr(configure, &mut place) == 0 {
            return Err("it does not export wakeline_tool_configure\nhint: define that after including <wakeline/tool.h>, \
                        which gives it C's linkage"
                .into());
        }
        (configure, Path::new(OsStr::from_bytes(CStr::from_ptr(place.dli_fname).to_bytes())))
    };
    // SAFETY: the header gives that name this type.
    let tool = unsafe { Tool::configured_by(transmute::<*mut libc::c_void, Configure>(configure)) };
    let tool = tool.map_err(|mismatch| match mismatch {
        Mismatch::Refuses => format!(
            "it has refused version {TOOL_VERSION} of the tool API\nhint: see which Wakeline and which settings it needs"
        ),
        Mismatch::Version(version) => format!(
            "it is built for version {version} of the tool API, and this Wakeline has version {TOOL_VERSION}\n\
             hint: build it with this Wakeline's header and `.version = WAKELINE_TOOL_VERSION`, or use a later Wakeline"
        ),
        Mismatch::Size(size) => format!(
            "its wakeline_tool gives a size of {size} bytes, which is too small\nhint: set `.size = sizeof(wakeline_tool)`"
        ),
    })?;
    let (is_in_program, is_in_collector) =
        (tool.start_in_program.is_some(), tool.start_in_collector.is_some());
    if !is_in_program && !is_in_collector {
        return Err("it has no start function\nhint: set start_in_program, start_in_collector or both".into());
    }
    let path = path.canonicalize().unwrap_or(path.into()).into();
    Ok((tool, Checked { path, is_in_program, is_in_collector }))
}

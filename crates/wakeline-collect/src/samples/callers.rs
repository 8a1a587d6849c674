//! Telling the user's own function from those of the runtime beneath it.

use crate::symbols::{Symbolizer, is_c_library, is_vendor_function};
use foldhash::HashMap;
use wakeline_gpu::callers::is_vendor_library;
use wakeline_sample::{Binary, PythonFrame, Stack};
use wakeline_trace::Text;
use wakeline_trace::tables::Site;

/// Whether a library only makes calls for others: a language's runtime, or CPython.
pub fn is_runtime_library(path: &[u8]) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    let prefixes = ["python", "libpython", "libstdc++", "libc++", "libgfortran", "libstd-"];
    prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
        || path[..path.len() - name.len()].ends_with(b"/lib-dynload/")
        || path[..path.len() - name.len()].ends_with(b"/mpi4py/")
}

/// Whether a function is of C++'s or Rust's standard library, and has been built into the program.
pub fn is_runtime_function(site: &Site) -> bool {
    let name = site.site.get().unwrap_or_default().trim_start_matches('<');
    // A C++ template's name begins with its return type, and Rust writes `<Type as Trait>::method`.
    let head = name.split(['<', '(']).next().and_then(|head| head.split(" as ").next()?.rsplit(' ').next());
    let name = head.unwrap_or(name);
    ["std::", "core::", "alloc::", "__gthread_"].iter().any(|prefix| name.starts_with(prefix))
        || site
            .site_file
            .get()
            .is_some_and(|file| file.contains("/usr/include/") || file.starts_with("/rustc/"))
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Own,
    System,
    Runtime,
}

/// What each binary is to the user, by its path. Working that out for every frame is dear.
#[derive(Default)]
pub struct Roles(HashMap<Box<[u8]>, Role>);

impl Roles {
    fn of(&mut self, binary: &Binary) -> Role {
        let path = binary.path.as_os_str().as_encoded_bytes();
        if let Some(role) = self.0.get(path) {
            return *role;
        }
        let name = binary.file_name();
        let is_runtime =
            is_runtime_library(path) || is_c_library(name) || binary.is_wakeline() || is_vendor_library(name);
        let role = match () {
            _ if is_runtime => Role::Runtime,
            _ if is_system_library(path, name) => Role::System,
            _ => Role::Own,
        };
        self.0.insert(path.into(), role);
        role
    }
}

pub fn own_function(
    stack: &Stack,
    roles: &mut Roles,
    symbols: &mut Symbolizer,
    complain: &mut dyn FnMut(String),
) -> Option<Site> {
    // Of equals, this takes the innermost.
    if let Some(frame) = stack.python.iter().max_by_key(|frame| nearness(frame.function.file())) {
        return Some(python_site(frame));
    }
    let mut innermost = |role: Role, needs_name: bool| {
        stack.native.iter().rev().find_map(|frame| {
            let binary = frame.binary.as_ref().filter(|binary| roles.of(binary) == role)?;
            let functions = symbols.functions_at(binary, frame.address, frame.function, &mut *complain);
            let is_own = |function: &&Site| {
                !is_runtime_function(function)
                    && !is_vendor_function(function)
                    && function.site.get() != Some("_start")
            };
            let has_name = |function: &&Site| function.site.get().is_some_and(|name| !name.contains("+0x"));
            functions.iter().rfind(is_own).filter(|function| !needs_name || has_name(function)).cloned()
        })
    };
    // A stub that the linker made has no name.
    innermost(Role::Own, true)
        .or_else(|| innermost(Role::Own, false))
        .or_else(|| innermost(Role::System, false))
}

/// One that the user calls and cannot change, wherever a cluster has installed it.
fn is_system_library(path: &[u8], name: &[u8]) -> bool {
    const NAMES: &str = "libm.so libm-2. libmvec libgcc_s libmpi libopen- libpmix libevent mca_ libuc libfabric libgomp libomp \
        libiomp libopenblas libblas liblapack libmkl libfftw libhdf5 libnetcdf libz.so [vdso]";
    let is_shared = name.windows(3).any(|part| part == b".so");
    (is_shared && (path.starts_with(b"/usr/lib") || path.starts_with(b"/lib")))
        || NAMES.split_whitespace().any(|prefix| name.starts_with(prefix.as_bytes()))
}

/// The user's own code is nearest, then installed packages, and then the standard library.
fn nearness(file: &str) -> u8 {
    match () {
        _ if file.contains("/site-packages/") || file.contains("/dist-packages/") => 1,
        _ if ["/lib/python3", "/lib64/python3"].iter().any(|folder| file.contains(folder)) => 0,
        _ if file.starts_with("<frozen ") => 0,
        _ => 2,
    }
}

pub fn python_site(frame: &PythonFrame) -> Site {
    Site {
        site: Text::escape(frame.function.name().as_bytes()),
        site_file: Text::escape(frame.function.file().as_bytes()),
        site_line: frame.line.map(i64::from),
    }
}

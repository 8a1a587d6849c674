//! Finding the user's function among the callers of a GPU runtime.
//!
//! nvcc links the runtime into the program, and turns `kernel<<<…>>>(…)` into a chain of calls, any link of
//! which may be inlined or be a jump:
//!
//! ```text
//!  the user's function -> kernel -> __wrapper__device_stub_kernel -> __device_stub__Z6kernel… -> cudaLaunchKernel
//!                    (its host stub)      (for a template)
//! ```

use super::{Identity, Symbolizer, demangle, is_c_library};
use crate::samples::{is_runtime_function, is_runtime_library};
use std::hash::BuildHasher;
use std::iter;
use wakeline_trace::Text;
use wakeline_trace::tables::Site;

/// Past this, the cache starts again.
const MAX_SITES: usize = 1 << 16;

const DEVICE_STUB: &str = "__device_stub_";
const VENDOR_PREFIXES: [&str; 8] =
    ["libcudart_static_", "__cuda", "__nv_", "cudart::", "thrust::", "cub::", "cuda::std::", "cuda::__"];
const VENDOR_HEADERS: [&str; 5] =
    ["/cuda_runtime.h", "/crt/device_functions.h", "/include/cccl/", "/include/thrust/", "/include/cub/"];

/// An address as its module's file has it. Generated code has no module.
pub type ReturnAddress<'a> = (Option<Identity<'a>>, u64);

impl Symbolizer {
    /// The site of a call of `function`, and whether a sample may know better.
    pub fn gpu_site(
        &mut self,
        function: &[u8],
        first: ReturnAddress,
        further: &[ReturnAddress],
        complain: &mut dyn FnMut(String),
    ) -> (Site, bool) {
        let key = foldhash::quality::FixedState::default().hash_one((function, first, further));
        if let Some(known) = self.gpu_sites.get(&key) {
            return known.clone();
        }
        if self.gpu_sites.len() == MAX_SITES {
            self.gpu_sites.clear();
        }
        let function = String::from_utf8_lossy(function);
        let callers =
            iter::once(&first).chain(further).filter_map(|&(module, address)| Some((module?, address)));
        let (site, is_runtime) = self.first_own(&function, callers, complain);
        // Samples hit few launches, and would only scatter those among other sites.
        self.gpu_sites.entry(key).or_insert((site, is_runtime && !function.contains("Launch"))).clone()
    }

    /// If all are the vendor's, the site is unknown.
    fn first_own<'a>(
        &mut self,
        called: &str,
        callers: impl Iterator<Item = (Identity<'a>, u64)>,
        complain: &mut dyn FnMut(String),
    ) -> (Site, bool) {
        // The kernel whose host stub may come next.
        let mut kernel = Text::NULL;
        // A package's exported function says more than an address further in.
        let mut unnamed = None;
        for (identity, return_address) in callers {
            if unnamed.is_some() && is_runtime_library(identity.0) {
                break;
            }
            let module = self.identified(identity, &mut *complain);
            let functions = module.functions_at(return_address.saturating_sub(1));
            let is_for_others = acts_for_others(identity.0);
            if functions.is_empty() {
                if !is_for_others {
                    return (module.unnamed(return_address), false);
                }
                unnamed.get_or_insert_with(|| module.unnamed(return_address));
            }
            for function in functions.iter().rev() {
                let name = function.site.get().unwrap_or_default();
                if let Some(launched) = kernel_of_device_stub(name) {
                    kernel = launched;
                } else if kernel.get().is_some_and(|kernel| is_host_stub(name, kernel)) {
                    kernel = Text::NULL;
                } else if !(is_vendor_function(function)
                    || is_runtime_function(function)
                    || bare(name) == called)
                {
                    return (function.clone(), is_for_others);
                }
            }
        }
        (unnamed.unwrap_or_default(), true)
    }
}

/// Whether a module is part of an interpreter, or of a package that is installed for one.
fn acts_for_others(path: &[u8]) -> bool {
    let mut parts = path.rsplit(|byte| *byte == b'/');
    is_runtime_library(path)
        || parts.next().is_some_and(|name| name.starts_with(b"libffi") || is_c_library(name))
        || parts.any(|folder| folder == b"site-packages" || folder == b"dist-packages")
}

/// Whether a function is of a GPU runtime, its headers or its compiler, and has been built into the program.
pub fn is_vendor_function(function: &Site) -> bool {
    let name = function.site.get().unwrap_or_default();
    // The runtime's entry points are C without lines, unlike a user's own `cudaCheck(int)`.
    let is_entry_point = name.strip_prefix("cuda").is_some_and(|verb| verb.starts_with(char::is_uppercase))
        && !name.contains('(')
        && function.site_line.is_none();
    let bare = bare(name);
    is_entry_point
        || bare.contains(DEVICE_STUB)
        || VENDOR_PREFIXES.iter().any(|prefix| bare.starts_with(prefix))
        || function.site_file.get().is_some_and(|file| VENDOR_HEADERS.iter().any(|part| file.contains(part)))
}

fn kernel_of_device_stub(name: &str) -> Option<Text> {
    let symbol = name.strip_prefix(DEVICE_STUB).filter(|symbol| symbol.starts_with("_Z"))?;
    Some(demangle(symbol.split('(').next()?.as_bytes()))
}

/// A function that launches a kernel may be an overload of it, or its namesake in another namespace.
fn is_host_stub(name: &str, kernel: &str) -> bool {
    let (own, kernels) = (bare(name), bare(kernel));
    if kernel.starts_with("_Z") {
        // nvcc mangles a device lambda in a way of its own, but the kernel's name comes before that.
        let last = own.rsplit("::").next().unwrap_or_default();
        return kernel.contains(&format!("{}{last}I", last.len()));
    }
    if !name.ends_with(')') {
        // C's names, and those that debug information has for static functions, have no scope either.
        return kernels.rsplit("::").next() == Some(&own);
    }
    // A template's arguments may be spelt in two ways, as those of a lambda are.
    name == kernel || own == kernels && kernel.starts_with("void ")
}

/// A function's name and scope, without its return type and all that is in brackets.
fn bare(name: &str) -> String {
    let mut depth = 0;
    let is_outside = |letter: &char| {
        depth += i32::from("<(".contains(*letter));
        let is_outside = depth <= 0;
        depth -= i32::from(">)".contains(*letter));
        is_outside
    };
    let outside: String = name.chars().filter(is_outside).collect();
    outside.trim_end_matches(" const").rsplit(' ').next().unwrap_or_default().into()
}

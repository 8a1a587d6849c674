//! Names for addresses.

mod demangle;
mod gpu_calls;
mod module;
mod table;

pub use demangle::demangle;
pub use gpu_calls::{ReturnAddress, is_vendor_function};

use foldhash::HashMap;
use module::Module;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;
use wakeline_sample::Binary;
use wakeline_trace::Text;
use wakeline_trace::tables::Site;

/// Past this, all are dropped and loaded again as needed.
const MAX_MODULES: usize = 1024;

/// A module as the spool has it: its build id and path, and the length of the build id.
pub type Identity<'a> = (&'a [u8], usize);

#[derive(Default)]
pub struct Symbolizer {
    /// By build id and file name, or by path where there is no build id.
    modules: HashMap<Box<[u8]>, Module>,
    key: Vec<u8>,
    /// By a hash of the function and its callers.
    gpu_sites: HashMap<u64, (Site, bool)>,
}

/// Each method calls `complain` once for a module that cannot be read.
impl Symbolizer {
    /// The function that `return_address` returns to.
    pub fn site(&mut self, identity: Identity, return_address: u64, complain: impl FnOnce(String)) -> Site {
        let module = self.identified(identity, complain);
        // The instruction after a call may belong to the next line, or the next function.
        let address = return_address.saturating_sub(1);
        let functions = module.functions_at(address);
        // Only a region that is named after a whole function asks for its first byte.
        let functions =
            &functions[..functions.len().min(if module.is_entry(address) { 1 } else { usize::MAX })];
        // A wrapper that is inlined from a system header is not the caller that anyone looks for.
        let is_own = |site: &&Site| !crate::samples::is_runtime_function(site);
        functions
            .iter()
            .rfind(is_own)
            .or(functions.first())
            .cloned()
            .unwrap_or_else(|| module.unnamed(return_address))
    }

    /// The function at `address` and then those inlined there. One without a name is known by its `start`.
    pub fn functions_at(
        &mut self,
        binary: &Binary,
        address: u64,
        start: Option<u64>,
        complain: impl FnOnce(String),
    ) -> Rc<[Site]> {
        let module = self.module(&binary.path, binary.build_id(), || binary.open(), complain);
        let functions = module.functions_at(address);
        if functions.is_empty() { [module.unnamed(start.unwrap_or(address))].into() } else { functions }
    }

    /// The function at `address`, for which no debug information is parsed.
    pub fn bare_function_at(
        &mut self,
        binary: &Binary,
        address: u64,
        complain: impl FnOnce(String),
    ) -> Rc<[Site]> {
        self.module(&binary.path, binary.build_id(), || binary.open(), complain).bare_function_at(address)
    }

    /// The variable that holds `address`, or else the module's file, and the offset from its start.
    pub fn variable(
        &mut self,
        identity: Identity,
        address: u64,
        complain: impl FnOnce(String),
    ) -> (Text, u64) {
        self.identified(identity, complain).variable_at(address)
    }

    fn identified(&mut self, (text, build_id_bytes): Identity, complain: impl FnOnce(String)) -> &mut Module {
        let (build_id, path) = text.split_at(build_id_bytes.min(text.len()));
        let path = Path::new(OsStr::from_bytes(path));
        self.module(path, build_id, || module::open_regular(path), complain)
    }

    fn module(
        &mut self,
        path: &Path,
        build_id: &[u8],
        open: impl FnOnce() -> io::Result<File>,
        complain: impl FnOnce(String),
    ) -> &mut Module {
        let name = path.file_name().filter(|_| !build_id.is_empty()).unwrap_or(path.as_os_str());
        build_id.clone_into(&mut self.key);
        self.key.extend(name.as_bytes());
        if !self.modules.contains_key(&*self.key) {
            if self.modules.len() == MAX_MODULES {
                self.modules.clear();
            }
            self.modules.insert(self.key[..].into(), Module::load(open(), path, build_id, complain));
        }
        self.modules.get_mut(&*self.key).expect("it has just been put there")
    }
}

pub fn is_c_library(file_name: &[u8]) -> bool {
    let prefixes = ["libc.so", "libc-2.", "libpthread.so", "libpthread-2.", "ld-linux", "ld-2."];
    prefixes.iter().any(|prefix| file_name.starts_with(prefix.as_bytes()))
}

//! A CUPTI of a version that we know.

use crate::Library;
use std::ffi::{CStr, c_char};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::ptr;

pub const CUPTI_SUCCESS: u32 = 0;

/// What `cuptiGetVersion` gives in CUDA 12 and in CUDA 13. Other versions may lay their records out otherwise.
const API_VERSIONS: [RangeInclusive<u32>; 2] = [18..=28, 130_000..=139_999];

wakeline_gpu::functions! {
    struct Basics {
        safe get_version = cuptiGetVersion(&mut u32);
        safe get_result_string = cuptiGetResultString(u32, &mut *const c_char);
    }
}

pub struct Cupti {
    pub library: Library,
    pub path: PathBuf,
    basics: Basics,
}

impl Cupti {
    /// The error says why the library at `path` will not do.
    pub fn new(library: Library, path: &Path) -> Result<Self, String> {
        let refuse = |cause: String| format!("{} {cause}, so it is not CUPTI 12 or 13", path.display());
        let basics = Basics::resolve(library).map_err(|missing| refuse(format!("lacks {missing}")))?;
        let cupti = Self { library, path: path.into(), basics };
        let mut version = 0;
        cupti.check("tell its version", (cupti.basics.get_version)(&mut version))?;
        if !API_VERSIONS.iter().any(|known| known.contains(&version)) {
            return Err(refuse(format!("has API version {version}")));
        }
        Ok(cupti)
    }

    pub fn check(&self, action: &str, result: u32) -> Result<(), String> {
        match result {
            CUPTI_SUCCESS => Ok(()),
            _ => Err(format!("CUPTI could not {action}: {}", self.describe(result))),
        }
    }

    pub fn describe(&self, result: u32) -> String {
        text(|name| (self.basics.get_result_string)(result, name))
            .map_or_else(|| format!("error {result}"), Into::into)
    }
}

/// One of CUPTI's constant strings.
pub fn text(ask: impl FnOnce(&mut *const c_char) -> u32) -> Option<&'static str> {
    let mut text = ptr::null();
    if ask(&mut text) != CUPTI_SUCCESS || text.is_null() {
        return None;
    }
    // SAFETY: it is a constant of CUPTI's, and CUPTI stays loaded.
    unsafe { CStr::from_ptr(text) }.to_str().ok()
}

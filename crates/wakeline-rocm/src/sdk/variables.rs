//! The SDK is steered by variables, and sets some itself. A child with another ROCm would abort on them.

use std::env;
use std::ffi::{OsStr, OsString};

/// The SDK logs through glog, as does PyTorch.
const PREFIXES: [&str; 2] = ["ROCPROFILER_", "GLOG_"];

pub struct Saved(Vec<(OsString, OsString)>);

impl Saved {
    pub fn now() -> Self {
        let is_the_sdks =
            |name: &OsStr| PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix));
        Self(env::vars_os().filter(|(name, _)| is_the_sdks(name)).collect())
    }

    pub fn restore(self) {
        for (name, value) in Self::now().0 {
            match self.0.iter().find(|(saved, _)| *saved == name) {
                Some((_, saved)) if *saved == value => {}
                Some((_, saved)) => set(name, saved),
                // SAFETY: as in `set`.
                None => unsafe { env::remove_var(name) },
            }
        }
    }
}

/// An empty one counts as unset.
pub fn get(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

pub fn set(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
    // SAFETY: not against a `getenv` on another thread. But there is no other way to tell
    // rocprofiler-register, and the SDK sets variables at the same moments.
    unsafe { env::set_var(name, value) };
}

//! Loads the SDK of one installation of ROCm. That of another would not fit its runtimes.

use super::{Functions, Sdk};
use std::fmt::{self, Display};
use std::path::Path;
use wakeline_gpu::loader::{self, Library};

/// Python's wheels drop the number.
const NAMES: [&str; 3] = ["librocprofiler-sdk.so.1", "librocprofiler-sdk.so", "librocprofiler-sdk.so.0"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Version(pub [u32; 3]);

impl Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(out, "{major}.{minor}.{patch}")
    }
}

#[derive(Debug)]
pub enum Absence {
    Missing,
    /// With a sentence that says why.
    Refused(String),
}

wakeline_gpu::functions! {
    struct EveryVersion {
        safe get_version = rocprofiler_get_version(&mut u32, &mut u32, &mut u32);
    }
}

impl Sdk {
    /// The one that is loaded already, or else the one in `folder`.
    pub fn find(folder: &Path) -> Result<Self, Absence> {
        let in_folder = || NAMES.iter().map(|name| folder.join(name)).find(|path| path.exists());
        Self::load(&loader::find_object(NAMES[1]).or_else(in_folder).ok_or(Absence::Missing)?)
    }

    pub fn load(path: &Path) -> Result<Self, Absence> {
        let refuse = |why: &str| Absence::Refused(format!("{} was refused: {why}", path.display()));
        let lacks = |function| refuse(&format!("it lacks {function}"));
        // Other versions have functions of the same names that take other arguments.
        let wrong_version = |version: &dyn Display| {
            refuse(&format!("it is version {version}, and Wakeline needs 1.x, which came with ROCm 7"))
        };
        if path.to_string_lossy().contains("librocprofiler-sdk.so.0") {
            return Err(wrong_version(&"0.x"));
        }
        let library = Library::load(path).ok_or_else(|| refuse("it cannot be loaded"))?;
        let mut version = Version::default();
        let [major, minor, patch] = &mut version.0;
        (EveryVersion::resolve(library).map_err(lacks)?.get_version)(major, minor, patch);
        if *major != 1 {
            return Err(wrong_version(&version));
        }
        let functions = Functions::resolve(library).map_err(lacks)?;
        Ok(Self { library, path: path.into(), version, functions })
    }
}

//! When the driver will not hand over a GPU's counters, the SDK only prints a warning, and then reads zeros.

use super::api::PERMISSION_HINT;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::{AsRawFd, FromRawFd};
use wakeline_gpu::counters::Refusal;

/// In each of those warnings.
const MARK: &str = "Counters may be inaccurate";

/// While it lives, it has the standard error of this process, which must be ours alone.
pub struct Warnings {
    heard: File,
    before: File,
}

impl Warnings {
    /// What makes the SDK print them.
    pub const ENVIRONMENT: (&str, &str) = ("ROCPROFILER_LOG_LEVEL", "warning");

    /// The refusal that the SDK prints during `work`, if any.
    pub(super) fn during<T>(work: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
        let deaf = || Refusal::new("the SDK's warnings cannot be heard", "check `ulimit -n`");
        let mut warnings = Self::listen().ok_or_else(deaf)?;
        let result = work();
        warnings.refusal().map_or(result, Err)
    }

    fn listen() -> Option<Self> {
        // SAFETY: each descriptor is new, and gets one owner.
        unsafe {
            let own = |fd| (fd >= 0).then(|| File::from_raw_fd(fd));
            // glibc has had a function for it only since 2.27.
            let heard =
                own(libc::syscall(libc::SYS_memfd_create, c"warnings".as_ptr(), libc::MFD_CLOEXEC) as _)?;
            let before = own(libc::dup(libc::STDERR_FILENO))?;
            libc::dup2(heard.as_raw_fd(), libc::STDERR_FILENO);
            Some(Self { heard, before })
        }
    }

    fn refusal(&mut self) -> Option<Refusal> {
        let mut text = Vec::new();
        self.heard.rewind().and_then(|()| self.heard.read_to_end(&mut text)).ok()?;
        let text = String::from_utf8_lossy(&text);
        let warning = text.lines().find(|line| line.contains(MARK))?;
        Some(match warning.contains("permission") {
            // The SDK takes every failure of that call for this one.
            true => Refusal::new("permission is denied, or another profiler has the GPU", PERMISSION_HINT),
            false => Refusal::new(
                "the driver did not hand over the GPU's counters",
                "end any other profiler, or use `--gpu-counter-mode kernel`",
            ),
        })
    }
}

impl Drop for Warnings {
    fn drop(&mut self) {
        // SAFETY: it gives the standard error back to the file that had it.
        unsafe { libc::dup2(self.before.as_raw_fd(), libc::STDERR_FILENO) };
    }
}

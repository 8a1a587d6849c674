//! Why a known counter cannot be counted, and what to do about it.

use serde::{Deserialize, Serialize};
use std::{fmt, fs, io};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub cause: String,
    pub hint: String,
}

pub(super) const SEE_LIST: &str = "`wakeline list counters` shows those that work here";

impl Refusal {
    pub(super) fn new(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { cause: cause.into(), hint: hint.into() }
    }

    pub(super) fn no_hardware() -> Self {
        let cause = "this machine has no hardware counters";
        let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        if cpus.split_whitespace().any(|flag| flag == "hypervisor") {
            let hint = format!("use bare metal or a guest with a virtual PMU; {SEE_LIST}");
            Self::new(format!("{cause} (it is a virtual machine)"), hint)
        } else {
            Self::new(cause, SEE_LIST)
        }
    }

    /// Even the plainest event gave `error`.
    pub fn no_perf_event(error: &io::Error) -> Self {
        // The sysctl only chooses the advice. The call has already failed.
        let level = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
        let hint = match (error.raw_os_error(), level.trim().parse::<i32>()) {
            (Some(libc::EMFILE | libc::ENFILE), _) => "raise the limit on open files with `ulimit -n`",
            (Some(libc::EACCES), Ok(3..)) => "ask for `sysctl kernel.perf_event_paranoid=2`",
            _ => {
                "allow perf_event_open in the container's seccomp profile, as `docker run --cap-add PERFMON` does"
            }
        };
        Self::new(format!("perf_event cannot be used: {error}"), hint)
    }

    pub fn needs_kernel(why: &str) -> Self {
        Self::new(
            format!("{why}, and this user may watch only user space"),
            "ask for `sysctl kernel.perf_event_paranoid=1`, or for CAP_PERFMON",
        )
    }

    pub(super) fn system_wide(source: &str) -> Self {
        Self::new(
            format!("the {source} PMU counts for a whole socket or machine, not for a thread"),
            "`perf stat -a` can count it beside the job",
        )
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}; {}", self.cause, self.hint)
    }
}

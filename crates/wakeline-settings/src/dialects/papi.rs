//! The variables of PAPI's high-level interface.

use super::Support::{Ignored, Works};
use super::entries::Entries;
use super::{Dialect, Key, Recording, key, variables_with};
use crate::values::{CounterName, Item};
use anyhow::Result;
use std::path::PathBuf;

pub const DIALECT: Dialect = Dialect { names: &["papi"], flags: &[] };

/// Without `PAPI_`.
const VARIABLES: &[Key] = &[
    key("EVENTS", Works("The counters to read")),
    key("ROCP_SDK_DISPATCH_MODE", Works("GPU counters count each kernel")),
    key("OUTPUT_DIRECTORY", Works("Where papi_hl_output goes")),
    key("REPORT", Works("Also prints the file")),
    key("MULTIPLEX HL_THREAD_MULTIPLE", Works("Always so")),
    key("HL_VERBOSE VERBOSE DEBUG", Ignored("Wakeline always prints its warnings, and nothing more")),
    key(
        "ROCP_SDK_ROOT ROCP_SDK_LIB ROCM_ROOT ROCMSMI_ROOT AMDSMI_ROOT CUDA_* NVML_MAIN",
        Ignored("Wakeline finds the vendor's libraries itself; see `wakeline doctor`"),
    ),
    key("USER_EVENTS_FILE CSV_EVENT_FILE", Ignored("define metrics with WAKELINE_DERIVE")),
    key("RPSDK_DISPATCH_MODE", Ignored("its name is now PAPI_ROCP_SDK_DISPATCH_MODE")),
    key(
        "DISABLE_COMPONENTS ALLOW_STOLEN LIBMSR_ROOT LMSENSORS_ROOT PCP_ROOT GAUDI2_ROOT NET_REFRESH_LATENCY \
         VMWARE_PSEUDOPERFORMANCE DIR ROOT",
        Ignored("PAPI's own components are not used"),
    ),
];

/// Those of them that the machine has are read if none is named.
const DEFAULT_EVENTS: [&str; 5] =
    ["perf::TASK-CLOCK", "PAPI_TOT_INS", "PAPI_TOT_CYC", "PAPI_FP_INS", "PAPI_FP_OPS"];

/// What the dialects must know of the CPU's counters.
#[derive(Clone, Copy)]
pub struct CpuCounters {
    pub is_known: fn(&str) -> bool,
    pub works_here: fn(&str) -> bool,
}

pub struct Request {
    pub recording: Recording,
    pub events: Vec<String>,
    pub folder: PathBuf,
    pub prints: bool,
}

pub fn request(cpu: CpuCounters, warnings: &mut Vec<String>) -> Result<Request> {
    let mut entries = Entries::default();
    for (name, value) in variables_with("PAPI_") {
        entries.insert(&name, &value, format!("PAPI_{name}"));
    }
    entries.check(VARIABLES, "", warnings)?;

    let mut recording = Recording::default();
    recording.stand_in_for("papi");
    recording.disable(&["io", "waits", "mpi", "openmp", "samples", "telemetry"]);
    let events = match entries.text("EVENTS") {
        Some(none) if none.eq_ignore_ascii_case("none") => Vec::new(),
        Some(list) => count(&mut recording, list, "PAPI_EVENTS", warnings)?,
        None => count(&mut recording, &default_events(cpu), "PAPI_EVENTS", warnings)?,
    };
    if events.iter().any(|event| (cpu.is_known)(event)) {
        recording.set("region-counters", "on", "PAPI_EVENTS")?;
    }
    let folder = PathBuf::from(entries.text("OUTPUT_DIRECTORY").unwrap_or(".")).join("papi_hl_output");
    Ok(Request { recording, events, folder, prints: std::env::var_os("PAPI_REPORT").is_some() })
}

pub(super) fn default_events(cpu: CpuCounters) -> String {
    DEFAULT_EVENTS.into_iter().filter(|event| (cpu.works_here)(event)).collect::<Vec<_>>().join(",")
}

/// Counts a list of PAPI's events, which any of the tools may have been given. Gives their names.
pub(super) fn count(
    recording: &mut Recording,
    list: &str,
    place: &str,
    warnings: &mut Vec<String>,
) -> Result<Vec<String>> {
    let mut events = Vec::new();
    for word in CounterName::split(&list.replace('"', " ")) {
        let name = match word.rsplit_once('=') {
            Some((name, "delta")) => name,
            Some((name, kind @ ("instant" | "average"))) => {
                warnings.push(format!("={kind} after {name} in {place} is ignored: a count is given as its increase, and a level as its mean"));
                name
            }
            _ => word,
        };
        // The component of the CPU's counters may be named too.
        let name = name.strip_prefix("perf_event:::").unwrap_or(name).to_owned();
        if !events.contains(&name) {
            recording.set("counters", &name, place)?;
            events.push(name);
        }
    }
    // As in PAPI, only its presence counts: 0 and nothing turn it on too.
    if std::env::var_os("PAPI_ROCP_SDK_DISPATCH_MODE").is_some() {
        recording.set("gpu-counter-mode", "kernel", "PAPI_ROCP_SDK_DISPATCH_MODE")?;
    }
    Ok(events)
}

#[cfg(test)]
#[test]
fn the_docs_name_every_variable() {
    super::assert_documented(VARIABLES.iter().map(|key| key.names));
}

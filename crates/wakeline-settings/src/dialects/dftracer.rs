//! DFTracer's variables and its YAML file.

use super::Support::{Ignored, Works};
use super::entries::{Entries, seconds};
use super::papi::{self, CpuCounters};
use super::{Dialect, Key, Omission, Recording, key, look_up, parse_switch, variables_with};
use crate::file;
use crate::values::path_of;
use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value as Json;
use std::path::Path;

pub const DIALECT: Dialect = Dialect { names: &["dftracer"], flags: &[] };

pub const DEFAULT_PREFIX: &str = "./trace";

/// Without `DFTRACER_`.
const VARIABLES: &[Key] = &[
    key("ENABLE", Works("With 0, the program runs unrecorded")),
    key("CONFIGURATION", Works("The YAML file")),
    key("INIT", Works("Chooses the files' suffix")),
    key("LOG_FILE", Works("How the files' names begin")),
    key("DATA_DIR", Works("How the paths to keep begin")),
    key("TRACE_COMPRESSION", Works("Whether to compress")),
    key("DISABLE_IO DISABLE_POSIX DISABLE_STDIO", Works("Leave out those calls")),
    key("ENABLE_PAPI_TRACING PAPI_EVENTS", Works("Counters for each process")),
    key("TRACE_INTERVAL_MS PAPI_SAMPLE_INTERVAL_MS", Works("The counters' interval")),
    key("INC_METADATA TIME_METRIC", Works("Only as 1 and US")),
    key("PAPI_MULTIPLEX BIND_SIGNALS DISABLE_VARIORUM_POWER", Works("Always so")),
    key(
        "ENABLE_AGGREGATION AGGREGATION_TYPE AGGREGATION_FILE",
        Ignored("every call is written; WAKELINE_FOLD_UNDER folds short ones"),
    ),
    key("SET_CORE_AFFINITY", Ignored("a thread's CPUs are not recorded")),
    key("DISABLE_TIDS", Ignored("every event has its thread")),
    key(
        "LOG_LEVEL ERROR GOTCHA_PRIORITY WRITE_BUFFER_SIZE LIBUV_THREADS DEBUG_REGION_TRACK",
        Ignored("DFTracer's own library does not run"),
    ),
];
const FINE_IF_OFF: &str = "ENABLE_AGGREGATION SET_CORE_AFFINITY DISABLE_TIDS ERROR";

/// Each key of the file and its variable. A `!` marks one that says the opposite.
const YAML: &[(&str, &str)] = &[
    ("enable", "ENABLE"),
    ("tracer.init", "INIT"),
    ("tracer.log_file", "LOG_FILE"),
    ("tracer.data_dirs", "DATA_DIR"),
    ("tracer.log_level", "LOG_LEVEL"),
    ("tracer.time_metric", "TIME_METRIC"),
    ("tracer.compression", "TRACE_COMPRESSION"),
    ("tracer.libuv_threads", "LIBUV_THREADS"),
    ("gotcha.priority", "GOTCHA_PRIORITY"),
    ("features.metadata", "INC_METADATA"),
    ("features.core_affinity", "SET_CORE_AFFINITY"),
    ("features.interval", "TRACE_INTERVAL_MS"),
    ("features.tid", "!DISABLE_TIDS"),
    ("features.io.enable", "!DISABLE_IO"),
    ("features.io.posix", "!DISABLE_POSIX"),
    ("features.io.stdio", "!DISABLE_STDIO"),
    ("features.papi.enable", "ENABLE_PAPI_TRACING"),
    ("features.papi.events", "PAPI_EVENTS"),
    ("features.papi.interval", "PAPI_SAMPLE_INTERVAL_MS"),
    ("features.papi.multiplex", "PAPI_MULTIPLEX"),
    ("features.variorum.enable", "!DISABLE_VARIORUM_POWER"),
    ("features.aggregation.enable", "ENABLE_AGGREGATION"),
    ("features.aggregation.type", "AGGREGATION_TYPE"),
    ("features.aggregation.file", "AGGREGATION_FILE"),
    ("internal.bind_signals", "BIND_SIGNALS"),
    ("internal.throw_error", "ERROR"),
    ("internal.write_buffer_size", "WRITE_BUFFER_SIZE"),
];

pub struct Request {
    pub recording: Recording,
    pub omissions: Vec<Omission>,
    pub data_folders: Option<String>,
    /// A file's name is `PREFIX-HASH-SUFFIX.EXTENSION`.
    pub prefix: String,
    pub suffix: &'static str,
    pub extension: &'static str,
}

/// `None` if it is switched off.
pub fn request(cpu: CpuCounters, warnings: &mut Vec<String>) -> Result<Option<Request>> {
    let entries = gather(warnings)?;
    if entries.switch("ENABLE")? == Some(false) {
        return Ok(None);
    }
    entries.check(VARIABLES, FINE_IF_OFF, warnings)?;
    if let (Some(false), Some(entry)) = (entries.switch("INC_METADATA")?, entries.get("INC_METADATA")) {
        warnings.push(format!("{} is ignored: events always have their arguments", entry.place));
    }
    if let Some(entry) = entries.get("TIME_METRIC").filter(|entry| !entry.value.eq_ignore_ascii_case("us")) {
        warnings.push(format!("{} is ignored: times are in microseconds, as each file says", entry.place));
    }

    let (mut recording, mut omissions) = (Recording::default(), Vec::new());
    recording.stand_in_for("dftracer");
    // Without it pydftracer logs nothing.
    recording.variables.push(("DFTRACER_ENABLE".into(), "1".into()));
    recording.disable(&["waits", "openmp", "samples", "telemetry"]);
    let is_on = |name| entries.switch(name).map(|value| value == Some(true));
    if is_on("DISABLE_IO")? {
        recording.disable(&["io"]);
    }
    for (name, layer) in [("DISABLE_POSIX", "posix"), ("DISABLE_STDIO", "stdio")] {
        omissions.extend(is_on(name)?.then_some(Omission::Rows("io", "layer", layer)));
    }
    keep_data_folders(&entries, &mut recording)?;
    count(&entries, cpu, &mut recording, warnings)?;
    let suffix = match entries.get("INIT") {
        Some(entry) if entry.value.eq_ignore_ascii_case("preload") => "preload",
        Some(entry) if !entry.value.eq_ignore_ascii_case("function") => {
            return Err(entry.refusal("write PRELOAD or FUNCTION"));
        }
        _ => "app",
    };
    Ok(Some(Request {
        recording,
        omissions,
        data_folders: entries.text("DATA_DIR").map(Into::into),
        prefix: entries.text("LOG_FILE").unwrap_or(DEFAULT_PREFIX).into(),
        suffix,
        extension: if entries.switch("TRACE_COMPRESSION")? == Some(false) { "pfw" } else { "pfw.gz" },
    }))
}

/// Variables win over the file.
fn gather(warnings: &mut Vec<String>) -> Result<Entries> {
    let (variables, mut entries) = (variables_with("DFTRACER_"), Entries::default());
    if let Some((_, path)) = variables.iter().find(|(name, _)| name == "CONFIGURATION") {
        let text = file::read_text(
            path.as_ref(),
            file::MAX_BYTES,
            "name a YAML file in DFTRACER_CONFIGURATION, or unset it",
        )?;
        let document: Json = serde_saphyr::from_str(&text).map_err(|error| {
            let cause = error.without_snippet().to_string();
            anyhow!("{path} is not valid YAML: {}\nhint: write lines such as `enable: true`, and indent with spaces", cause.escape_debug())
        })?;
        ensure!(
            document.is_object() || document.is_null(),
            "{path} holds no keys\nhint: write lines such as `enable: true`"
        );
        take_yaml(&document, "", path, &mut entries, warnings)?;
    }
    for (name, value) in variables {
        entries.insert(&name, &value, format!("DFTRACER_{name}"));
    }
    Ok(entries)
}

fn take_yaml(
    node: &Json,
    name: &str,
    file: &str,
    entries: &mut Entries,
    warnings: &mut Vec<String>,
) -> Result<()> {
    if let Json::Object(members) = node {
        return members.iter().try_for_each(|(member, node)| {
            let inner = format!("{name}.{}", member.to_lowercase());
            take_yaml(node, &inner[usize::from(name.is_empty())..], file, entries, warnings)
        });
    }
    let place = format!("{name} in {file}");
    // Older versions have that section under another name.
    let name = name.strip_prefix("profiler.").map_or(name.into(), |rest| format!("tracer.{rest}"));
    let Some((_, variable)) = YAML.iter().find(|(known, _)| *known == name) else {
        if !node.is_null() {
            let known: Vec<_> = YAML.iter().map(|(known, _)| key(known, Works(""))).collect();
            look_up(&known, &name, &place, warnings);
        }
        return Ok(());
    };
    let words = file::words_of(node).map_err(|hint| anyhow!("{place} is nested\nhint: {hint}"))?;
    let value = words.join(if *variable == "DATA_DIR" { ":" } else { "," }.as_ref() as &std::ffi::OsStr);
    let value = value.to_string_lossy();
    match (variable.strip_prefix('!'), parse_switch(&value)) {
        (None, _) => entries.insert(variable, &value, place),
        (Some(opposite), Some(is_on)) => entries.insert(opposite, if is_on { "0" } else { "1" }, place),
        (Some(_), None) if value.is_empty() => {}
        (Some(_), None) => bail!("{place} cannot be {value:?}\nhint: write true or false"),
    }
    Ok(())
}

/// They are the starts of paths, so `/data/run` also keeps `/data/run2`.
fn keep_data_folders(entries: &Entries, recording: &mut Recording) -> Result<()> {
    let Some(entry) = entries.get("DATA_DIR").filter(|entry| entry.value != "all") else { return Ok(()) };
    for start in entry.value.split(':').map(str::trim).filter(|start| !start.is_empty()) {
        let pattern = crate::path_globs::literal(&Path::new(".").join(path_of(start)));
        recording.set("include-path", &pattern, &entry.place)?;
        if !start.ends_with(['/', '.']) {
            recording.set("include-path", &format!("{pattern}*"), &entry.place)?;
        }
    }
    recording.prefer("exclude-path", "*.py,*.pfw,*.pfw.gz");
    Ok(())
}

fn count(
    entries: &Entries,
    cpu: CpuCounters,
    recording: &mut Recording,
    warnings: &mut Vec<String>,
) -> Result<()> {
    recording.prefer("interval", "1s");
    let common = entries.positive("TRACE_INTERVAL_MS")?;
    if let Some((milliseconds, entry)) = entries.positive("PAPI_SAMPLE_INTERVAL_MS")?.or(common) {
        recording.set("interval", &seconds(milliseconds.max(1.0) / 1e3), &entry.place)?;
    }
    match (entries.switch("ENABLE_PAPI_TRACING")?, entries.get("PAPI_EVENTS")) {
        (Some(true), Some(events)) => _ = papi::count(recording, &events.value, &events.place, warnings)?,
        (Some(true), None) => {
            _ = papi::count(recording, &papi::default_events(cpu), "DFTRACER_PAPI_EVENTS", warnings)?
        }
        (None, Some(events)) => warnings.push(format!(
            "{} is ignored without DFTRACER_ENABLE_PAPI_TRACING=1 or features.papi.enable",
            events.place
        )),
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
#[test]
fn the_docs_name_every_variable_and_key() {
    super::assert_documented(VARIABLES.iter().map(|key| key.names).chain(YAML.iter().map(|(key, _)| *key)));
}

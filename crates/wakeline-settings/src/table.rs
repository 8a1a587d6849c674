//! Every setting. Their names are public surface.

use crate::values::{
    CounterName, Derivations, GpuApi, GpuCounterMode, Pattern, Period, Rate, Size, Source, Span, Switch,
    Time, Value,
};
use crate::{OutputName, PathGlobs};
use serde_json::{Map, Value as Json};
use std::ffi::OsString;
use std::path::PathBuf;

pub struct Setting {
    key: &'static str,
    pub value_name: &'static str,
    /// Empty if it has none.
    pub default: &'static str,
    pub help: &'static str,
    /// Whether it takes several values, from a repeated flag, an array, or text with commas.
    pub is_list: bool,
    /// Whether its value is a name or a path, in which every character counts.
    pub is_name: bool,
    pub(crate) set: fn(&mut Settings, &[OsString]) -> Result<(), String>,
    pub get: fn(&Settings) -> Json,
}

impl Setting {
    /// The flag without its dashes, and the key in a file.
    pub fn name(&self) -> String {
        self.key.replace('_', "-")
    }

    /// One that is off by default is switched on by its flag alone.
    pub fn may_stand_alone(&self) -> bool {
        self.default == "off"
    }

    pub fn variable(&self) -> String {
        format!("WAKELINE_{}", self.key.to_uppercase())
    }
}

macro_rules! settings {
    ($($field:ident: $type:ty = $default:literal, $value_name:literal, $help:literal;)*) => {
        #[derive(Clone)]
        pub struct Settings { $(pub $field: $type,)* }

        pub const SETTINGS: &[Setting] = &[$(Setting {
            key: stringify!($field),
            value_name: $value_name,
            default: $default,
            help: $help,
            is_list: <$type>::IS_LIST,
            is_name: <$type as Value>::IS_NAME,
            set: |settings, words| Value::parse(words).map(|value| settings.$field = value),
            get: |settings| settings.$field.to_json(),
        },)*];

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: Value::parse(&[$default.into()]).expect("the default is valid"),)* }
            }
        }
    };
}

settings! {
    output: Option<OutputName> = "", "TRACE",
        "The trace's folder, by default wakeline-PROGRAM-N. Takes %host, %pid, %rank, %job and %env{NAME}";

    start: Switch = "on", "on|off",
        "With off, record nothing until `wakeline ctl`, wakeline_start() or cudaProfilerStart()";
    delay: Option<Time> = "", "DURATION", "Wait this long before recording";
    duration: Option<Time> = "", "DURATION", "Stop recording this long after the delay";
    period: Vec<Period> = "", "DELAY:LENGTH[:REPEAT]",
        "Wait DELAY and then record for LENGTH, REPEAT times: once if it is left out, for ever if it is 0";
    region: Option<String> = "", "NAME", "Record only while a region of this name is open";
    steps: Option<Span> = "", "A..B", "Record only steps A to B, both included. The Nth wakeline_step() begins step N";

    children: Switch = "on", "on|off", "Record the processes that the command starts";
    disable: Vec<Source> = "", "LIST",
        "Sources to leave out: io, regions, gpu, mpi, openmp, samples, telemetry, waits, locks, barriers, joins";
    include_path: PathGlobs = "", "GLOB", "Keep only the I/O on paths that match";
    exclude_path: PathGlobs = "", "GLOB", "Leave out the I/O on paths that match";
    kernels: Option<Pattern> = "", "REGEX", "Keep only the GPU kernels whose demangled name has a match";
    ranks: Vec<Span> = "", "LIST", "Record only these ranks, such as 0,8..15";
    torch_ops: Switch = "off", "on|off", "Record PyTorch's operators as regions, in the backward pass too";

    sample_rate: Rate = "200", "HZ", "Stack samples a second for each thread, up to 10000. 0 takes none";

    counters: Vec<CounterName> = "", "LIST",
        "Counters for each process and thread, by PAPI's, perf's or libpfm4's names. See `wakeline list counters`";
    region_counters: Switch = "off", "on|off", "Also read the counters at both ends of each region";
    derive: Derivations = "", "NAME=EXPRESSION|FILE", "A metric to work out from counters, or a counter_defs.yaml of them";
    sample_on: Option<String> = "", "COUNTER[:PERIOD]", "Take a stack sample each time a counter has gone up by PERIOD";

    gpu_api: GpuApi = "main", "main|all",
        "With all, record every call to a GPU's runtime and driver, and not only launches, waits and allocations";
    gpu_counters: Vec<CounterName> = "", "LIST",
        "GPU counters, by the vendor's names or portable ones. See `wakeline list counters`";
    gpu_counter_mode: GpuCounterMode = "device", "device|kernel",
        "Sample the whole device over time, or count each kernel exactly by running it alone";
    kernel_launches: Option<Span> = "", "A..B",
        "In kernel mode, count only launches A to B of the kernels that are kept. The first is 1";
    gpu_pc_sampling: Switch = "off", "on|off",
        "Sample where kernels spend their time, and why they stall";
    strict_timestamps: Switch = "off", "on|off",
        "End with status 125 if any GPU work had to be moved to fit between its launch and its sync";

    tool: Vec<PathBuf> = "", "LIBRARY", "A tool built on wakeline/tool.h, which gets callbacks and records";

    keep_last: Option<Time> = "", "DURATION", "Delete older rows as the job goes on";
    max_size: Option<Size> = "", "SIZE", "Delete the oldest rows to keep the trace within this size";
    fold_under: Option<Time> = "", "DURATION", "Fold shorter calls into one row for each thread, site, name, path and interval";
    interval: Time = "100ms", "DURATION", "The interval of counters, telemetry and folded rows";

    spool_dir: Option<PathBuf> = "", "FOLDER", "Where the spool goes: by default /dev/shm if it has 256 MiB free, and else TMPDIR";
    spool_size: Size = "2GiB", "SIZE", "The most that the spool holds while the collector lags";
}

impl Settings {
    /// As a trace records them.
    pub fn to_json(&self) -> Map<String, Json> {
        SETTINGS.iter().map(|setting| (setting.name(), (setting.get)(self))).collect()
    }
}

impl serde::Serialize for Settings {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Settings {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (values, mut settings) = (Map::deserialize(deserializer)?, Self::default());
        for (setting, value) in
            SETTINGS.iter().filter_map(|setting| Some((setting, values.get(&setting.name())?)))
        {
            crate::file::words_of(value)
                .and_then(|words| (setting.set)(&mut settings, &words))
                .map_err(serde::de::Error::custom)?;
        }
        Ok(settings)
    }
}

//! The options of the first `rocprof`.

mod input;

use super::Support::{Ignored, Refused, Works};
use super::Takes::{Any, Nothing, One};
use super::rocprofv3::gpu_recording;
use super::{Arguments, Dialect, Flag, Recording, flag, parse_switch, variables_with};
use crate::Time;
use anyhow::{Result, anyhow, bail, ensure};
use input::Input;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub const DIALECT: Dialect = Dialect { names: &["rocprof"], flags: FLAGS };

#[rustfmt::skip]
const FLAGS: &[Flag] = &[
    flag("-i", One, Works("A .txt or .xml file of counters and filters. Each `pmc:` line is a run")),
    flag("-o", One, Works("X.csv, after which the other files are named. It takes rocprofv3's placeholders")),
    flag("--stats", Nothing, Works("Also writes X.stats.csv, X.db and X.json, as each trace does")),
    flag("--hip-trace", Nothing, Works("HIP's calls or CUDA's, kernels and copies")),
    flag("--hsa-trace", Nothing, Works("HSA's calls, kernels and copies")),
    flag("--sys-trace", Nothing, Works("Both")),
    flag("--roctx-trace", Nothing, Works("The ranges and marks of roctx, NVTX and Wakeline")),
    flag("--roctx-rename", Nothing, Works("Names a kernel after the range in which it was launched")),
    flag("--basenames", One, Works("With on, kernels' names have no namespace, template or parameters")),
    flag("--timestamp", One, Works("With on, X.csv has each kernel's times")),
    flag("--trace-start", One, Works("With off, records nothing until roctracer_start or cudaProfilerStart")),
    flag("--trace-period", One, Works("DELAY:LENGTH:CYCLE, such as 1s:10ms:1s: after DELAY, records the start of each CYCLE")),
    flag("--list-basic --list-derived", Nothing, Works("Prints the GPU's counters, of both kinds")),
    flag("--cmd-qts", One, Works("Only on")),
    flag("--tool-version", One, Works("Only 1")),

    flag("-d", One, Ignored("there are no raw files to keep, and -o says where the results go")),
    flag("-t", One, Ignored("temporary files go to TMPDIR")),
    flag("--flush-rate", One, Ignored("records leave the program within a second")),
    flag("--ctx-wait --ctx-limit", One, Ignored("Wakeline has no such contexts")),
    flag("--heartbeat", One, Ignored("no progress is printed")),
    flag("--obj-tracking", One, Ignored("kernels always have their names")),
    flag("--parallel-kernels", Nothing, Ignored("kernels run alone while they are counted, and otherwise as usual")),
    flag("--verbose", Nothing, Ignored("only the counters that are named get a column")),
    flag("--kfd-trace", Nothing, Ignored("the calls to the driver are not recorded")),

    flag("-m", One, Refused("metrics in XML cannot be read. Give them in YAML to `rocprofv3 --extra-counters`")),
    flag("--merge-traces", Any, Refused("`wakeline import FILE… -o TRACE` joins several JSON files")),
];

pub struct Plan {
    pub recordings: Vec<Recording>,
    /// `X.csv`, with placeholders.
    pub output: String,
    pub input: Input,
    pub hip: bool,
    pub hsa: bool,
    pub markers: bool,
    pub stats: bool,
    pub times: bool,
    pub truncates_kernels: bool,
    pub renames_kernels: bool,
}

impl Plan {
    pub fn new(arguments: &mut Arguments) -> Result<Self> {
        let mut warnings = Vec::new();
        let input = arguments.value("-i").map(|path| Input::read(path, &mut warnings)).transpose()?;
        arguments.warnings.append(&mut warnings);
        take_surroundings(arguments);
        let arguments = &*arguments;
        let switch = |name: &'static str| {
            let parse = |word: &str| {
                parse_switch(word).ok_or_else(|| anyhow!("{name} cannot be {word:?}\nhint: write on or off"))
            };
            arguments.value(name).map(parse).transpose()
        };
        ensure!(
            switch("--cmd-qts")? != Some(false),
            "--cmd-qts off is not supported\nhint: record `sh -c 'COMMAND'` instead"
        );
        ensure!(
            arguments.value("--tool-version").is_none_or(|version| version == "1"),
            "only --tool-version 1 is supported\nhint: leave it out, or use `wakeline as rocprofv3`"
        );
        let stem =
            arguments.value("-i").and_then(|path| Path::new(path).file_stem()?.to_str()).unwrap_or("results");
        let output = arguments.value("-o").map_or(format!("{stem}.csv"), String::from);
        ensure!(output.ends_with(".csv"), "-o cannot be {output:?}\nhint: end the name in .csv");
        let [hip, hsa] =
            ["--hip-trace", "--hsa-trace"].map(|name| arguments.has(name) || arguments.has("--sys-trace"));
        let markers = arguments.has("--roctx-trace");
        let mut plan = Self {
            recordings: Vec::new(),
            output,
            input: input.unwrap_or_default(),
            hip,
            hsa,
            markers,
            stats: hip || hsa || markers || arguments.has("--stats"),
            times: switch("--timestamp")?.unwrap_or(false),
            truncates_kernels: switch("--basenames")?.unwrap_or(false),
            renames_kernels: arguments.has("--roctx-rename"),
        };
        for pass in 0..plan.input.passes.len().max(1) {
            let mut recording = plan.recording(plan.input.passes.get(pass).map_or(&[], Vec::as_slice))?;
            if switch("--trace-start")? == Some(false) {
                recording.set("start", "off", "--trace-start")?;
            }
            arguments.value("--trace-period").map(|text| set_period(&mut recording, text)).transpose()?;
            plan.recordings.push(recording);
        }
        Ok(plan)
    }

    fn recording(&self, counters: &[String]) -> Result<Recording> {
        let mut recording = gpu_recording(counters, "-i")?;
        if self.hip || self.hsa {
            recording.prefer("gpu-api", "all");
        }
        if !self.markers && !self.renames_kernels {
            recording.disable(&["regions"]);
        }
        // These spare the other kernels from being counted. The range numbers all kernels, so only one can apply.
        match &self.input.dispatches {
            _ if counters.is_empty() => {}
            Some(range) => {
                recording.set("kernel-launches", &format!("{}..{}", range.start + 1, range.end), "range")?
            }
            None if self.input.kernels.is_empty() => {}
            None => {
                let parts: Vec<_> = self.input.kernels.iter().map(|part| regex::escape(part)).collect();
                recording.set("kernels", &parts.join("|"), "kernel")?;
            }
        }
        Ok(recording)
    }
}

/// rocprof looks for the program in the current folder first, and for its defaults there, at home and in variables.
fn take_surroundings(arguments: &mut Arguments) {
    if let Some(program) = arguments.command.first_mut()
        && !program.as_encoded_bytes().contains(&b'/')
        && Path::new(program)
            .metadata()
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    {
        *program = Path::new(".").join(&program).into();
    }
    // That one is the ROCm runtime's, and still works.
    for (name, _) in variables_with("ROCP_").iter().filter(|(name, _)| name != "TOOL_LIBRARIES") {
        arguments
            .warnings
            .push(format!("ROCP_{} is ignored: rocprof's own library does not run", name.escape_debug()));
    }
    let folders = [PathBuf::from(".")].into_iter().chain(std::env::var_os("HOME").map(PathBuf::from));
    if let Some(file) = folders.map(|folder| folder.join("rpl_rc.xml")).find(|file| file.exists()) {
        arguments
            .warnings
            .push(format!("{} is ignored: give --basenames and --timestamp as options", file.display()));
    }
}

/// The delay comes once, and the third field is the whole cycle.
fn set_period(recording: &mut Recording, text: &str) -> Result<()> {
    let times = text
        .split(':')
        .map(|field| field.trim().parse())
        .collect::<Result<Vec<Time>, _>>()
        .unwrap_or_default();
    let [delay, length, cycle] = times[..] else {
        bail!(
            "--trace-period cannot be {text:?}\nhint: write DELAY:LENGTH:CYCLE, each with m, s, ms or us, such as 1s:10ms:1s"
        );
    };
    let gap = cycle.0.checked_sub(length.0).ok_or_else(|| {
        anyhow!("--trace-period {text} records for longer than its cycle\nhint: the third field is the whole cycle, so make it at least the second")
    })?;
    let [delay, length, gap] = [delay.0, length.0, gap].map(|time| time.as_nanos());
    recording.set("period", &format!("{delay}ns:{length}ns:1,{gap}ns:{length}ns:0"), "--trace-period")
}

//! The options of `rocprofv3`.

mod flags;
pub(super) mod input;
pub(super) mod options;

use super::{Arguments, Dialect, Recording, TIME_FORMAT, look_up, variables_with};
use crate::Pattern;
use anyhow::{Result, anyhow, ensure};
use options::{Options, choose, names_in};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

pub const DIALECT: Dialect = Dialect { names: &["rocprofv3"], flags: flags::FLAGS };

#[rustfmt::skip]
const TIME_UNITS: [(&str, f64); 6] =
    [("hour", 3600e9), ("min", 60e9), ("sec", 1e9), ("msec", 1e6), ("usec", 1e3), ("nsec", 1.0)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Csv,
    Json,
    Perfetto,
    Otf2,
    Rocpd,
}

const FORMATS: [(&str, Format); 5] = [
    ("csv", Format::Csv),
    ("json", Format::Json),
    ("pftrace", Format::Perfetto),
    ("otf2", Format::Otf2),
    ("rocpd", Format::Rocpd),
];

/// One run of the program, and what to write of it.
pub struct Job {
    pub recording: Recording,
    pub lists_counters: bool,
    /// By rocprofv3's names, such as `HSA_AMD_EXT_API`.
    pub kinds: Vec<&'static str>,
    pub with_kokkos: bool,
    pub counters: Vec<String>,
    /// Whether PC samples are to be stochastic ones, if there are to be any.
    pub stochastic: Option<bool>,
    pub kernels: Kernels,
    /// With placeholders.
    pub prefix: String,
    pub time_format: String,
    pub formats: Vec<Format>,
    pub agents_by_type: bool,
    pub stats: bool,
    pub summary: Summary,
}

pub struct Kernels {
    include: Option<Pattern>,
    exclude: Option<Pattern>,
    iterations: Vec<RangeInclusive<i64>>,
    pub are_truncated: bool,
    pub are_renamed: bool,
}

pub struct Summary {
    pub of_all: bool,
    pub for_each_domain: bool,
    /// Each matches the whole names of some domains.
    pub groups: Vec<Pattern>,
    pub unit: (&'static str, f64),
    /// `stderr`, `stdout`, or the end of a file's name.
    pub output: String,
}

pub fn jobs(arguments: &mut Arguments) -> Result<Vec<Job>> {
    let mut warnings = Vec::new();
    let variables: BTreeMap<_, _> = variables_with("ROCPROF_").into_iter().collect();
    for name in variables.keys() {
        let variable = format!("ROCPROF_{name}");
        if let Some(support) = look_up(flags::VARIABLES, name, &variable, &mut warnings) {
            support.check(&variable, &mut warnings)?;
        }
    }
    let (from_file, folder) = match arguments.value("--input") {
        Some(path) => input::jobs(path, &mut warnings)?,
        None => (Vec::new(), "pass_"),
    };
    let line = &*arguments;
    let mut runs = Vec::new();
    for job in &from_file {
        let options = Options { line, job: Some(job) };
        runs.push((options, names_in(options.values("--pmc")?)));
    }
    if from_file.is_empty() {
        let options = Options { line, job: None };
        runs.extend(line.uses("--pmc").map(|names| (options, names_in(names.iter().map(String::as_str)))));
        runs.resize(runs.len().max(1), (options, Vec::new()));
    }
    let has_folders = runs.len() > 1 || !(from_file.is_empty() || runs[0].1.is_empty());
    let job = |(number, (options, counters)): (usize, &(Options, Vec<String>))| {
        let folder = if has_folders { format!("{folder}{number}/") } else { String::new() };
        Job::new(*options, counters, &folder, &variables, &mut warnings)
    };
    let jobs = (1..).zip(&runs).map(job).collect();
    arguments.warnings.append(&mut warnings);
    jobs
}

/// What both of AMD's tools record unless they are told otherwise.
pub(super) fn gpu_recording(counters: &[String], option: &str) -> Result<Recording> {
    let mut recording = Recording::default();
    recording.disable(&["io", "mpi", "openmp", "telemetry", "waits"]);
    recording.prefer("sample-rate", "0");
    for counter in counters {
        recording.set("gpu-counters", counter, option)?;
        recording.set("gpu-counter-mode", "kernel", option)?;
    }
    Ok(recording)
}

impl Job {
    fn new(
        options: Options,
        counters: &[String],
        folder: &str,
        variables: &BTreeMap<String, String>,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let variable = |name: &str| variables.get(name).map(String::as_str);
        let with_kokkos = options.switch("--kokkos-trace", false)?;
        let directory = options.value("-d")?.or(variable("OUTPUT_PATH")).unwrap_or(".");
        let name = options.value("-o")?.or(variable("OUTPUT_FILE_NAME")).unwrap_or("%hostname%/%pid%");
        let formats =
            names_in(options.values("--output-format")?.into_iter().chain(variable("OUTPUT_FORMAT")));
        let formats = formats.iter().map(|word| Ok(choose("--output-format", word, &FORMATS)?.1));
        let agents = [("absolute", false), ("relative", false), ("type-relative", true)];
        let method = options.choice("--pc-sampling-method", &[("host_trap", false), ("stochastic", true)])?;
        let mut job = Self {
            recording: gpu_recording(counters, "--pmc")?,
            lists_counters: options.switch("--list-avail", false)?,
            kinds: kinds(options, with_kokkos)?,
            with_kokkos,
            counters: counters.into(),
            stochastic: method.map(|(_, is_stochastic)| is_stochastic),
            kernels: Kernels::new(options, with_kokkos)?,
            prefix: prefix_of(directory, folder, name),
            time_format: variable("TIME_FORMAT").unwrap_or(TIME_FORMAT).into(),
            formats: formats.collect::<Result<_>>()?,
            agents_by_type: options.choice("--agent-index", &agents)?.is_some_and(|(_, by_type)| by_type),
            stats: options.switch("--stats", false)?,
            summary: Summary::new(options)?,
        };
        if job.formats.is_empty() {
            // The default of ROCm 6, and that of ROCm 7.
            job.formats = vec![Format::Csv, Format::Rocpd];
        }
        job.record(options)?;
        job.preload(options.values("--preload")?, variable("PRELOAD"));
        job.check(warnings)?;
        warnings.extend(missing_members(options)?);
        Ok(job)
    }

    fn record(&mut self, options: Options) -> Result<()> {
        let (recording, kernels) = (&mut self.recording, &self.kernels);
        if self.kinds.iter().any(|kind| kind.starts_with("HIP_") || kind.starts_with("HSA_")) {
            recording.prefer("gpu-api", "all");
        }
        // Its ends would not be those of the whole name, which is what a recording matches.
        let fits_whole_name =
            |pattern: &&Pattern| !(kernels.are_truncated && pattern.as_str().contains(['^', '$']));
        if let Some(pattern) = kernels.include.as_ref().filter(fits_whole_name) {
            recording.set("kernels", pattern.as_str(), "--kernel-include-regex")?;
        }
        if let Some(file) = options.value("--extra-counters")? {
            recording.set("derive", file, "--extra-counters")?;
        }
        if self.stochastic.is_some() {
            recording.set("gpu-pc-sampling", "on", "--pc-sampling-method")?;
        }
        if options.switch("--selected-regions", false)? {
            recording.set("start", "off", "--selected-regions")?;
        }
        let unit_ns =
            options.choice("--collection-period-unit", &TIME_UNITS)?.map_or(1e9, |(_, unit_ns)| unit_ns);
        for period in options.values("--collection-period")?.into_iter().flat_map(str::split_whitespace) {
            recording.set("period", &period_of(period, unit_ns)?, "--collection-period")?;
        }
        if !self.kinds.contains(&"MARKER_CORE_API") && !kernels.are_renamed {
            recording.disable(&["regions"]);
        }
        Ok(())
    }

    fn preload<'a>(&mut self, mut libraries: Vec<&'a str>, default: Option<&'a str>) {
        libraries.extend(default.filter(|_| libraries.is_empty()));
        if !libraries.is_empty() {
            let mut list = std::ffi::OsString::from(libraries.join(":"));
            list.extend(std::env::var_os("LD_PRELOAD").into_iter().flat_map(|others| [":".into(), others]));
            self.recording.variables.push(("LD_PRELOAD".into(), list));
        }
    }

    fn check(&self, warnings: &mut Vec<String>) -> Result<()> {
        let Kernels { include, exclude, iterations, are_truncated, are_renamed } = &self.kernels;
        let is_filtered_late = exclude.is_some() || !iterations.is_empty();
        let has = |format| self.formats.contains(&format);
        if self.kinds.is_empty()
            && self.counters.is_empty()
            && self.stochastic.is_none()
            && !self.lists_counters
        {
            ensure!(
                !self.stats && !self.summary.is_wanted(),
                "--stats and the summaries need something to be traced\nhint: add an option such as --kernel-trace"
            );
            warnings.push("nothing is traced; add an option such as --kernel-trace or --sys-trace".into());
        }
        let notes = [
            (
                self.kinds.contains(&"KERNEL_DISPATCH") && (include.is_some() || is_filtered_late),
                "the kernel filters also apply to the kernel trace, where rocprofv3 applies them only to counters",
            ),
            (
                (has(Format::Perfetto) || has(Format::Otf2))
                    && (is_filtered_late || *are_truncated || *are_renamed),
                "--kernel-exclude-regex, --kernel-iteration-range, --truncate-kernels and --kernel-rename are ignored for pftrace and otf2",
            ),
            (
                self.stats && !has(Format::Csv) && !has(Format::Rocpd),
                "--stats is ignored: it needs the format csv or rocpd",
            ),
            (
                self.stochastic.is_some() && !has(Format::Csv),
                "the samples of --pc-sampling-method need the format csv",
            ),
        ];
        warnings.extend(notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()));
        Ok(())
    }
}

/// A name from the root needs no directory, and has the folder of its run just before its end.
fn prefix_of(directory: &str, run: &str, name: &str) -> String {
    match name.rsplit_once('/').filter(|_| name.starts_with('/') || name.starts_with("%cwd%")) {
        Some((folder, end)) => format!("{folder}/{run}{end}"),
        None => format!("{directory}/{run}{name}"),
    }
}

/// A warning of those that a bundle has in rocprofv3, and not here.
fn missing_members(options: Options) -> Result<Option<String>> {
    let mut missing = Vec::new();
    let is_implied = options.switch("--sys-trace", false)? || options.switch("--runtime-trace", false)?;
    for name in
        ["--memory-allocation-trace", "--scratch-memory-trace", "--rocdecode-trace", "--rocjpeg-trace"]
    {
        missing.extend(options.switch(name, is_implied)?.then_some(name));
    }
    Ok((!missing.is_empty()).then(|| {
        format!(
            "--sys-trace and --runtime-trace are without {}, which Wakeline does not record",
            missing.join(", ")
        )
    }))
}

/// A bundle turns on those of its members that are not named.
fn kinds(options: Options, with_kokkos: bool) -> Result<Vec<&'static str>> {
    let (system, runtime) =
        (options.switch("--sys-trace", false)?, options.switch("--runtime-trace", false)?);
    let (hip, hsa) = (options.switch("--hip-trace", system)?, options.switch("--hsa-trace", system)?);
    let members = [
        ("--hip-runtime-trace", hip || runtime, "HIP_RUNTIME_API"),
        ("--hip-compiler-trace", hip, "HIP_COMPILER_API"),
        ("--hsa-core-trace", hsa, "HSA_CORE_API"),
        ("--hsa-amd-trace", hsa, "HSA_AMD_EXT_API"),
        ("--hsa-image-trace", hsa, "HSA_IMAGE_EXT_API"),
        ("--hsa-finalizer-trace", hsa, "HSA_FINALIZE_EXT_API"),
        ("--marker-trace", system || runtime || with_kokkos, "MARKER_CORE_API"),
        ("--kernel-trace", system || runtime, "KERNEL_DISPATCH"),
        ("--memory-copy-trace", system || runtime, "MEMORY_COPY"),
        ("--memory-copy-trace", system || runtime, "MEMORY_FILL"),
        ("--rccl-trace", system || runtime, "RCCL_API"),
    ];
    let chosen =
        |(name, implied, kind)| options.switch(name, implied).map(|is_on| is_on.then_some(kind)).transpose();
    members.into_iter().filter_map(chosen).collect()
}

fn period_of(text: &str, unit_ns: f64) -> Result<String> {
    let time = |field: &str| field.parse::<f64>().ok().filter(|time| (0.0..1e18).contains(&(time * unit_ns)));
    let period = || {
        let [delay, length, repeat] = text.split(':').collect::<Vec<_>>()[..] else { return None };
        Some(format!(
            "{:.0}ns:{:.0}ns:{}",
            time(delay)? * unit_ns,
            time(length)? * unit_ns,
            repeat.parse::<u32>().ok()?
        ))
    };
    period().ok_or_else(|| {
        anyhow!("--collection-period cannot be {text:?}\nhint: write DELAY:LENGTH:REPEAT as plain numbers, such as 5:0.5:3, and put -- before the program")
    })
}

impl Kernels {
    fn new(options: Options, with_kokkos: bool) -> Result<Self> {
        let ranges =
            options.values("--kernel-iteration-range")?.join(",").replace(" -", "-").replace("- ", "-");
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            let range = first.parse().ok().zip(last.parse().ok()).map(|(first, last)| first..=last);
            range.filter(|range| !range.is_empty() && *range.end() > 0).ok_or_else(|| {
                anyhow!("--kernel-iteration-range cannot have {text:?}\nhint: write launches from 1 on, such as [1,3-5], and put -- before the program")
            })
        };
        Ok(Self {
            include: options.pattern("--kernel-include-regex")?,
            exclude: options.pattern("--kernel-exclude-regex")?,
            iterations: ranges
                .split(['[', ']', ',', ' '])
                .filter(|text| !text.is_empty())
                .map(range)
                .collect::<Result<_>>()?,
            are_truncated: options.switch("--truncate-kernels", false)?,
            are_renamed: options.switch("--kernel-rename", with_kokkos)?,
        })
    }

    pub fn keep(&self, name: &str, iteration: i64) -> bool {
        self.include.as_ref().is_none_or(|pattern| pattern.is_found_in(name))
            && !self.exclude.as_ref().is_some_and(|pattern| pattern.is_found_in(name))
            && (self.iterations.is_empty() || self.iterations.iter().any(|range| range.contains(&iteration)))
    }
}

impl Summary {
    fn new(options: Options) -> Result<Self> {
        let whole = |text: &str| {
            options::pattern(text, "--summary-groups")
                .and_then(|_| options::pattern(&format!("^(?:{text})$"), "--summary-groups"))
        };
        Ok(Self {
            of_all: options.switch("--summary", false)?,
            for_each_domain: options.switch("--summary-per-domain", false)?,
            groups: options.values("--summary-groups")?.into_iter().map(whole).collect::<Result<_>>()?,
            unit: options.choice("--summary-units", &TIME_UNITS[2..])?.unwrap_or(("nsec", 1.0)),
            output: options.value("--summary-output-file")?.unwrap_or("stderr").into(),
        })
    }

    pub fn is_wanted(&self) -> bool {
        self.of_all || self.for_each_domain || !self.groups.is_empty()
    }
}

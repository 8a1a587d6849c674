//! Omnitrace, which is now called rocprofiler-systems.

mod config;
mod gather;
mod table;

use super::entries::{Entries, Entry, seconds};
use super::papi::{self, CpuCounters};
use super::{Arguments, Dialect, Omission, Recording, TIME_FORMAT};
use anyhow::{Result, ensure};
use table::{FINE_IF_OFF, FLAGS, PARTS, Part, SETTINGS, SOURCES};

pub const DIALECT: Dialect = Dialect {
    names: &["omnitrace-run", "omnitrace-sample", "rocprof-sys-run", "rocprof-sys-sample"],
    flags: FLAGS,
};

/// How it spells its own name.
pub struct Brand {
    pub prefix: &'static str,
    command: &'static str,
    folder: &'static str,
    /// At the top of its metadata.
    pub project: &'static str,
}

const OMNITRACE: Brand =
    Brand { prefix: "OMNITRACE_", command: "omnitrace", folder: "omnitrace", project: "omnitrace" };
const ROCPROFSYS: Brand = Brand {
    prefix: "ROCPROFSYS_",
    command: "rocprof-sys",
    folder: "rocprofsys",
    project: "rocprofiler-systems",
};

/// The deepest that a profile's tree goes.
const MAX_DEPTH: usize = 256;

pub struct Request {
    pub brand: &'static Brand,
    pub recording: Recording,
    pub omissions: Vec<Omission>,
    pub names: Names,
    pub traces: bool,
    pub writes_rocpd: bool,
    pub profiles: Option<Profiles>,
    /// Those that were given, by their full names.
    pub settings: Vec<(String, String)>,
}

/// The paths have placeholders.
pub struct Names {
    pub folder: String,
    pub prefix: String,
    pub perfetto: String,
    pub time_format: String,
    pub has_time: bool,
    pub has_pid: bool,
}

pub struct Profiles {
    pub of_calls: bool,
    pub of_samples: bool,
    pub is_flat: bool,
    pub joins_threads: bool,
    pub max_depth: usize,
    pub as_text: bool,
    pub as_json: bool,
    pub with_tree: bool,
    pub on_console: bool,
}

struct Mapping<'a> {
    entries: &'a Entries,
    recording: Recording,
    omissions: Vec<Omission>,
    warnings: &'a mut Vec<String>,
}

/// `None` if it is switched off.
pub fn request(arguments: &mut Arguments, cpu: CpuCounters) -> Result<Option<Request>> {
    let brand = if arguments.tool.starts_with(OMNITRACE.command) { &OMNITRACE } else { &ROCPROFSYS };
    let config = gather::gather(arguments, brand)?;
    let entries = &config.entries;
    if entries.switch("ENABLED")? == Some(false) {
        return Ok(None);
    }
    let mut recording = Recording::default();
    recording.stand_in_for("omnitrace");
    let interrupts =
        arguments.value("--hsa-interrupt").map(|value| ("HSA_ENABLE_INTERRUPT".into(), value.into()));
    let exports =
        config.exports.into_iter().filter(|(name, _)| !name.is_empty() && std::env::var_os(name).is_none());
    recording.variables.extend(exports.chain(interrupts).map(|(name, value)| (name.into(), value.into())));
    entries.check(SETTINGS, FINE_IF_OFF, &mut arguments.warnings)?;

    let mut mapping =
        Mapping { entries, recording, omissions: Vec::new(), warnings: &mut arguments.warnings };
    mapping.choose_sources()?;
    mapping.schedule()?;
    let samples = mapping.sample()?;
    let traces = mapping.is_on("TRACE", true)?;
    mapping.count(cpu, traces)?;
    let profiles = mapping.profiles(samples)?;
    let text = |name, default: &str| entries.text(name).unwrap_or(default).to_owned();
    let names = Names {
        folder: text("OUTPUT_PATH", &format!("{}-%tag%-output", brand.folder)),
        prefix: text("OUTPUT_PREFIX", ""),
        perfetto: text("PERFETTO_FILE", "perfetto-trace.proto"),
        time_format: text("TIME_FORMAT", TIME_FORMAT),
        has_time: mapping.is_on("TIME_OUTPUT", true)?,
        has_pid: mapping.is_on("USE_PID", true)?,
    };
    for entry in ["OUTPUT_PATH", "OUTPUT_PREFIX", "PERFETTO_FILE"].iter().filter_map(|name| entries.get(name))
    {
        if ["_hash%", "%m", "cfg{"].iter().any(|form| entry.value.contains(form)) {
            return Err(entry
                .refusal("%m, %…_hash% and %cfg{…}% are not supported; use %argt%, %pid% or %env{NAME}%"));
        }
    }
    let writes_rocpd = mapping.is_on("USE_ROCPD", false)?;
    let settings = entries
        .iter()
        .map(|(name, entry)| (format!("{}{name}", brand.prefix), entry.value.clone()))
        .collect();
    let Mapping { recording, omissions, .. } = mapping;
    Ok(Some(Request { brand, recording, omissions, names, traces, writes_rocpd, profiles, settings }))
}

fn lists_any(entry: &Entry, names: &str) -> bool {
    entry.words().any(|word| names.split(' ').any(|name| name.eq_ignore_ascii_case(word)))
}

impl Mapping<'_> {
    fn is_on(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.entries.switch(name)?.unwrap_or(default))
    }

    /// Warns of the members of a list that are in none of `known`.
    fn check_members(&mut self, name: &str, known: &[&str], reason: &str) {
        let Some(entry) = self.entries.get(name) else { return };
        let is_known = |word: &&str| {
            known.iter().flat_map(|names| names.split(' ')).any(|name| name.eq_ignore_ascii_case(word))
        };
        for word in entry.words().filter(|word| !is_known(word)) {
            self.warnings.push(format!("{} in {} is ignored: {reason}", word.escape_debug(), entry.place));
        }
    }

    fn choose_sources(&mut self) -> Result<()> {
        for &(name, default, source) in SOURCES {
            if !self.is_on(name, default)? {
                self.recording.disable(&[source]);
            }
        }
        let locks = ["TRACE_THREAD_LOCKS", "TRACE_THREAD_RW_LOCKS", "TRACE_THREAD_SPIN_LOCKS"];
        if !locks.iter().map(|name| self.is_on(name, false)).collect::<Result<Vec<_>>>()?.contains(&true) {
            self.recording.disable(&["locks"]);
        }
        if let Some((rate, entry)) = self.entries.positive("PROCESS_SAMPLING_FREQ")? {
            self.recording.set("interval", &seconds(rate.min(1e3).recip()), &entry.place)?;
        }
        self.recording.prefer("gpu-api", "all");

        let [only, without, domains] =
            ["ENABLE_CATEGORIES", "DISABLE_CATEGORIES", "ROCM_DOMAINS"].map(|name| self.entries.get(name));
        ensure!(
            only.is_none() || without.is_none(),
            "ENABLE_CATEGORIES and DISABLE_CATEGORIES are both set\nhint: keep one of them"
        );
        for Part { switch, is_default, domains: names, categories, rows } in PARTS {
            let by_domain = domains.filter(|_| !names.is_empty()).map(|domains| lists_any(domains, names));
            let is_chosen =
                by_domain == Some(true) || self.is_on(switch, by_domain.unwrap_or(*is_default))?;
            let is_in_category = only.is_none_or(|only| categories.is_empty() || lists_any(only, categories))
                && without.is_none_or(|without| !lists_any(without, categories));
            if !is_chosen || !is_in_category {
                self.omissions.extend_from_slice(rows);
            }
        }
        let categories: Vec<_> = PARTS.iter().map(|part| part.categories).collect();
        for name in ["ENABLE_CATEGORIES", "DISABLE_CATEGORIES"] {
            self.check_members(name, &categories, "Wakeline has no such category");
        }
        let domains: Vec<_> = PARTS.iter().map(|part| part.domains).collect();
        self.check_members("ROCM_DOMAINS", &domains, "Wakeline does not record that domain");
        Ok(())
    }

    fn schedule(&mut self) -> Result<()> {
        let is_real_time = |clock: &str| {
            let clock = clock.to_lowercase();
            let clock = clock.trim_start_matches("clock_");
            ["0", "1", "4", "5", "6", "7"].contains(&clock)
                || ["realtime", "monotonic", "boottime"].iter().any(|name| clock.starts_with(name))
        };
        let only_real_time = "windows follow real time, so use CLOCK_REALTIME or CLOCK_MONOTONIC";
        if let Some(entry) =
            self.entries.get("TRACE_PERIOD_CLOCK_ID").filter(|entry| !is_real_time(&entry.value))
        {
            return Err(entry.refusal(only_real_time));
        }
        let (delay, duration) =
            (self.entries.positive("TRACE_DELAY")?, self.entries.positive("TRACE_DURATION")?);
        let periods = self.entries.get("TRACE_PERIODS");
        if let Some((delay, entry)) = delay {
            self.recording.set("delay", &seconds(delay), &entry.place)?;
        }
        // Beside periods it is the first window, and not the end of them all.
        match (duration, periods) {
            (Some((length, entry)), None) => {
                self.recording.set("duration", &seconds(length), &entry.place)?
            }
            (Some((length, entry)), _) => {
                self.recording.set("period", &format!("0s:{}", seconds(length)), &entry.place)?
            }
            _ => {}
        }
        let Some(entry) = periods else { return Ok(()) };
        for period in entry.words() {
            let fields: Vec<_> = period.split(':').collect();
            let time =
                |index: usize| fields.get(index)?.parse().ok().filter(|time| *time >= 0.0).map(seconds);
            let repeat =
                fields.get(2).map_or(Some(1), |count| count.parse::<u32>().ok().filter(|count| *count > 0));
            let (Some(delay), Some(length), Some(repeat), ..=4) = (time(0), time(1), repeat, fields.len())
            else {
                return Err(entry.refusal("write DELAY:DURATION[:REPEAT] in seconds, such as 0.5:1:3"));
            };
            if fields.get(3).is_some_and(|clock| !is_real_time(clock)) {
                return Err(entry.refusal(only_real_time));
            }
            self.recording.set("period", &format!("{delay}:{length}:{repeat}"), &entry.place)?;
        }
        Ok(())
    }

    /// Says whether stacks are sampled.
    fn sample(&mut self) -> Result<bool> {
        let mut is_implied = match self.entries.get("MODE") {
            Some(entry) if entry.value.eq_ignore_ascii_case("sampling") => true,
            Some(entry) if !entry.value.eq_ignore_ascii_case("trace") => {
                return Err(entry
                    .refusal("Wakeline has the modes trace and sampling, and neither causal nor coverage"));
            }
            _ => false,
        };
        for timer in ["SAMPLING_CPUTIME", "SAMPLING_REALTIME", "SAMPLING_OVERFLOW"] {
            is_implied |= self.is_on(timer, false)?;
        }
        if !self.is_on("USE_SAMPLING", is_implied)? {
            self.recording.disable(&["samples"]);
            return Ok(false);
        }
        // One sampler stands for both of its timers.
        let entries = self.entries;
        let of_timers = |name: &str| -> Result<_> {
            let each = ["CPUTIME_", "REALTIME_", ""]
                .map(|timer| entries.positive(&format!("SAMPLING_{timer}{name}")));
            Ok(each.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().next())
        };
        self.recording.prefer("sample-rate", "300");
        if let Some((rate, entry)) = of_timers("FREQ")? {
            self.recording.set("sample-rate", &rate.to_string(), &entry.place)?;
        }
        let from = of_timers("DELAY")?.map_or(0.0, |(delay, _)| delay);
        let length = entries.positive("SAMPLING_DURATION")?.map_or(f64::INFINITY, |(length, _)| length);
        self.omissions.push(Omission::SamplesOutside(from..from + length));
        if self.is_on("SAMPLING_OVERFLOW", false)? {
            let event =
                entries.text("SAMPLING_OVERFLOW_EVENT").unwrap_or("perf::PERF_COUNT_HW_CACHE_REFERENCES");
            let event =
                if event.starts_with("PERF_COUNT_") { format!("perf::{event}") } else { event.into() };
            let period =
                entries.positive("SAMPLING_OVERFLOW_FREQ")?.map(|(period, _)| format!(":{period:.0}"));
            self.recording.set(
                "sample-on",
                &(event + &period.unwrap_or_default()),
                "SAMPLING_OVERFLOW_EVENT",
            )?;
        }
        Ok(true)
    }

    fn count(&mut self, cpu: CpuCounters, traces: bool) -> Result<()> {
        let (of_cpu, of_gpu) = (self.entries.get("PAPI_EVENTS"), self.entries.get("ROCM_EVENTS"));
        if let Some(Entry { value, place }) = of_cpu {
            let events = papi::count(&mut self.recording, value, place, self.warnings)?;
            if events.iter().any(|event| (cpu.is_known)(event)) {
                self.recording.prefer("region-counters", "on");
            }
        }
        let counts_kernels = self.is_on("USE_ROCPROFILER", true)?;
        if let Some(entry) = of_gpu.filter(|_| counts_kernels) {
            for event in entry.words() {
                // Only PAPI's spelling can name a device.
                let name =
                    if event.contains(":device=") { format!("rocp_sdk:::{event}") } else { event.into() };
                self.recording.set("gpu-counters", &name, &entry.place)?;
            }
            self.recording.set("gpu-counter-mode", "kernel", &entry.place)?;
        }
        for entry in [of_cpu, of_gpu].into_iter().flatten().filter(|_| !traces) {
            self.warnings.push(format!(
                "the counters of {} go only into the Perfetto trace, which is off; add --trace",
                entry.place
            ));
        }
        Ok(())
    }

    fn profiles(&mut self, of_samples: bool) -> Result<Option<Profiles>> {
        const COMPONENTS: &str = "wall_clock real_clock";
        if !self.is_on("PROFILE", false)? {
            return Ok(None);
        }
        self.check_members("TIMEMORY_COMPONENTS", &[COMPONENTS], "profiles have only wall_clock");
        let to_files = self.is_on("FILE_OUTPUT", true)?;
        Ok(Some(Profiles {
            of_calls: self
                .entries
                .get("TIMEMORY_COMPONENTS")
                .is_none_or(|entry| lists_any(entry, COMPONENTS)),
            of_samples,
            is_flat: self.is_on("FLAT_PROFILE", false)?,
            joins_threads: self.is_on("COLLAPSE_THREADS", false)?,
            max_depth: self
                .entries
                .positive("MAX_DEPTH")?
                .map_or(MAX_DEPTH, |(depth, _)| MAX_DEPTH.min(depth as usize)),
            as_text: to_files && self.is_on("TEXT_OUTPUT", true)?,
            as_json: to_files && self.is_on("JSON_OUTPUT", true)?,
            with_tree: self.is_on("TREE_OUTPUT", true)?,
            on_console: self.is_on("COUT_OUTPUT", false)?,
        }))
    }
}

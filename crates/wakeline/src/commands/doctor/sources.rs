//! Trying each source of events.

use bytesize::ByteSize;
use std::collections::BTreeMap;
use std::path::PathBuf;
use wakeline_counters::cpu::{self, Refusal};
use wakeline_counters::{amd, devices, telemetry};
use wakeline_settings::Settings;

/// What works; or what does not, why, and what would fix it.
pub type Check = Result<String, (String, String)>;

/// Less than this holds too few samples for a busy CPU.
const USUAL_RING_BYTES: usize = 512 << 10;
const PTRACE_HINT: &str =
    "allow ptrace and process_vm_readv in the container, and ask for `sysctl kernel.yama.ptrace_scope=1`";

fn check(works: bool, what: &str, without: &str, hint: &str) -> Check {
    if works { Ok(what.into()) } else { Err((format!("{what}: {without}"), hint.into())) }
}

fn refused(what: &str, Refusal { cause, hint }: Refusal) -> Check {
    Err((format!("{what}: {cause}"), hint))
}

pub fn all(settings: &Settings) -> Vec<Check> {
    [stacks(settings), counters(), measurements(), gpus(), rocm()].concat()
}

fn stacks(settings: &Settings) -> Vec<Check> {
    let trial = match wakeline_collect::trial(settings.sample_rate.0) {
        Ok(trial) => trial,
        Err(error) => return vec![check(false, "stack samples", &error.to_string(), "check `ulimit -u`")],
    };
    let mut checks = match &trial.perf {
        Ok((samples_kernel, ring_bytes)) => vec![
            Ok("stack samples through perf_event".into()),
            match samples_kernel {
                true => Ok("stacks for time in the kernel".into()),
                false => refused(
                    "stacks for time in the kernel",
                    Refusal::needs_kernel("they are taken in the kernel"),
                ),
            },
            check(
                *ring_bytes >= USUAL_RING_BYTES,
                &format!("locked memory, {} a CPU", ByteSize(*ring_bytes as u64)),
                "samples may be lost",
                "raise `ulimit -l`, or end your other profilers",
            ),
        ],
        Err(error) => vec![
            refused("stack samples", Refusal::no_perf_event(error)),
            check(
                trial.stops_threads,
                "stack samples through ptrace instead",
                "it is refused too",
                PTRACE_HINT,
            ),
        ],
    };
    let works = trial.reads_registers && trial.reads_memory;
    checks.push(check(
        works,
        "stacks of blocked threads and of Python",
        "a child's memory may not be read",
        PTRACE_HINT,
    ));
    checks
}

fn counters() -> Vec<Check> {
    let count = |what: &str, name| {
        cpu::check(name).map_or_else(|refusal| refused(what, refusal), |_| Ok(what.into()))
    };
    let mut checks = vec![count("software counters", "page-faults")];
    if checks[0].is_ok() {
        checks.push(count("counting in the kernel", "context-switches"));
        checks.push(count("hardware counters", "instructions"));
    }
    if let Some(event) =
        cpu::Plan::new(&["instructions".into()], &[]).ok().and_then(|plan| plan.groups.concat().pop())
    {
        let is_allowed = cpu::Kernel.allows_rdpmc(event).unwrap_or(false);
        let hint = "ask for 1 in /sys/bus/event_source/devices/cpu/rdpmc";
        checks.push(check(is_allowed, "rdpmc", "region counters take a system call instead", hint));
    }
    checks.push(match cpu::native_pmus() {
        Some(pmus) if !pmus.is_empty() => Ok(format!("libpfm4's native names, for {}", pmus.join(", "))),
        Some(_) => {
            check(false, "libpfm4's native names", "it does not know this CPU", "install a newer libpfm4")
        }
        None => check(
            false,
            "libpfm4's native names",
            "libpfm.so.4 is not found",
            "install libpfm4, or put it on LD_LIBRARY_PATH",
        ),
    });
    checks
}

fn measurements() -> Vec<Check> {
    let (mut working, mut absent) = (0, BTreeMap::<String, Vec<&str>>::new());
    for (name, _, _, verdict) in telemetry::probe() {
        match verdict {
            Ok(()) => working += 1,
            Err(problem) => absent.entry(problem).or_default().push(name),
        }
    }
    let absent = absent
        .into_iter()
        .map(|(problem, names)| with_fix(&format!("telemetry of {}", names.join(", ")), &problem));
    (working > 0).then(|| Ok(format!("telemetry, {working} metrics"))).into_iter().chain(absent).collect()
}

/// `problem` is a cause, a semicolon and a fix.
fn with_fix(what: &str, problem: &str) -> Check {
    let (cause, hint) =
        problem.split_once("; ").unwrap_or((problem, "nothing is needed: the rest is recorded without it"));
    check(false, what, cause, hint)
}

fn gpus() -> Vec<Check> {
    let gpus: Vec<_> = devices::all().into_iter().filter(|device| device.kind == "gpu").collect();
    let is_nvidia = |gpu: &devices::Device| gpu.vendor.as_deref() == Some("NVIDIA");
    let mut checks: Vec<Check> = Vec::new();
    for gpu in &gpus {
        let what = format!("GPU {} ({})", gpu.index, gpu.name.as_deref().unwrap_or("unnamed"));
        checks.push(match &gpu.problem {
            Some(problem) => with_fix(&what, problem),
            None => Ok(what),
        });
    }
    if gpus.is_empty() {
        checks.push(check(
            false,
            "GPUs",
            "none is found",
            "on a cluster, run this within a job that has one",
        ));
    } else if gpus.iter().any(is_nvidia) {
        let hint =
            "a job that has its own, as PyTorch does, needs none; else `pip install nvidia-cuda-cupti`";
        let found = devices::cupti().map(|path| Ok(format!("CUDA tracing through {path}")));
        checks
            .push(found.unwrap_or_else(|| check(false, "CUDA tracing", "CUPTI 12 or 13 is not found", hint)));
        checks.push(match wakeline_collect::survey_gpu_counters(false).problem {
            Some(problem) => check(false, "GPU counters", &problem.cause, &problem.hint),
            None => Ok("GPU counters".into()),
        });
    }
    checks
}

/// Nothing on a host that has neither AMD's driver nor its runtime.
fn rocm() -> Vec<Check> {
    let (has_driver, runtime) = (amd::has_driver(), amd::find_library(&["libhsa-runtime64.so.1"]));
    if !has_driver && runtime.is_none() {
        return Vec::new();
    }
    let found = |what: &str, path: Option<PathBuf>, without, hint| match path {
        Some(path) => Ok(format!("{what}, {}", path.display())),
        None => check(false, what, without, hint),
    };
    vec![
        check(has_driver, "AMD's driver", "it is not loaded", "run on a host whose kernel has amdgpu"),
        found(
            "AMD's runtime",
            runtime,
            "libhsa-runtime64.so.1 is not found",
            "a job that has its own, as PyTorch does, needs none; else set ROCM_PATH",
        ),
        found(
            "rocprofiler-sdk 1.x",
            amd::find_library(&["librocprofiler-sdk.so.1"]),
            "it is not found, so AMD's GPUs have no counters or PC samples",
            "calls, kernels and copies need none; for the rest set ROCM_PATH to a ROCm 7",
        ),
    ]
}

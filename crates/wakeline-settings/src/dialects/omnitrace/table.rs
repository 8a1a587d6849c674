//! The flags and settings of Omnitrace 1.11 and of rocprofiler-systems as in ROCm 7.0.

use crate::dialects::Support::{Ignored, Refused, Works};
use crate::dialects::Takes::{Any, Nothing, One, Several, Switch};
use crate::dialects::flags::ANY_OTHER;
use crate::dialects::{Flag, Key, Omission, flag, key};
use Omission::Rows;

const OWN_LIBRARY: &str = "the tool's own library does not run";
const NO_BUFFER: &str = "the trace is written from Wakeline's, which has no such buffer or backend";
const ALL_THREADS: &str = "all threads, CPUs and GPUs are sampled";
const NO_DIFF: &str = "keep the traces with WAKELINE_OUTPUT, and use `wakeline diff`";
const ONE_GATE: &str = "process sampling follows the trace's delay and duration";

pub const FLAGS: &[Flag] = &[
    flag("-h -? --help", Nothing, Works("Prints this list")),
    flag("-c --config", Any, Works("Files of settings: text, JSON or XML")),
    flag("-o --output", Several, Works("The output folder, and optionally the files' prefix")),
    flag("-T --trace", Switch, Works("Writes a Perfetto trace")),
    flag("-P --profile", Switch, Works("Writes call-tree profiles")),
    flag("-F --flat-profile", Switch, Works("Writes flat profiles")),
    flag("--profile-format", Several, Works("text, json or console")),
    flag("-S --sample", Any, Works("Samples stacks, by cputime or realtime")),
    flag("-f --freq --sampling-freq", One, Works("Samples a second")),
    flag("--cputime --sample-cputime", Any, Works("Samples stacks: a rate and a delay")),
    flag("--realtime --sample-realtime", Any, Works("Samples stacks: a rate and a delay")),
    flag("--sample-overflow", Any, Works("Samples on a counter: its name and period")),
    flag("--sampling-wait", One, Works("Seconds before the first sample")),
    flag("--sampling-duration", One, Works("Seconds of samples")),
    flag("-H --host", Switch, Works("Samples the host and the processes")),
    flag("-D --device", Switch, Works("Samples the GPUs' power, temperature and memory")),
    flag("--process-freq", One, Works("Those samples a second")),
    flag("-w --wait --trace-wait", One, Works("Seconds before recording")),
    flag("-d --duration --trace-duration", One, Works("Seconds of recording")),
    flag("--periods --trace-periods", Several, Works("DELAY:DURATION[:REPEAT], in seconds")),
    flag("--trace-clock-id", One, Works("Only a clock of real time")),
    flag("--trace-file", One, Works("The Perfetto trace's name")),
    flag("-I --include", Several, Works("Backends to switch on")),
    flag("-E --exclude", Several, Works("Backends to switch off")),
    flag("-C --cpu-events", Several, Works("CPU counters")),
    flag("-G --gpu-events", Several, Works("GPU counters, for each kernel")),
    flag("--hsa-interrupt", One, Works("Sets HSA_ENABLE_INTERRUPT")),
    flag(ANY_OTHER, Any, Works("Any setting, as in --use-pid=false for USE_PID")),
    flag("-v --verbose", One, Ignored(OWN_LIBRARY)),
    flag("--debug --monochrome --fork", Switch, Ignored(OWN_LIBRARY)),
    flag("-i --inlines", Switch, Ignored("stacks always have their inlined functions")),
    flag("-t --tids --cpus --gpus", Any, Ignored(ALL_THREADS)),
    flag("--trace-buffer-size --trace-fill-policy", One, Ignored(NO_BUFFER)),
    flag("--process-wait --process-duration", One, Ignored(ONE_GATE)),
    flag("--profile-diff", Several, Ignored(NO_DIFF)),
    flag("-l --launcher", One, Refused("put this command inside the launcher, just before the program")),
];

/// The settings that a flag's values go to, one each. The last takes all that are left.
pub const FLAG_VALUES: &[(&str, &str)] = &[
    ("--config", "CONFIG_FILE"),
    ("--output", "OUTPUT_PATH OUTPUT_PREFIX"),
    ("--trace", "TRACE"),
    ("--profile", "PROFILE"),
    ("--flat-profile", "FLAT_PROFILE"),
    ("--freq", "SAMPLING_FREQ"),
    ("--cputime", "SAMPLING_CPUTIME_FREQ SAMPLING_CPUTIME_DELAY SAMPLING_CPUTIME_TIDS"),
    ("--realtime", "SAMPLING_REALTIME_FREQ SAMPLING_REALTIME_DELAY SAMPLING_REALTIME_TIDS"),
    ("--sample-overflow", "SAMPLING_OVERFLOW_EVENT SAMPLING_OVERFLOW_FREQ SAMPLING_OVERFLOW_TIDS"),
    ("--sampling-wait", "SAMPLING_DELAY"),
    ("--sampling-duration", "SAMPLING_DURATION"),
    ("--process-freq", "PROCESS_SAMPLING_FREQ"),
    ("--wait", "TRACE_DELAY"),
    ("--duration", "TRACE_DURATION"),
    ("--periods", "TRACE_PERIODS"),
    ("--trace-clock-id", "TRACE_PERIOD_CLOCK_ID"),
    ("--trace-file", "PERFETTO_FILE"),
    ("--cpu-events", "PAPI_EVENTS"),
    ("--gpu-events", "ROCM_EVENTS"),
];

/// The settings that a flag switches on as well.
pub const FLAG_IMPLIES: &[(&str, &str)] = &[
    ("--flat-profile", "PROFILE"),
    ("--profile-format", "PROFILE"),
    ("--sample", "USE_SAMPLING"),
    ("--cputime", "USE_SAMPLING"),
    ("--realtime", "USE_SAMPLING"),
    ("--sample-overflow", "SAMPLING_OVERFLOW"),
];

/// The names in `--include` and `--exclude`.
pub const BACKENDS: &[(&str, &str)] = &[
    ("kokkosp", "USE_KOKKOSP"),
    ("mpip", "USE_MPIP"),
    ("ompt", "USE_OMPT"),
    ("rcclp", "USE_RCCLP"),
    ("amd-smi", "USE_AMD_SMI"),
    ("rocm-smi", "USE_AMD_SMI"),
    ("rocm", "USE_ROCM"),
    ("roctracer", "USE_ROCM"),
    ("rocprofiler", "USE_ROCPROFILER"),
    ("roctx", "USE_ROCTX"),
    ("mutex-locks", "TRACE_THREAD_LOCKS"),
    ("rw-locks", "TRACE_THREAD_RW_LOCKS"),
    ("spin-locks", "TRACE_THREAD_SPIN_LOCKS"),
];

/// Older names, and the present ones.
pub const RENAMED: &[(&str, &str)] = &[
    ("USE_PERFETTO", "TRACE"),
    ("USE_TIMEMORY", "PROFILE"),
    ("OUTPUT_FILE", "PERFETTO_FILE"),
    ("USE_THREAD_SAMPLING", "USE_PROCESS_SAMPLING"),
    ("USE_ROCTRACER", "USE_ROCM"),
    ("USE_ROCM_SMI", "USE_AMD_SMI"),
];

/// Without their prefix.
pub const SETTINGS: &[Key] = &[
    key("ENABLED MODE CONFIG_FILE SUPPRESS_CONFIG TRACE PROFILE USE_ROCPD", Works("What is done")),
    key("OUTPUT_PATH OUTPUT_PREFIX TIME_OUTPUT TIME_FORMAT USE_PID PERFETTO_FILE", Works("The files' names")),
    key(
        "FLAT_PROFILE COLLAPSE_THREADS MAX_DEPTH TIMEMORY_COMPONENTS FILE_OUTPUT TEXT_OUTPUT JSON_OUTPUT \
         TREE_OUTPUT COUT_OUTPUT",
        Works("The profiles"),
    ),
    key("TRACE_DELAY TRACE_DURATION TRACE_PERIODS TRACE_PERIOD_CLOCK_ID", Works("When to record")),
    key(
        "USE_SAMPLING SAMPLING_FREQ SAMPLING_DELAY SAMPLING_DURATION SAMPLING_CPUTIME SAMPLING_CPUTIME_FREQ \
         SAMPLING_CPUTIME_DELAY SAMPLING_REALTIME SAMPLING_REALTIME_FREQ SAMPLING_REALTIME_DELAY \
         SAMPLING_OVERFLOW SAMPLING_OVERFLOW_EVENT SAMPLING_OVERFLOW_FREQ",
        Works("Stack samples"),
    ),
    key("USE_PROCESS_SAMPLING PROCESS_SAMPLING_FREQ CPU_FREQ_ENABLED USE_AMD_SMI", Works("Telemetry")),
    key("PAPI_EVENTS ROCM_EVENTS USE_ROCPROFILER", Works("Counters")),
    key(
        "TRACE_THREAD_LOCKS TRACE_THREAD_RW_LOCKS TRACE_THREAD_SPIN_LOCKS TRACE_THREAD_BARRIERS \
         TRACE_THREAD_JOIN USE_MPIP USE_OMPT USE_KOKKOSP USE_RCCLP USE_ROCM USE_ROCTX ROCM_DOMAINS \
         ROCTRACER_HIP_API ROCTRACER_HIP_ACTIVITY ROCTRACER_HSA_API ENABLE_CATEGORIES DISABLE_CATEGORIES",
        Works("What to record"),
    ),
    key(
        "USE_CAUSAL",
        Refused("Wakeline runs no causal experiments; `wakeline run` estimates what each fix would save"),
    ),
    key("USE_CODE_COVERAGE", Refused("Wakeline does not measure coverage; use gcov or llvm-cov")),
    key("CAUSAL_*", Ignored("there are no causal experiments")),
    key(
        "SAMPLING_TIDS SAMPLING_CPUTIME_TIDS SAMPLING_REALTIME_TIDS SAMPLING_OVERFLOW_TIDS SAMPLING_CPUS \
         SAMPLING_GPUS AMD_SMI_* ROCM_SMI_* NETWORK_INTERFACE",
        Ignored(ALL_THREADS),
    ),
    key("PROCESS_SAMPLING_DELAY PROCESS_SAMPLING_DURATION SAMPLING_PROCESS_DURATION", Ignored(ONE_GATE)),
    key("PERFETTO_COMBINE_TRACES COLLAPSE_PROCESSES NODE_COUNT", Ignored("each rank writes its own files")),
    key("PERFETTO_*", Ignored(NO_BUFFER)),
    key("DIFF_OUTPUT INPUT_*", Ignored(NO_DIFF)),
    key(
        "TIMELINE_PROFILE TIMING_* MEMORY_* PRECISION WIDTH MAX_WIDTH SCIENTIFIC ADD_SECONDARY",
        Ignored("profiles have one layout, in seconds"),
    ),
    key("ROCM_* ROCTRACER_* KOKKOSP_*", Ignored("Wakeline names and selects those calls in its own way")),
    key(
        "VERBOSE DL_VERBOSE DEBUG* MONOCHROME LOG_FILE CI STRICT_CONFIG SUPPRESS_PARSING SETTINGS_DESC* \
         ENABLE_SIGNAL_HANDLER IGNORE_DYNINST_TRAMPOLINE INSTRUMENTATION_INTERVAL CPU_AFFINITY CRAYPAT \
         NUM_THREADS NUM_THREADS_HINT THREAD_POOL_SIZE MAX_THREAD_BOOKMARKS RECYCLE_TIDS TMPDIR \
         USE_TEMPORARY_FILES DATABASE_DIR ROOT SCRIPT_PATH CRITICAL_TRACE* MPI_* PAPI_MULTIPLEXING \
         PAPI_FAIL_ON_ERROR PAPI_OVERFLOW PAPI_QUIET PAPI_THREADING SAMPLING_KEEP_* SAMPLING_INCLUDE_INLINES \
         SAMPLING_ALLOCATOR_SIZE SAMPLING_CPUTIME_SIGNAL SAMPLING_REALTIME_SIGNAL SAMPLING_OVERFLOW_SIGNAL",
        Ignored(OWN_LIBRARY),
    ),
];
pub const FINE_IF_OFF: &str = "VERBOSE DL_VERBOSE DEBUG MONOCHROME CI CRITICAL_TRACE PERFETTO_COMBINE_TRACES \
    COLLAPSE_PROCESSES DIFF_OUTPUT TIMELINE_PROFILE CAUSAL_END_TO_END KOKKOSP_KERNEL_LOGGER CPU_AFFINITY";

/// A switch, its default, and the source of ours that it disables when it is off.
pub const SOURCES: &[(&str, bool, &str)] = &[
    ("TRACE_THREAD_BARRIERS", true, "barriers"),
    ("TRACE_THREAD_JOIN", true, "joins"),
    ("USE_PROCESS_SAMPLING", true, "telemetry"),
    ("USE_MPIP", true, "mpi"),
    ("USE_OMPT", false, "openmp"),
    ("USE_ROCM", true, "gpu"),
];

/// Rows that are chosen by a switch, by a name in `ROCM_DOMAINS`, and by a category.
pub struct Part {
    pub switch: &'static str,
    pub is_default: bool,
    pub domains: &'static str,
    pub categories: &'static str,
    pub rows: &'static [Omission],
}

macro_rules! parts {
    ($($switch:literal = $default:literal, $domains:literal, $categories:literal: $($table:ident.$column:ident $start:literal),*;)*) => {
        &[$(Part {
            switch: $switch,
            is_default: $default,
            domains: $domains,
            categories: $categories,
            rows: &[$(Rows(stringify!($table), stringify!($column), $start)),*],
        }),*]
    };
}

pub const PARTS: &[Part] = parts! {
    "TRACE_THREAD_LOCKS" = false, "", "": calls.name "pthread_mutex_", calls.name "mtx_";
    "TRACE_THREAD_RW_LOCKS" = false, "", "": calls.name "pthread_rwlock_";
    "TRACE_THREAD_SPIN_LOCKS" = false, "", "": calls.name "pthread_spin_";
    "" = true, "", "pthread": calls.api "pthread";
    "" = true, "", "mpi": calls.api "mpi";
    "" = true, "", "ompt": calls.api "openmp", regions.source "openmp";
    "" = true, "", "user": regions.source "omnitrace", regions.source "wakeline";
    "" = true, "", "host": regions.source "function";
    "" = true, "", "sampling timer_sampling overflow_sampling": samples.state "";
    "USE_KOKKOSP" = false, "", "kokkos": regions.source "kokkos";
    "USE_RCCLP" = false, "rccl_api", "rccl rocm_rccl rocm_rccl_api": calls.api "nccl";
    "USE_ROCTX" = true, "marker_api marker_core_api roctx", "rocm rocm_roctx rocm_marker_api":
        regions.source "roctx", regions.source "nvtx";
    "ROCTRACER_HIP_API" = true, "hip_api hip_runtime_api", "rocm rocm_hip rocm_hip_api":
        calls.api "hip", calls.api "cuda";
    "ROCTRACER_HSA_API" = false, "hsa_api hsa_core_api hsa_amd_ext_api", "rocm rocm_hsa rocm_hsa_api":
        calls.api "hsa";
    "ROCTRACER_HIP_ACTIVITY" = true, "kernel_dispatch", "rocm device_hip rocm_kernel_dispatch": gpu.kind "kernel";
    "ROCTRACER_HIP_ACTIVITY" = true, "memory_copy", "rocm device_hip rocm_memory_copy":
        gpu.kind "copy", gpu.kind "fill";
    "USE_AMD_SMI" = true, "", "process_sampling amd_smi rocm_smi": counters.name "gpu.utilization",
        counters.name "gpu.memory_", counters.name "gpu.power", counters.name "gpu.energy",
        counters.name "gpu.temperature", counters.name "gpu.compute_clock", counters.name "gpu.throttled";
    "CPU_FREQ_ENABLED" = true, "", "process_sampling cpu_frequency": counters.name "host.", counters.name "process.";
};

#[cfg(test)]
#[test]
fn the_docs_name_every_flag_and_setting() {
    let flags = FLAGS.iter().map(|flag| flag.names);
    let older = RENAMED.iter().map(|(older, _)| *older);
    crate::dialects::assert_documented(flags.chain(SETTINGS.iter().map(|key| key.names)).chain(older));
}

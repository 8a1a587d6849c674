//! Every option of rocprofv3, and what becomes of it.

use crate::dialects::Support::{Ignored, Refused, Works};
use crate::dialects::Takes::{Any, Nothing, One, Several, Switch};
use crate::dialects::{Flag, Key, Support, flag, key};

const NO_THREAD_TRACE: Support = Ignored("there is no thread trace");
const NO_PERFETTO: Support = Ignored("the .pftrace is written afterwards, with no buffer to fill");
const NO_LIBRARIES: Support = Ignored("Wakeline uses the ROCm that the program loads");

#[rustfmt::skip]
pub const FLAGS: &[Flag] = &[
    flag("-v --version", Nothing, Works("Prints Wakeline's version")),
    flag("-i --input", One, Works("A .txt file with a `pmc:` line for each run, or .yaml or .json with `jobs`")),
    flag("-o --output-file", One, Works("How the files' names begin: %hostname%/%pid% by default")),
    flag("-d --output-directory", One, Works("Their folder, with the same placeholders")),
    flag("-f --output-format", Several, Works("Any of csv, json, pftrace, otf2 and rocpd: csv and rocpd by default")),

    flag("-s --sys-trace", Switch, Works("The same as --runtime-trace --hip-trace --hsa-trace")),
    flag("-r --runtime-trace", Switch, Works("HIP's and RCCL's calls, markers, kernels and copies")),
    flag("--hip-trace", Switch, Works("HIP's calls, or CUDA's")),
    flag("--hip-runtime-trace", Switch, Works("Those that the program makes")),
    flag("--hip-compiler-trace", Switch, Works("Those that the compiler adds")),
    flag("--hsa-trace", Switch, Works("HSA's calls")),
    flag("--hsa-core-trace", Switch, Works("Those of its core")),
    flag("--hsa-amd-trace", Switch, Works("Those of AMD's extensions")),
    flag("--hsa-image-trace", Switch, Works("Those for images")),
    flag("--hsa-finalizer-trace --hsa-finalize-trace", Switch, Works("Those of the finalizer")),
    flag("--marker-trace", Switch, Works("The ranges and marks of roctx, NVTX and Wakeline")),
    flag("--kokkos-trace", Switch, Works("Kokkos's regions as markers, with --kernel-rename")),
    flag("--kernel-trace", Switch, Works("Kernels")),
    flag("--memory-copy-trace", Switch, Works("Copies and fills")),
    flag("--rccl-trace", Switch, Works("RCCL's calls, or NCCL's")),

    flag("--pmc", Any, Works("Counters for each kernel, by the GPU's own names. Each use is a run")),
    flag("-E --extra-counters", One, Works("A YAML file of derived counters")),
    flag("-L --list-avail --list-metrics", Switch, Works("Prints the GPU's counters")),
    flag("--pc-sampling-beta-enabled", Switch, Works("Not needed")),
    flag("--pc-sampling-method", One, Works("Turns PC sampling on, and names its table: host_trap or stochastic")),

    flag("--stats", Switch, Works("The tables of statistics")),
    flag("-S --summary", Switch, Works("One summary of all domains")),
    flag("-D --summary-per-domain", Switch, Works("A summary of each")),
    flag("--summary-groups", Several, Works("A summary of the domains that each pattern matches")),
    flag("--summary-output-file", One, Works("stderr, stdout, or the end of a file's name")),
    flag("-u --summary-units", One, Works("sec, msec, usec or nsec")),

    flag("-T --truncate-kernels", Switch, Works("Kernels' names without namespace, template and parameters")),
    flag("--kernel-rename", Switch, Works("Names a kernel after the range in which it was launched")),
    flag("-A --agent-index", One, Works("absolute, relative or type-relative")),
    flag("--kernel-include-regex", One, Works("Keeps only the kernels that match")),
    flag("--kernel-exclude-regex", One, Works("Leaves out the kernels that match")),
    flag("--kernel-iteration-range", Several, Works("Keeps only these launches of each kernel, such as [1,3-5]")),
    flag("-P --collection-period", Several, Works("DELAY:LENGTH:REPEAT, where a REPEAT of 0 is for ever")),
    flag("--collection-period-unit", One, Works("hour, min, sec, msec, usec or nsec")),
    flag("--selected-regions", Switch, Works("Records nothing until roctxProfilerResume or cudaProfilerStart")),
    flag("--preload", Any, Works("Libraries for the program's LD_PRELOAD")),
    flag("--disable-signal-handlers", Switch, Works("Not needed: Wakeline installs none")),

    flag("--memory-allocation-trace", Switch, Ignored("--hip-trace has the calls that allocate, and no table has their addresses")),
    flag("--scratch-memory-trace", Switch, Ignored("the allocations of scratch memory are not recorded")),
    flag("--rocdecode-trace", Switch, Ignored("rocDecode's calls are not recorded")),
    flag("--rocjpeg-trace", Switch, Ignored("rocJPEG's calls are not recorded")),
    flag("--pc-sampling-unit", One, Ignored("Wakeline chooses how often to sample")),
    flag("--pc-sampling-interval", One, Ignored("Wakeline chooses how often to sample")),
    flag("-M --mangled-kernels", Switch, Ignored("only demangled names are kept")),
    flag("--group-by-queue", Switch, Ignored("a kernel has one number, for both its stream and its queue")),
    flag("--output-config", Switch, Ignored("no file of the configuration is written")),
    flag("--minimum-output-data", One, Ignored("a process gets files if it has any record")),
    flag("--log-level", One, Ignored("there is no log, and problems are always printed")),
    flag("--perfetto-backend", One, NO_PERFETTO),
    flag("--perfetto-buffer-size", One, NO_PERFETTO),
    flag("--perfetto-buffer-fill-policy", One, NO_PERFETTO),
    flag("--perfetto-shmem-size-hint", One, NO_PERFETTO),
    flag("--rocm-root", One, NO_LIBRARIES),
    flag("--sdk-soversion", One, NO_LIBRARIES),
    flag("--sdk-version", One, NO_LIBRARIES),
    flag("--readlink", Switch, NO_LIBRARIES),
    flag("--realpath", Switch, NO_LIBRARIES),
    flag("--suppress-marker-preload", Switch, NO_LIBRARIES),
    flag("--att-library-path", Several, NO_THREAD_TRACE),
    flag("--att-target-cu --att-simd-select --att-buffer-size --att-shader-engine-mask --att-gpu-index", One, NO_THREAD_TRACE),
    flag("--att-perfcounters --att-perfcounter-ctrl --att-activity", One, NO_THREAD_TRACE),
    flag("--att-serialize-all", Switch, NO_THREAD_TRACE),

    flag("--att --advanced-thread-trace", Switch, Refused("there is no thread trace. --pc-sampling-method shows where kernels spend their time")),
    flag("--pmc-groups --pmc-group-interval", Any, Refused("counters cannot take turns. Give each group a job, or a --pmc, of its own")),
    flag("-p --pid", Several, Refused("Wakeline cannot attach to a process. If you meant --collection-period, write -P")),
    flag("--benchmark-mode", One, Refused("it measures rocprofv3 itself. Leave it out")),
    flag("--echo", Switch, Refused("leave it out to run the program")),
];

/// Without `ROCPROF_`.
pub const VARIABLES: &[Key] = &[
    key("OUTPUT_FILE_NAME OUTPUT_PATH OUTPUT_FORMAT PRELOAD", Works("As -o, -d, -f and --preload")),
    key("TIME_FORMAT DATE_FORMAT", Works("For %launch_time% and %launch_date%")),
    key("*", Ignored("give the option instead")),
];

//! Every loss, correction and blind spot that the collector can report.

use wakeline_spool::Trouble;

macro_rules! diagnostics {
    ($($variant:ident $code:literal $severity:ident $advice:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum Diagnostic { $($variant,)* }

        impl Diagnostic {
            #[cfg(test)]
            const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn code(self) -> &'static str {
                match self { $(Self::$variant => $code,)* }
            }

            pub fn severity(self) -> &'static str {
                match self { $(Self::$variant => stringify!($severity),)* }
            }

            /// The next step, which follows the cause in a row's message.
            pub fn advice(self) -> &'static str {
                match self { $(Self::$variant => $advice,)* }
            }
        }
    };
}

diagnostics! {
    EventsLost "events_lost" loss
        "Raise --spool-size, choose a roomier --spool-dir, or leave the collector a core."
    DetailsLost "details_lost" warning
        "Some rows are marked unfinished or lack a command or an end. Raise --spool-size."
    SpoolDamaged "spool_damaged" loss
        "Look for a stray write in the program, for example with AddressSanitizer."
    TraceUnwritable "trace_unwritable" loss
        "Free some space there, then run `wakeline collect` on this host."
    RowsDiscarded "rows_discarded" loss
        "Record again, with the trace and the spool where they have room and are left alone."
    CollectorRestarted "collector_restarted" info
        "Exit statuses and end times from while no collector ran may be missing."
    CheckpointLost "checkpoint_lost" loss
        "Rows from around the crash may be missing or doubled. Use a --spool-dir that has room."
    Trimmed "trimmed" info
        "That is what --keep-last and --max-size do; raise them to keep more."
    NeverOpened "never_opened" warning
        "Check that the job gets that far, and the spelling of a region's name."
    NothingMatched "nothing_matched" warning
        "A short run without it shows what there is to match."
    StaticProgram "static_program" warning
        "Link it dynamically to record its calls."
    PrivilegedProgram "setuid_program" warning
        "Run a copy without those privileges to record its calls."
    ForeignProgram "foreign_program" warning
        "Build it for this 64-bit processor with glibc to record its calls."
    GoProgram "go_program" warning
        "Only its C code is recorded; strace shows the rest."
    UnrecordedProgram "unrecorded_program" warning
        "It may have failed to load, been killed at once, changed user, or lost sight of the spool in a container."
    NestedWakeline "nested_wakeline" info
        "What it records is in its own trace."
    AsyncIo "async_io_unseen" warning
        "Those transfers are not in `io`; use the program's synchronous engine to record them."
    DeepBinding "deep_binding_unseen" warning
        "Those calls are not recorded; load the library with a plain dlopen to see them."
    RuntimeUnseen "runtime_unseen" warning
        "Run without the other tool, or if a function is named, with LD_BIND_NOW=1."
    TorchUnseen "torch_ops_unseen" warning
        "There are no regions for its operators. --torch-ops needs PyTorch 2, as a shared library."
    PapiUncounted "papi_regions_uncounted" warning
        "For the regions' counters use `wakeline as papi`, which reads PAPI_EVENTS, or --counters with --region-counters on."
    PydftracerOff "pydftracer_off" warning
        "For its regions use `wakeline as dftracer`, or set DFTRACER_ENABLE=1, with which DFTracer writes its own files too."
    MpiUnrecorded "mpi_unrecorded" warning
        "Those calls have no rows. Use Open MPI, or MPICH or a library with its ABI, and start it with MPI_Init."
    MpiUnmatched "mpi_unmatched" warning
        "Some of MPI's rows lack an object, a sequence or a completion. See the limits in docs/mpi.md."
    PathUnknown "path_unknown" warning
        "Mount /proc where the job runs, and keep the working directory's path under 4,096 bytes."
    SymbolsUnreadable "symbols_unreadable" warning
        "Its sites are given as offsets. Keep binaries in place until the trace is complete."
    VariableInUse "variable_in_use" warning
        "Unset it, or run without the other tool."
    CudaUnavailable "cuda_unavailable" warning
        "Put the libcupti of CUDA 12 or 13 on LD_LIBRARY_PATH, and run no other CUDA profiler."
    RocmPath "rocm_path" info
        "Wakeline uses rocprofiler-sdk 1.x where the program's ROCm has it, and otherwise the runtimes' hooks."
    RocmUnavailable "rocm_unavailable" warning
        "Some of the work on AMD's GPUs is not recorded. Use ROCm 6 or 7, and run no other GPU profiler."
    GpuRecordsLost "gpu_records_lost" loss
        "That work has no rows in `gpu`. Run no other GPU profiler in the process, and synchronise before it ends."
    GpuTimestampsMoved "gpu_timestamps_moved" warning
        "The device's clock disagrees with the host's. Durations hold, and `gpu.shift_ns` has each move."
    GpuWorkTooLong "gpu_work_too_long" warning
        "Those rows end after their sync, so distrust their durations."
    GpuCountersUnavailable "gpu_counters_unavailable" warning
        "What this names has no rows in `counters`."
    GpuCountersLost "gpu_counters_lost" loss
        "Totals are too low. Leave the collector a core, ask for fewer counters, and check `dmesg`."
    PcSamplingUnavailable "gpu_pc_sampling_unavailable" warning
        "Those kernels have no samples."
    NothingSampled "no_kernel_sampled" warning
        "`wakeline list devices` shows whether there is a GPU, and `wakeline doctor` whether it can be traced."
    PcSamplesLost "gpu_samples_lost" loss
        "Weights are too low, though shares hold. Leave the program a spare core, on which the samples are decoded."
    PerfRefused "perf_event_refused" warning
        "Threads are polled instead. Allow perf_event_open in the container, or set kernel.perf_event_paranoid to 2."
    StacksRefused "stacks_refused" warning
        "Allow ptrace and process_vm_readv in the container, and set kernel.yama.ptrace_scope to 1 or less."
    PythonUnsupported "python_unsupported" warning
        "Its stacks show the interpreter's own functions. Use CPython 3.9 to 3.14."
    SamplesLost "samples_lost" warning
        "States and stacks around then are inexact. Sample less often, raise `ulimit -l`, or leave the collector a core."
    CpuUnsampled "cpu_unsampled" warning
        "Put the program that binds it before Wakeline, as in `numactl … wakeline run -- app`."
    SamplerUnavailable "sampler_unavailable" warning
        "Samples are missing. Check the limits on processes, open files and locked memory."
    CounterUnavailable "counter_unavailable" warning
        "It has no rows."
    UserSpaceOnly "user_space_only" info
        "Set kernel.perf_event_paranoid to 1 to count the kernel too."
    Multiplexed "counters_multiplexed" info
        "Values with a `coverage` below 1 are estimates. Ask for fewer counters to get exact ones."
    ThreadsUncounted "threads_uncounted" warning
        "Totals are too low. See the limits in docs/counters.md."
    TelemetryPartial "telemetry_partial" info
        "The gate moved between its readings. Use longer windows, a shorter --interval, or --region-counters."
    MetricMismatched "metric_mismatched" warning
        "The metric is NULL there."
    RanksUnseen "ranks_unseen" warning
        "Put Wakeline inside the launcher, as in `mpirun wakeline run -- app`, with the trace in a folder that all hosts share."
    ToolFailed "tool_failed" warning
        "That tool's results are incomplete; the trace is not affected."
    ToolRecordsLost "tool_records_lost" warning
        "They are in the trace. Do less in the tool's callback, or ask for fewer tables."
    NoLauncher "no_launcher" info
        "Start the job with `wakeline run` to get them."
}

impl From<wakeline_sample::Trouble> for Diagnostic {
    fn from(trouble: wakeline_sample::Trouble) -> Self {
        use wakeline_sample::Trouble;
        match trouble {
            Trouble::PerfRefused => Self::PerfRefused,
            Trouble::StacksRefused => Self::StacksRefused,
            Trouble::PythonUnsupported => Self::PythonUnsupported,
            Trouble::RecordsLost => Self::SamplesLost,
            Trouble::Astray => Self::CpuUnsampled,
            Trouble::Unavailable => Self::SamplerUnavailable,
        }
    }
}

impl From<Trouble> for Diagnostic {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::AsyncIo => Self::AsyncIo,
            Trouble::CudaUnavailable => Self::CudaUnavailable,
            Trouble::GpuRecordsLost => Self::GpuRecordsLost,
            Trouble::GpuCountersUnavailable => Self::GpuCountersUnavailable,
            Trouble::PcSamplingUnavailable => Self::PcSamplingUnavailable,
            Trouble::DeepBinding => Self::DeepBinding,
            Trouble::ThreadUncounted => Self::ThreadsUncounted,
            Trouble::PcSamplesLost => Self::PcSamplesLost,
            Trouble::RocmPath => Self::RocmPath,
            Trouble::RocmUnavailable => Self::RocmUnavailable,
            Trouble::MpiUnrecorded => Self::MpiUnrecorded,
            Trouble::PapiUncounted => Self::PapiUncounted,
            Trouble::ToolFailed => Self::ToolFailed,
            Trouble::MpiUnmatched => Self::MpiUnmatched,
            Trouble::RuntimeUnseen => Self::RuntimeUnseen,
            Trouble::TorchUnseen => Self::TorchUnseen,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_is_documented_with_its_severity() {
        let docs = include_str!("../../../docs/trace-format.md");
        for diagnostic in Diagnostic::ALL {
            let row = format!("| `{}` | {} |", diagnostic.code(), diagnostic.severity());
            assert!(docs.contains(&row), "docs/trace-format.md lacks {row}");
        }
    }
}

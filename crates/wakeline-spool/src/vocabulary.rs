//! The enumerated values that records carry, each with its spelling in the trace.

macro_rules! vocabulary {
    ($($(#[$meta:meta])* $name:ident { $($variant:ident = $text:literal,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum $name { $($variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }

        impl crate::record::Bits for $name {
            const WIDTH: u32 = 8;

            #[inline(always)]
            fn to_bits(self) -> u64 {
                self as u64
            }

            #[inline(always)]
            fn from_bits(bits: u64) -> Option<Self> {
                Self::ALL.get(bits as u8 as usize).copied()
            }
        }
    )*};
}

vocabulary! {
    /// The library that a call belongs to: `io.layer` or `calls.api`.
    Family {
        Posix = "posix",
        Stdio = "stdio",
        Cuda = "cuda",
        Pthread = "pthread",
        Os = "os",
        OpenMp = "openmp",
        Nccl = "nccl",
        Hip = "hip",
        Hsa = "hsa",
        Mpi = "mpi",
        MpiIo = "mpiio",
    }

    /// What a call does.
    Op {
        Read = "read",
        Write = "write",
        Open = "open",
        Close = "close",
        Sync = "sync",
        Seek = "seek",
        Meta = "meta",
        Wait = "wait",
        Launch = "launch",
        Other = "other",
        Wake = "wake",
        Hold = "hold",
        Send = "send",
        Receive = "receive",
        Collective = "collective",
    }

    /// The API through which a region was marked.
    Source {
        Wakeline = "wakeline",
        Nvtx = "nvtx",
        OpenMp = "openmp",
        Function = "function",
        Kokkos = "kokkos",
        Roctx = "roctx",
        Torch = "torch",
        Omnitrace = "omnitrace",
        Dftracer = "dftracer",
        Papi = "papi",
    }

    /// A kind of event that can be left out, by its name in `--disable` or in its own setting.
    Channel {
        Io = "io",
        Regions = "regions",
        Gpu = "gpu",
        OpenMp = "openmp",
        Samples = "samples",
        Waits = "waits",
        Locks = "locks",
        Barriers = "barriers",
        Joins = "joins",
        Telemetry = "telemetry",
        Mpi = "mpi",
        TorchOps = "torch-ops",
    }

    /// What must hold in at least one process for the gate to be open, by its setting's name.
    Condition {
        InRegion = "region",
        InSteps = "steps",
    }

    /// What a wait is for, and how `calls.object` begins if there is no symbol for it.
    ObjectKind {
        Private = "private",
        Shared = "shared",
        Global = "global",
        GlobalCondition = "global",
        Thread = "thread",
        Process = "pid",
        Communicator = "comm",
        Window = "win",
    }

    /// What becomes of a wait's row when it ends.
    WaitOutcome {
        Kept = "kept",
        Renamed = "renamed",
        Withdrawn = "withdrawn",
    }

    GpuKind {
        Kernel = "kernel",
        Copy = "copy",
        Fill = "fill",
    }

    /// What code inside the program can report: `diagnostics.code`. The collector has the advice.
    Trouble {
        AsyncIo = "async_io_unseen",
        CudaUnavailable = "cuda_unavailable",
        GpuRecordsLost = "gpu_records_lost",
        GpuCountersUnavailable = "gpu_counters_unavailable",
        PcSamplingUnavailable = "gpu_pc_sampling_unavailable",
        DeepBinding = "deep_binding_unseen",
        RuntimeUnseen = "runtime_unseen",
        TorchUnseen = "torch_ops_unseen",
        PcSamplesLost = "gpu_samples_lost",
        RocmPath = "rocm_path",
        RocmUnavailable = "rocm_unavailable",
        ThreadUncounted = "threads_uncounted",
        MpiUnrecorded = "mpi_unrecorded",
        MpiUnmatched = "mpi_unmatched",
        ToolFailed = "tool_failed",
        PapiUncounted = "papi_regions_uncounted",
    }
}

impl Family {
    pub const fn is_io(self) -> bool {
        matches!(self, Self::Posix | Self::Stdio | Self::MpiIo)
    }

    pub const fn is_wait(self) -> bool {
        matches!(self, Self::Pthread | Self::Os)
    }

    pub const fn channel(self) -> Channel {
        match self {
            Self::Posix | Self::Stdio | Self::MpiIo => Channel::Io,
            Self::Mpi => Channel::Mpi,
            Self::Cuda | Self::Nccl | Self::Hip | Self::Hsa => Channel::Gpu,
            Self::Pthread | Self::Os => Channel::Waits,
            Self::OpenMp => Channel::OpenMp,
        }
    }
}

impl Channel {
    pub const fn bit(self) -> u32 {
        1 << self as u8
    }

    /// Its own bit, and that of the channel which it is a part of.
    pub const fn bits_needed(self) -> u32 {
        match self {
            Self::Locks | Self::Barriers | Self::Joins => self.bit() | Self::Waits.bit(),
            _ => self.bit(),
        }
    }
}

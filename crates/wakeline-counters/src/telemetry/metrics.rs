//! The one table of telemetry's names. They are public, and never change.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Count,
    Level,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Process,
    Host,
    Device,
}

impl Kind {
    pub fn name(self) -> &'static str {
        if self == Self::Count { "count" } else { "level" }
    }
}

impl Scope {
    pub fn name(self) -> &'static str {
        match self {
            Self::Process => "process",
            Self::Host => "host",
            Self::Device => "device",
        }
    }
}

const HIDDEN: &str = "/proc does not show it; run outside this sandbox";
const NO_ACCOUNTING: &str = "the kernel keeps no I/O counts; use one with CONFIG_TASK_IO_ACCOUNTING";
const NO_CPUFREQ: &str = "there is no cpufreq driver, as in most virtual machines; run on bare metal";
const NO_DISK: &str = "there is no local disk, or /sys/block is hidden; mount /sys if there is one";
const NO_NETWORK: &str = "/proc/net/dev shows no interface; run outside this sandbox";
const NO_PRESSURE: &str = "the kernel keeps no pressure figures; boot Linux 4.20 or later with psi=1";
const NO_CGROUP: &str = "this cgroup has no cpu controller; enable it, and mount /sys/fs/cgroup";
const NO_RAPL: &str = "there is no RAPL, as in most virtual machines; on bare metal, load intel_rapl_msr";
const UNTOLD: &str = "this GPU does not tell it, as under MIG or in a virtual machine; use a whole card";

macro_rules! metrics {
    ($($scope:ident { $($metric:ident $name:literal $kind:ident $unit:literal $why_absent:ident;)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Metric { $($($metric,)*)* }

        impl Metric {
            /// In the order of their numbers.
            pub const ALL: &[Self] = &[$($(Self::$metric,)*)*];

            pub fn name(self) -> &'static str {
                match self { $($(Self::$metric => $name,)*)* }
            }

            pub fn unit(self) -> &'static str {
                match self { $($(Self::$metric => $unit,)*)* }
            }

            pub fn kind(self) -> Kind {
                match self { $($(Self::$metric => Kind::$kind,)*)* }
            }

            pub fn scope(self) -> Scope {
                match self { $($(Self::$metric => Scope::$scope,)*)* }
            }

            pub(super) fn why_absent(self) -> &'static str {
                match self { $($(Self::$metric => $why_absent,)*)* }
            }
        }
    };
}

metrics! {
    Process {
        CpuUser "process.cpu_user" Count "ns" HIDDEN;
        CpuSystem "process.cpu_system" Count "ns" HIDDEN;
        Rss "process.rss" Level "bytes" HIDDEN;
        MinorFaults "process.faults_minor" Count "faults" HIDDEN;
        MajorFaults "process.faults_major" Count "faults" HIDDEN;
        VoluntarySwitches "process.switches_voluntary" Count "switches" HIDDEN;
        InvoluntarySwitches "process.switches_involuntary" Count "switches" HIDDEN;
        StorageRead "process.storage_read" Count "bytes" NO_ACCOUNTING;
        StorageWritten "process.storage_written" Count "bytes" NO_ACCOUNTING;
    }
    Host {
        HostUser "host.cpu_user" Count "ns" HIDDEN;
        HostSystem "host.cpu_system" Count "ns" HIDDEN;
        HostIdle "host.cpu_idle" Count "ns" HIDDEN;
        HostSteal "host.cpu_steal" Count "ns" HIDDEN;
        Frequency "host.cpu_frequency" Level "Hz" NO_CPUFREQ;
        MemoryUsed "host.memory_used" Level "bytes" HIDDEN;
        MemoryAvailable "host.memory_available" Level "bytes" HIDDEN;
        SwapUsed "host.swap_used" Level "bytes" HIDDEN;
        DiskRead "host.disk_read" Count "bytes" NO_DISK;
        DiskWritten "host.disk_written" Count "bytes" NO_DISK;
        DiskBusy "host.disk_busy" Count "ns" NO_DISK;
        NetworkReceived "host.network_received" Count "bytes" NO_NETWORK;
        NetworkSent "host.network_sent" Count "bytes" NO_NETWORK;
        CpuPressure "host.pressure_cpu" Count "ns" NO_PRESSURE;
        MemoryPressure "host.pressure_memory" Count "ns" NO_PRESSURE;
        IoPressure "host.pressure_io" Count "ns" NO_PRESSURE;
        Throttled "host.cgroup_throttled" Count "ns" NO_CGROUP;
        ThrottledPeriods "host.cgroup_throttled_periods" Count "periods" NO_CGROUP;
        Energy "host.energy" Count "J" NO_RAPL;
    }
    Device {
        GpuUtilization "gpu.utilization" Level "percent" UNTOLD;
        GpuMemoryUsed "gpu.memory_used" Level "bytes" UNTOLD;
        GpuPower "gpu.power" Level "W" UNTOLD;
        GpuEnergy "gpu.energy" Count "J" UNTOLD;
        GpuTemperature "gpu.temperature" Level "celsius" UNTOLD;
        GpuComputeClock "gpu.compute_clock" Level "Hz" UNTOLD;
        GpuMemoryClock "gpu.memory_clock" Level "Hz" UNTOLD;
        GpuThrottled "gpu.throttled" Level "boolean" UNTOLD;
    }
}

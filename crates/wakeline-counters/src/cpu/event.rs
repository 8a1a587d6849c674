//! One thing that `perf_event` can count.

use perf_event_open_sys::bindings as perf;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// `type` in `perf_event_attr`.
    pub kind: u32,
    pub config: [u64; 3],
    pub excludes_user: bool,
    pub excludes_kernel: bool,
}

impl Event {
    pub const fn new(kind: u32, config: u64) -> Self {
        Self { kind, config: [config, 0, 0], excludes_user: false, excludes_kernel: false }
    }

    /// The fields that say what to count, as they were when the event was tried.
    pub fn attributes(&self) -> perf::perf_event_attr {
        let mut attributes = perf::perf_event_attr {
            type_: self.kind,
            size: size_of::<perf::perf_event_attr>() as u32,
            config: self.config[0],
            ..Default::default()
        };
        attributes.__bindgen_anon_3.config1 = self.config[1];
        attributes.__bindgen_anon_4.config2 = self.config[2];
        attributes.set_exclude_user(self.excludes_user.into());
        attributes.set_exclude_kernel(self.excludes_kernel.into());
        // Some PMUs refuse every exclusion, so none is set unless one was asked for.
        attributes.set_exclude_hv((self.excludes_user || self.excludes_kernel).into());
        attributes
    }

    pub(super) fn in_user_space(self) -> Self {
        Self { excludes_user: false, excludes_kernel: true, ..self }
    }

    pub(super) fn is_among(&self, kind: u32, configs: &[u32]) -> bool {
        self.kind == kind && configs.iter().any(|config| u64::from(*config) == self.config[0])
    }

    /// It counts nanoseconds, in user space and the kernel alike, whatever is excluded.
    pub fn is_clock(&self) -> bool {
        self.is_among(
            perf::PERF_TYPE_SOFTWARE,
            &[perf::PERF_COUNT_SW_CPU_CLOCK, perf::PERF_COUNT_SW_TASK_CLOCK],
        )
    }

    /// With the kernel excluded it opens, and reads zero.
    pub(super) fn happens_only_in_kernel(&self) -> bool {
        use perf::{
            PERF_COUNT_SW_CGROUP_SWITCHES, PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS,
        };
        let switches =
            [PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS, PERF_COUNT_SW_CGROUP_SWITCHES];
        self.kind == perf::PERF_TYPE_TRACEPOINT || self.is_among(perf::PERF_TYPE_SOFTWARE, &switches)
    }

    /// No code can run without raising it.
    pub(super) fn always_rises(&self) -> bool {
        use perf::{PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_REF_CPU_CYCLES};
        let busy = [PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_REF_CPU_CYCLES];
        self.is_among(perf::PERF_TYPE_HARDWARE, &busy)
    }

    /// It takes one of the CPU's few counter registers.
    pub fn needs_register(&self) -> bool {
        match self.kind {
            perf::PERF_TYPE_SOFTWARE | perf::PERF_TYPE_TRACEPOINT => false,
            perf::PERF_TYPE_HARDWARE | perf::PERF_TYPE_HW_CACHE | perf::PERF_TYPE_RAW => true,
            kind => super::sysfs::Source::of_kind(kind).is_none_or(|source| source.name != "msr"),
        }
    }
}

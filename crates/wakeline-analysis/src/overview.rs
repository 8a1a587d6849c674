//! What every report has, and the few columns that the short one pays for.

use crate::busiest_file::BusiestFile;
use crate::clocks::Evidence;
use crate::counters::{CounterTally, Counters};
use crate::devices::{Device, devices};
use crate::diagnostics::{Diagnostic, DiagnosticTally};
use crate::findings::Findings;
use crate::gpu_counters::Gpu;
use crate::gpu_lines::{GpuLineTally, GpuLines};
use crate::graph::{Graph, Timelines};
use crate::groups::{File, Kernel, LaunchRegion, Region};
use crate::job::{Job, JobTally};
use crate::locks::{LockTally, Locks};
use crate::merge::merge_fields;
use crate::mpiio::MpiIo;
use crate::ranks::Ranks;
use crate::samples::Profile;
use crate::tally::{Ranking, Tally};
use crate::trigger::{Trigger, TriggerTally};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use wakeline_trace::clocks::Clocks;
use wakeline_trace::{Result, Table, Trace};

pub struct Overview {
    pub job: Job,
    pub findings: Findings,
    pub profile: Profile,
    pub trigger: Option<Trigger>,
    pub locks: Locks,
    pub files: Ranking<File>,
    pub regions: Ranking<Region>,
    pub gpu: GpuOverview,
    pub counters: Counters,
    pub diagnostics: Vec<Diagnostic>,
    pub ranks: Ranks,
    pub clocks: Clocks,
}

impl Overview {
    /// This runs after every job, so its time is part of what tracing costs. It lists one file. Of
    /// the totals it fills in only the time, the count and all files' `bytes`.
    pub fn quick(trace: &Trace) -> Result<Self> {
        let mut locks = LockTally::new();
        for rows in
            trace.scan(Table::Calls, &["dur_ns", "site", "site_file", "site_line", "api", "op", "object"])
        {
            locks.add(&rows?);
        }
        let ranks = Ranks::quick(trace)?;
        let (mpi_io, mut files) = (MpiIo::of(trace, &ranks)?, BusiestFile::default());
        let timelines =
            Timelines::of_all(trace, &mut |rows| files.add(mpi_io.outermost(rows).as_ref().unwrap_or(rows)))?;
        let tally = OverviewTally {
            job: JobTally::of(trace)?,
            trigger: TriggerTally::of(trace, &[])?,
            locks,
            files: files.finish(),
            gpu: GpuTally::of(trace, &[])?,
            counters: CounterTally::quick(trace)?,
            diagnostics: DiagnosticTally::of(trace)?,
            ranks,
            clocks: Evidence::of(trace)?,
            timelines,
        };
        let regions = trace.scan(Table::Regions, &["source", "name", "dur_ns"]);
        Ok(tally.finish(Profile::quick(trace)?, Tally::of(regions, Tally::add_marked_regions)?.finish()))
    }
}

/// Without the profile and the regions, of which a full report keeps more.
#[derive(Serialize, Deserialize)]
pub(crate) struct OverviewTally {
    pub job: JobTally,
    pub trigger: Option<TriggerTally>,
    pub locks: LockTally,
    pub files: Tally<File>,
    pub gpu: GpuTally,
    pub counters: CounterTally,
    pub diagnostics: DiagnosticTally,
    pub ranks: Ranks,
    pub clocks: Evidence,
    pub timelines: Timelines,
}
merge_fields!(OverviewTally {
    job,
    trigger,
    locks,
    files,
    gpu,
    counters,
    diagnostics,
    ranks,
    clocks,
    timelines
});

impl OverviewTally {
    pub fn finish(self, profile: Profile, regions: Ranking<Region>) -> Overview {
        let (diagnostics, mut counters) = (self.diagnostics.finish(), self.counters.finish());
        if diagnostics.iter().any(|kind| kind.code.as_deref() == Some("threads_uncounted")) {
            counters.note_uncounted_threads();
        }
        let clocks = self.clocks.finish();
        Overview {
            job: self.job.finish(&counters, &clocks),
            findings: Findings::of(&Graph::new(self.timelines, &clocks)),
            profile,
            trigger: self.trigger.and_then(|trigger| trigger.finish(&diagnostics)),
            locks: self.locks.finish(),
            files: self.files.finish(),
            regions,
            gpu: self.gpu.finish(),
            counters,
            diagnostics,
            ranks: self.ranks,
            clocks,
        }
    }
}

pub struct GpuOverview {
    pub devices: Vec<Device>,
    pub kernels: Ranking<Kernel>,
    pub regions: Ranking<LaunchRegion>,
    pub sampled: GpuLines,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GpuTally {
    devices: BTreeMap<Gpu, Device>,
    kernels: Tally<Kernel>,
    regions: Tally<LaunchRegion>,
    sampled: GpuLineTally,
}
merge_fields!(GpuTally { devices, kernels, regions, sampled });

impl GpuTally {
    pub fn of(trace: &Trace, columns: &[&str]) -> Result<Self> {
        let (mut kernels, mut regions) = (Tally::new(), Tally::new());
        for rows in trace.scan(Table::Gpu, &[&["name", "region", "dur_ns"], columns].concat()) {
            let rows = rows?;
            kernels.add_kernels(&rows);
            regions.add_launch_regions(&rows);
        }
        // The short form of a job without GPU work must not pay for further scans.
        let is_wanted = !(columns.is_empty() && kernels.is_empty());
        let devices = if is_wanted { devices(trace)? } else { BTreeMap::new() };
        let sampled = if is_wanted { GpuLineTally::of(trace)? } else { GpuLineTally::none() };
        Ok(Self { devices, kernels, regions, sampled })
    }

    fn finish(self) -> GpuOverview {
        GpuOverview {
            devices: self.devices.into_values().collect(),
            kernels: self.kernels.finish(),
            regions: self.regions.finish(),
            sampled: self.sampled.finish(),
        }
    }
}

//! The two depths of analysis, and the columns each pays for.

use crate::counters::Counters;
use crate::devices::{Device, devices};
use crate::diagnostics::{Diagnostic, diagnostics};
use crate::ending::Ending;
use crate::gpu_counters::GpuCounters;
use crate::gpu_lines::GpuLines;
use crate::groups::{Call, File, Kernel, LaunchRegion, Region, Site, Wait};
use crate::job::Job;
use crate::locks::{LockTally, Locks};
use crate::samples::{Profile, Stacks};
use crate::self_time::self_times;
use crate::tally::{Ranking, Tally};
use crate::trigger::Trigger;
use std::hash::Hash;
use wakeline_trace::read::{Rows, Scan};
use wakeline_trace::{Result, Table, Trace};

/// What every report has.
pub struct Overview {
    pub job: Job,
    pub profile: Profile,
    pub trigger: Option<Trigger>,
    pub locks: Locks,
    pub files: Ranking<File>,
    pub regions: Ranking<Region>,
    pub gpu: GpuOverview,
    pub counters: Counters,
    pub diagnostics: Vec<Diagnostic>,
}

pub struct GpuOverview {
    pub devices: Vec<Device>,
    pub kernels: Ranking<Kernel>,
    pub regions: Ranking<LaunchRegion>,
    pub sampled: GpuLines,
}

impl GpuOverview {
    fn of(trace: &Trace, columns: &[&str]) -> Result<Self> {
        let (mut kernels, mut regions) = (Tally::new(), Tally::new());
        for rows in trace.scan(Table::Gpu, &[&["name", "region", "dur_ns"], columns].concat()) {
            let rows = rows?;
            kernels.add_kernels(&rows);
            regions.add_launch_regions(&rows);
        }
        let (kernels, regions) = (kernels.finish(), regions.finish());
        // The short form of a job without GPU work must not pay for further scans.
        let is_wanted = !(columns.is_empty() && kernels.top.is_empty());
        let devices = if is_wanted { devices(trace)? } else { Vec::new() };
        let sampled = if is_wanted { GpuLines::of(trace)? } else { GpuLines::none() };
        Ok(Self { devices, kernels, regions, sampled })
    }
}

impl Overview {
    /// This runs after every job, so its time is part of what tracing costs. Of the totals it fills
    /// in only the time, the count and the files' `bytes`.
    pub fn quick(trace: &Trace) -> Result<Self> {
        let is_folded = trace.manifest.settings.get("fold-under").is_some_and(|limit| !limit.is_null());
        let io_columns = &["path", "dur_ns", "bytes", "count"][..3 + usize::from(is_folded)];
        let mut locks = LockTally::new();
        for rows in
            trace.scan(Table::Calls, &["dur_ns", "site", "site_file", "site_line", "api", "op", "object"])
        {
            locks.add(&rows?);
        }
        Self::with(
            trace,
            Profile::quick(trace)?,
            locks.finish(),
            rank(trace.scan(Table::Io, io_columns), Tally::add_files)?,
            rank(trace.scan(Table::Regions, &["source", "name", "dur_ns"]), Tally::add_marked_regions)?,
            GpuOverview::of(trace, &[])?,
            Counters::quick(trace)?,
            &[],
        )
    }

    #[expect(clippy::too_many_arguments, reason = "one for each part that the two depths find differently")]
    fn with(
        trace: &Trace,
        profile: Profile,
        locks: Locks,
        files: Ranking<File>,
        regions: Ranking<Region>,
        gpu: GpuOverview,
        mut counters: Counters,
        stack_columns: &[&str],
    ) -> Result<Self> {
        let diagnostics = diagnostics(trace)?;
        if diagnostics.iter().any(|kind| kind.code.as_deref() == Some("threads_uncounted")) {
            counters.note_uncounted_threads();
        }
        Ok(Self {
            job: Job::of(trace, &counters)?,
            profile,
            trigger: Trigger::of(trace, &diagnostics, stack_columns)?,
            locks,
            files,
            regions,
            gpu,
            counters,
            diagnostics,
        })
    }
}

pub struct Summary {
    pub overview: Overview,
    pub ending: Ending,
    pub calls: Ranking<Call>,
    pub sites: Ranking<Site>,
    pub waits: Ranking<Wait>,
    pub stacks: Stacks,
    /// Where GPU work was launched from.
    pub gpu_sites: Ranking<Site>,
    pub gpu_counters: GpuCounters,
    /// One for each of `overview.regions.top`.
    pub region_self_ns: Vec<i64>,
    /// Those of `overview.regions.top` that were entered while already open.
    pub recursive_regions: Vec<Option<String>>,
}

impl Summary {
    pub fn of(trace: &Trace) -> Result<Self> {
        const SHARED: &[&str] = &["count", "dur_ns", "bytes", "name", "site", "site_file", "site_line"];

        let (mut files, mut calls, mut sites) = (Tally::new(), Tally::new(), Tally::new());
        for rows in trace.scan(Table::Io, &[SHARED, &["layer", "op", "path", "errno"]].concat()) {
            let rows = rows?;
            files.add_files(&rows);
            calls.add_calls(&rows, "layer");
            sites.add_sites(&rows);
        }
        let (mut waits, mut locks) = (Tally::new(), LockTally::new());
        for rows in trace.scan(Table::Calls, &[SHARED, &["api", "op", "object"]].concat()) {
            let rows = rows?;
            waits.add_waits(&rows);
            locks.add(&rows);
            calls.add_calls(&rows, "api");
            sites.add_sites(&rows);
        }
        let (files, calls, sites) = (files.finish(), calls.finish(), sites.finish());
        let mut regions =
            rank(trace.scan(Table::Regions, &["name", "count", "dur_ns", "depth"]), Tally::add_regions)?;
        let nestings = self_times(trace, &regions)?;
        let mut listed: Vec<_> = std::mem::take(&mut regions.top).into_iter().zip(nestings).collect();
        for ((_, totals), nesting) in &mut listed {
            totals.time_ns = totals.time_ns.saturating_sub(nesting.recursive_ns);
            regions.all.time_ns = regions.all.time_ns.saturating_sub(nesting.recursive_ns);
        }
        listed.sort_by_key(|((_, totals), _)| std::cmp::Reverse(totals.time_ns));
        let region_self_ns = listed.iter().map(|(_, nesting)| nesting.self_ns).collect();
        let recursive = listed.iter().filter(|(_, nesting)| nesting.recursive_ns > 0);
        let recursive_regions = recursive.map(|((region, _), _)| region.name.clone()).collect();
        regions.top = listed.into_iter().map(|(region, _)| region).collect();
        let (profile, stacks) = Profile::with_stacks(trace)?;
        let overview = Overview::with(
            trace,
            profile,
            locks.finish(),
            files,
            regions,
            GpuOverview::of(trace, &["kind", "count", "bytes"])?,
            Counters::of(trace)?,
            &["stack"],
        )?;
        Ok(Self {
            overview,
            ending: Ending::of(trace)?,
            calls,
            sites,
            waits: waits.finish(),
            stacks,
            gpu_sites: rank(trace.scan(Table::Gpu, SHARED), Tally::add_sites)?,
            gpu_counters: GpuCounters::of(trace)?,
            region_self_ns,
            recursive_regions,
        })
    }
}

fn rank<K: Hash + Ord>(scan: Scan, add: impl Fn(&mut Tally<K>, &Rows)) -> Result<Ranking<K>> {
    let mut tally = Tally::new();
    for rows in scan {
        add(&mut tally, &rows?);
    }
    Ok(tally.finish())
}

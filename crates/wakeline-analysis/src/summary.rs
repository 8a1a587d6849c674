//! The full report: a tally of each host, their merge, and its finish.

use crate::clocks::Evidence;
use crate::counters::CounterTally;
use crate::diagnostics::DiagnosticTally;
use crate::ending::Ending;
use crate::gpu_counters::{GpuCounterTally, GpuCounters};
use crate::graph::{Timelines, Windows};
use crate::groups::{Call, Site, Wait};
use crate::job::JobTally;
use crate::locks::LockTally;
use crate::merge::{Merge, merge_fields};
use crate::mpiio::MpiIo;
use crate::overview::{GpuTally, Overview, OverviewTally};
use crate::ranks::Ranks;
use crate::samples::{StackTally, Stacks};
use crate::self_time::RegionTally;
use crate::tally::{Ranking, Tally};
use crate::trigger::TriggerTally;
use serde::{Deserialize, Serialize};
use std::sync::mpsc;
use std::thread;
use wakeline_trace::{Result, Table, Trace};

/// Each holds the tallies of one host, so this bounds memory too.
const MOST_THREADS: usize = 4;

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
        let hosts = trace.by_host();
        let windows = Windows::of(trace, hosts.len())?;
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let count = cores.min(MOST_THREADS).min(hosts.len());
        thread::scope(|scope| {
            // Hosts are dealt in turn. This thread takes those of any that cannot be started.
            let helper = |first: usize| {
                let (sender, receiver) = mpsc::sync_channel(0);
                let mut own = hosts[first..].iter().step_by(count);
                let work = move || own.try_for_each(|host| sender.send(SummaryTally::of(host, windows)).ok());
                (count > 1 && thread::Builder::new().spawn_scoped(scope, work).is_ok()).then_some(receiver)
            };
            let helpers: Vec<_> = (0..count).map(helper).collect();
            Self::merging(hosts.iter().zip(helpers.iter().cycle()).map(|(host, helper)| match helper {
                Some(tallies) => tallies.recv().expect("a thread sends a tally for each of its hosts"),
                None => SummaryTally::of(host, windows),
            }))
        })
    }

    /// Takes a tally for each of [`Trace::by_host`], in that order.
    pub fn merging<E>(
        mut tallies: impl Iterator<Item = std::result::Result<SummaryTally, E>>,
    ) -> std::result::Result<Self, E> {
        let mut all = tallies.next().expect("a trace has a view")?;
        for tally in tallies {
            all.merge(tally?);
        }
        Ok(all.finish())
    }
}

/// All that a [`Summary`] needs of some hosts. Its size is bounded, however many rows they have.
#[derive(Serialize, Deserialize)]
pub struct SummaryTally {
    overview: OverviewTally,
    ending: Ending,
    calls: Tally<Call>,
    sites: Tally<Site>,
    waits: Tally<Wait>,
    stacks: StackTally,
    regions: RegionTally,
    gpu_sites: Tally<Site>,
    gpu_counters: GpuCounterTally,
}
merge_fields!(SummaryTally {
    overview,
    ending,
    calls,
    sites,
    waits,
    stacks,
    regions,
    gpu_sites,
    gpu_counters
});

impl SummaryTally {
    /// Of one of [`Trace::by_host`].
    pub fn of(trace: &Trace, windows: Windows) -> Result<Self> {
        const SHARED: &[&str] = &["count", "dur_ns", "bytes", "name", "site", "site_file", "site_line"];

        let ranks = Ranks::of(trace)?;
        let (mut files, mut calls, mut sites) = (Tally::new(), Tally::new(), Tally::new());
        let mpi_io = MpiIo::of(trace, &ranks)?;
        let timelines = Timelines::of(trace, windows, &mut |rows| {
            let outermost = mpi_io.outermost(rows);
            let rows = outermost.as_ref().unwrap_or(rows);
            files.add_files(rows);
            calls.add_calls(rows, "layer");
            sites.add_sites(rows);
        })?;
        let (mut waits, mut locks) = (Tally::new(), LockTally::new());
        for rows in trace.scan(Table::Calls, &[SHARED, &["api", "op", "object"]].concat()) {
            let rows = rows?;
            waits.add_waits(&rows);
            locks.add(&rows);
            calls.add_calls(&rows, "api");
            sites.add_sites(&rows);
        }
        Ok(Self {
            overview: OverviewTally {
                job: JobTally::of(trace)?,
                trigger: TriggerTally::of(trace, &["stack"])?,
                locks,
                files,
                gpu: GpuTally::of(trace, &["kind", "count", "bytes"])?,
                counters: CounterTally::of(trace)?,
                diagnostics: DiagnosticTally::of(trace)?,
                ranks,
                clocks: Evidence::of(trace)?,
                timelines,
            },
            ending: Ending::of(trace)?,
            calls,
            sites,
            waits,
            stacks: StackTally::of(trace)?,
            regions: RegionTally::of(trace)?,
            gpu_sites: Tally::of(trace.scan(Table::Gpu, SHARED), Tally::add_sites)?,
            gpu_counters: GpuCounterTally::of(trace)?,
        })
    }

    fn finish(self) -> Summary {
        let ((profile, stacks), regions) = (self.stacks.finish(), self.regions.finish());
        let mut overview = self.overview.finish(profile, regions.ranking);
        overview.counters.note_missing_totals();
        Summary {
            overview,
            ending: self.ending,
            calls: self.calls.finish(),
            sites: self.sites.finish(),
            waits: self.waits.finish(),
            stacks,
            gpu_sites: self.gpu_sites.finish(),
            gpu_counters: self.gpu_counters.finish(),
            region_self_ns: regions.self_ns,
            recursive_regions: regions.recursive,
        }
    }
}

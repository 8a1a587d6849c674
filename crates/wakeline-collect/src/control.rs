//! The gate from outside the job: setting it up from the settings, and `wakeline ctl`.

use crate::clock::monotonic_ns;
use crate::recovery::spool_of;
use crate::spool::SpoolFile;
use anyhow::{Context, Result, anyhow, ensure};
use std::path::Path;
use std::time::Duration;
use wakeline_settings::{Settings, Span, Time};
use wakeline_spool::{
    Channel, Condition, Gate, MAX_PERIODS, MAX_RANK_RANGES, MAX_REGION_NAME_BYTES, NEVER, Now, Period, Plan,
    Schedule,
};

pub(crate) struct Clock;

impl Now for Clock {
    fn coarse(&self) -> u64 {
        monotonic_ns()
    }

    fn exact(&self) -> u64 {
        monotonic_ns()
    }
}

pub(crate) fn is_enabled(settings: &Settings, channel: Channel) -> bool {
    match channel {
        Channel::TorchOps => settings.torch_ops.0,
        _ => !settings.disable.iter().any(|source| source.0 == channel.name()),
    }
}

pub(crate) fn gate_of(settings: &Settings) -> Result<Gate> {
    ensure!(
        settings.period.len() <= MAX_PERIODS,
        "there are more than {MAX_PERIODS} periods\nhint: give equal ones once, with a REPEAT"
    );
    let mut schedule = Schedule {
        delay_ns: settings.delay.map_or(0, Time::nanoseconds),
        duration_ns: settings.duration.map_or(NEVER, Time::nanoseconds),
        periods: Default::default(),
    };
    for (slot, period) in schedule.periods.iter_mut().zip(&settings.period) {
        let repeat = if period.repeat == 0 { NEVER } else { period.repeat.into() };
        *slot =
            Period { delay_ns: period.delay.nanoseconds(), length_ns: period.length.nanoseconds(), repeat };
    }
    Ok(Gate::new(
        settings.start.0,
        schedule,
        [settings.region.is_none(), settings.steps.is_none_or(|steps| steps.first == 0)],
    ))
}

/// All that follows from the settings. The spool and the tools fill in the rest.
pub(crate) fn plan_of(settings: &Settings, counts_cycles: bool, has_launcher: bool) -> Result<Plan> {
    let region = settings.region.as_deref().unwrap_or_default().as_bytes();
    ensure!(
        region.len() <= MAX_REGION_NAME_BYTES,
        "the name after --region is longer than {MAX_REGION_NAME_BYTES} bytes\nhint: give that region a shorter name"
    );
    ensure!(
        settings.ranks.len() <= MAX_RANK_RANGES,
        "--ranks has more than {MAX_RANK_RANGES} members\nhint: write neighbours as a range, such as 0..63"
    );
    let enabled = Channel::ALL.iter().filter(|channel| is_enabled(settings, **channel));
    let narrow = |rank: u64| u32::try_from(rank).unwrap_or(u32::MAX);
    Ok(Plan {
        is_in_memory: 0,
        chunks: 0,
        counts_cycles: counts_cycles.into(),
        follows_children: settings.children.0.into(),
        tool_count: 0,
        channels: enabled.map(|channel| channel.bit()).sum(),
        steps: settings.steps.map_or([0, u64::MAX], |Span { first, last }| [first, last]),
        rank_range_count: settings.ranks.len() as u32,
        region_name_bytes: region.len() as u32,
        event_count: 0,
        counts_regions: settings.region_counters.0.into(),
        has_launcher: has_launcher.into(),
        rank_ranges: std::array::from_fn(|index| {
            settings.ranks.get(index).map_or([0; 2], |ranks| [narrow(ranks.first), narrow(ranks.last)])
        }),
        region_name: std::array::from_fn(|index| region.get(index).copied().unwrap_or(0)),
    })
}

/// The gate of a running job.
pub struct GateStatus {
    pub is_switched_on: bool,
    /// Until the schedule next moves the switch.
    pub next_change: Option<Duration>,
    /// The region, or the steps, that no process is in now.
    pub awaited_region: Option<String>,
    pub awaited_steps: Option<Span>,
}

/// Moves the switch of the job on this host, if asked to. `None` means that the job has ended.
pub fn steer(trace: &Path, switch_on: Option<bool>) -> Result<Option<GateStatus>> {
    let Some((folder, job)) = spool_of(trace)? else { return Ok(None) };
    let spool = SpoolFile::open(&folder.spool_path(), job.chunks).context("cannot open the spool")?;
    if job.has_launcher && !spool.is_held(None) && folder.try_lock().is_some() {
        return Ok(None);
    }
    let status = spool.with_header(|header| {
        let gate = &header.gate;
        match switch_on {
            Some(true) => gate.start(&Clock),
            Some(false) => gate.stop(),
            None => {}
        }
        header.gate_has_moved(&Clock);
        GateStatus {
            is_switched_on: gate.is_switched_on(&Clock),
            next_change: gate
                .next_edge()
                .map(|edge| Duration::from_nanos(edge.saturating_sub(monotonic_ns()))),
            awaited_region: job.settings.region.clone().filter(|_| !gate.holds(Condition::InRegion)),
            awaited_steps: job.settings.steps.filter(|_| !gate.holds(Condition::InSteps)),
        }
    });
    status.map(Some).ok_or_else(|| {
        anyhow!(
            "the spool of {} is damaged\nhint: the job cannot be steered any more; record it again",
            trace.display()
        )
    })
}

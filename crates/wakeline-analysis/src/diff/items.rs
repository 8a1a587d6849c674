//! The regions, functions, kernels and files of two runs, side by side.

use super::Run;
use super::change::{Change, ERRORS, Noise};
use super::pace::Pace;
use super::pairing::{Pair, pair};
use super::sums::{Amount, Subject, Sums};
use std::cmp::Reverse;
use wakeline_trace::Result;

/// Of each subject, so many of the longest are compared, and so many of the most changed.
const COMPARED: usize = 100;
const LEAST_CHANGE_NS: i64 = 1_000_000;
const LEAST_COUNT: i64 = 1000;
const LEAST_BYTES: i64 = 1 << 20;

pub struct Item {
    pub subject: Subject,
    /// With `*` or `?` where the names that it stands for differ.
    pub name: String,
    /// `None` in a run that does not have it.
    pub amounts: [Option<Amount>; 2],
    pub time: Change,
    /// Its time has changed enough to matter to the job, though perhaps by noise.
    pub is_large: bool,
    /// It is called far more or less often, or moves far more or fewer bytes.
    pub has_other_volume: bool,
}

impl Item {
    pub fn is_notable(&self) -> bool {
        self.has_other_volume || self.is_large && self.time.noise != Noise::Within
    }

    /// `trend` is the sign of the whole job's change. More is asked of a change that is not known to be
    /// real, and most if it explains nothing.
    pub(super) fn weigh(&mut self, wall_ns: i64, trend: i64) {
        let Change { before_ns, change_ns, noise, .. } = self.time;
        let explains = change_ns.signum() == trend;
        let least_ns = match noise {
            Noise::Beyond => wall_ns / 100,
            _ if explains => (wall_ns / 50).max(before_ns / 20),
            _ => (wall_ns / 10).max(before_ns / 4),
        };
        // Idle threads wait for as long as the others let them, wherever they happen to be.
        let is_wait = self.subject == Subject::Wait
            || self.subject == Subject::File && ["pipe:[*]", "socket:[*]"].contains(&self.name.as_str());
        self.is_large = (explains || !is_wait) && change_ns.saturating_abs() >= least_ns.max(LEAST_CHANGE_NS);
    }
}

/// The largest change first.
pub(super) fn compare(runs: &[Run; 2], pace: Option<&Pace>, subject: Subject) -> Result<Vec<Item>> {
    let mut sums = [Sums::of(&runs[0], subject)?, Sums::of(&runs[1], subject)?];
    let hosts =
        runs.each_ref().map(|run| run.trace.hosts().iter().map(|state| state.host.as_str()).collect());
    let recursive = [0, 1].map(|run| count_recursion_once(&runs[run], subject, &mut sums[run]));
    let rescaling = pace.map_or(1.0, Pace::rescaling);

    let item = |Pair { label, members }: Pair| {
        let amounts = [0, 1]
            .map(|run| members[run].iter().map(|&place| sums[run].entries[place].1).reduce(Amount::plus));
        let [before, after] = amounts.map(Option::unwrap_or_default);
        let differs = |before: i64, after: i64, least: i64| {
            let is_far = |after: i64| after.abs_diff(before) >= (before.max(after) / 2).max(least) as u64;
            is_far(after) && is_far((after as f64 * rescaling) as i64)
        };
        let has_other_volume = !subject.is_sampled()
            && (differs(before.count, after.count, LEAST_COUNT)
                || differs(before.bytes, after.bytes, LEAST_BYTES));
        let time = Change::unjudged([before.time_ns, after.time_ns]);
        (Item { subject, name: label, amounts, time, is_large: false, has_other_volume }, members)
    };
    let mut items: Vec<_> = pair(subject, &sums, &hosts).into_iter().map(item).collect();
    items.sort_by_key(|(item, _)| Reverse(item.time.before_ns.max(item.time.after_ns)));
    if let Some(rest) = items.get_mut(COMPARED..) {
        rest.sort_by_key(|(item, _)| Reverse(item.time.change_ns.saturating_abs()));
    }
    if let Some(rest) = items.get_mut(2 * COMPARED..) {
        rest.sort_by_key(|(item, _)| !item.has_other_volume);
    }
    items.truncate(3 * COMPARED);

    if let Some(pace) = pace.filter(|_| !items.is_empty()) {
        let by_step = |run: usize| {
            let groups: Vec<_> = items.iter().map(|(_, members)| &members[run][..]).collect();
            sums[run].by_step(&runs[run], &pace.slots[run], &groups)
        };
        let series = by_step(0)?.into_iter().zip(by_step(1)?);
        for ((item, members), mut series) in items.iter_mut().zip(series.map(<[_; 2]>::from)) {
            for run in 0..2 {
                let share = recursive[run].iter().find(|(place, _)| members[run] == [*place]);
                series[run] = series[run].scaled(share.map_or(1.0, |(_, share)| *share));
            }
            item.time =
                Change::of_totals([item.time.before_ns, item.time.after_ns], series, pace.is_rescaled);
        }
    }

    let mut items: Vec<_> = items.into_iter().map(|(item, _)| item).collect();
    for item in items.iter_mut().filter(|item| item.subject == Subject::Function) {
        item.time = item.time.with_noise_of(sampling_noise_ns(runs, &item.time));
    }
    items.sort_by_key(|item| Reverse(item.time.change_ns.saturating_abs()));
    Ok(items)
}

/// Takes the report's time for each region that lies inside itself. Gives their places, and the
/// share of their rows' time that is left.
fn count_recursion_once(run: &Run, subject: Subject, sums: &mut Sums) -> Vec<(usize, f64)> {
    let summary = run.summary;
    let recursive = summary.overview.regions.top.iter().filter(|(region, _)| {
        subject == Subject::Region && !region.mark && summary.recursive_regions.contains(&region.name)
    });
    let shares = recursive.filter_map(|(region, totals)| {
        let place = sums.place(region.name.as_deref()?)?;
        let summed_ns = std::mem::replace(&mut sums.entries[place].1.time_ns, totals.time_ns);
        Some((place, totals.time_ns as f64 / summed_ns.max(1) as f64))
    });
    shares.collect()
}

/// The number of samples that a function gets varies by its square root.
fn sampling_noise_ns(runs: &[Run; 2], time: &Change) -> i64 {
    let variance = |run: &Run, time_ns: i64| {
        let rate = run
            .trace
            .manifest
            .settings
            .get("sample-rate")
            .and_then(|rate| rate.as_str()?.parse::<f64>().ok());
        rate.filter(|&rate| rate > 0.0).map_or(0.0, |rate| time_ns as f64 * 1e9 / rate)
    };
    (ERRORS * (variance(&runs[0], time.before_ns) + variance(&runs[1], time.after_ns)).sqrt()) as i64
}

//! Time by rank, its imbalance, and the hosts' clocks.

use crate::grid::grid;
use crate::json::seconds;
use crate::names;
use crate::text::{ROWS, bar};
use crate::units::{bytes, count, counted, percent, share, time};
use serde_json::{Value, json};
use wakeline_analysis::{Overview, Rank, Ranks};
use wakeline_trace::clocks::{Clocks, HostClock};

/// Up to this many, every rank has a line.
const ALL_SHOWN: usize = 16;

/// A heading, a key in JSON, and the time.
type Activity = (&'static str, &'static str, fn(&Rank) -> Option<i64>);

const ACTIVITIES: [Activity; 5] = [
    ("wall", "wall", |rank| Some(rank.wall_ns)),
    ("compute", "compute", |rank| Some(rank.compute_ns())),
    ("MPI", "mpi", |rank| rank.mpi_ns),
    ("I/O", "io", |rank| Some(rank.io_ns)),
    ("GPU", "gpu", |rank| rank.gpu_ns),
];

pub fn in_short(Overview { ranks, .. }: &Overview) -> Option<String> {
    let mpi = ranks.spread(|rank| rank.mpi_ns)?;
    let wall = ranks.spread(|rank| rank.mpi_ns.and(Some(rank.wall_ns)))?;
    let known = ranks.all.iter().filter(|rank| rank.mpi_ns.is_some());
    let least = known.clone().min_by_key(|rank| rank.mpi_ns)?;
    let range = (mpi.least_ns < mpi.most_ns).then(|| {
        let (from, to) = (time(mpi.least_ns), time(mpi.most_ns));
        format!("; from {from} in rank {} to {to} in rank {}", least.rank, mpi.busiest.rank)
    });
    Some(format!(
        "  MPI      {} of the time of {}{}\n",
        percent(share(mpi.mean_ns, wall.mean_ns)),
        counted(known.count() as i64, "rank", "ranks"),
        range.unwrap_or_default(),
    ))
}

pub fn times(ranks: &Ranks) -> Option<String> {
    let compute = ranks.spread(|rank| Some(rank.compute_ns()))?;
    let spreads = ACTIVITIES.iter().filter_map(|&(title, _, of)| Some((title, of, ranks.spread(of)?)));
    let spreads: Vec<_> = spreads.collect();
    let has_messages = ranks.matrix.total().count > 0;
    let line = |rank: &Rank| -> Vec<String> {
        let times = spreads.iter().map(|(_, of, _)| of(rank).map_or("?".into(), time));
        let sent = [count(rank.sent.count), bytes(rank.sent.bytes)].into_iter().filter(|_| has_messages);
        let last = [bar(share(rank.compute_ns(), compute.most_ns)), names::name(&rank.host, 24)];
        [rank.rank.to_string()].into_iter().chain(times).chain(sent).chain(last).collect()
    };
    let mut order: Vec<_> = ranks.all.iter().collect();
    let mut rows: Vec<Vec<String>> = if order.len() <= ALL_SHOWN {
        order.into_iter().map(line).collect()
    } else {
        order.sort_by_key(|rank| std::cmp::Reverse(rank.compute_ns()));
        let (most, least) = (&order[..ROWS / 2], &order[order.len() - ROWS / 2..]);
        let gap = vec![format!("({} more)", count((order.len() - ROWS) as i64))];
        most.iter().copied().map(line).chain([gap]).chain(least.iter().copied().map(line)).collect()
    };
    let mut imbalance = String::new();
    if ranks.all.len() > 1 {
        let means = spreads.iter().map(|(_, _, spread)| time(spread.mean_ns));
        rows.push(["(mean)".into()].into_iter().chain(means).collect());
        let excesses = spreads.iter().map(|(_, _, spread)| spread.imbalance().map_or("-".into(), percent));
        rows.push(["(imbalance)".into()].into_iter().chain(excesses).collect());
        let excess = time(compute.most_ns - compute.mean_ns);
        imbalance = format!("Rank {} computes longest, {excess} more than the mean.\n", compute.busiest.rank);
    }
    let titles = spreads.iter().map(|(title, ..)| *title);
    let sent = ["sends", "sent"].into_iter().filter(|_| has_messages);
    let header: Vec<_> = ["rank"].into_iter().chain(titles).chain(sent).chain(["compute", "host"]).collect();
    Some(grid(&header, rows, |column| column + 2 < header.len()) + &imbalance)
}

/// Halfway through the evidence.
fn middle_offset_ns(clock: &HostClock) -> Option<i64> {
    let middle_ns = clock.knots.first()?.time_ns.midpoint(clock.knots.last()?.time_ns);
    Some(clock.align(middle_ns).saturating_sub(middle_ns))
}

pub fn clocks(clocks: &Clocks) -> Option<String> {
    let reference = clocks.reference.as_ref()?;
    let mut others: Vec<_> = clocks.hosts.iter().filter(|clock| clock.host != *reference).collect();
    others.sort_by_key(|clock| std::cmp::Reverse(middle_offset_ns(clock).map(i64::unsigned_abs)));
    let line = |clock: &&HostClock| {
        let signed = |ns: i64| format!("{}{}", if ns < 0 { "-" } else { "+" }, time(ns.saturating_abs()));
        let drift = clock.drift().filter(|_| clock.error_ns.is_some());
        let cells = [
            middle_offset_ns(clock).map(signed),
            clock.error_ns.map(|ns| format!("±{}", time(ns))),
            drift.map(|drift| format!("{:+.1} ppm", drift * 1e6)),
            Some(names::name(&Some(clock.host.clone()), 40)),
        ];
        cells.map(|cell| cell.unwrap_or("?".into())).into()
    };
    let mut rows: Vec<Vec<String>> = others.iter().take(ROWS).map(line).collect();
    if let more @ 1.. = others.len().saturating_sub(ROWS) {
        rows.push(vec![
            String::new(),
            String::new(),
            String::new(),
            format!("({} more)", count(more as i64)),
        ]);
    }
    let title = format!("clock, against {}", names::name(&Some(reference.clone()), 40));
    Some(
        grid(&["offset", "error", "drift", &title], rows, |column| column < 3)
            + &clock_note(clocks).unwrap_or_default(),
    )
}

/// What to tell anyone who compares times between hosts.
pub fn clock_note(clocks: &Clocks) -> Option<String> {
    let is_unknown =
        |clock: &&HostClock| clock.error_ns.is_none() && Some(&clock.host) != clocks.reference.as_ref();
    let unknown = Some(clocks.hosts.iter().filter(is_unknown).count()).filter(|&unknown| unknown > 0)?;
    let cause = if clocks.is_contradicted {
        "the messages fit no steady clocks\nhint: record each MPI job in a trace of its own"
    } else {
        "no recorded MPI messages or collectives bound it on both sides\nhint: compare times between hosts only as far as the machines' clocks agree"
    };
    Some(format!(
        "note: the clock offset of {} is unknown: {cause}\n",
        counted(unknown as i64, "host", "hosts")
    ))
}

pub fn times_json(ranks: &Ranks) -> Value {
    let entry = |rank: &Rank| {
        let mut entry = json!({ "rank": rank.rank, "host": rank.host });
        for (_, key, of) in ACTIVITIES {
            entry[format!("{key}_s")] = of(rank).map(seconds).into();
        }
        entry["sent"] = json!(rank.mpi_ns.and(Some(rank.sent)));
        entry["received"] = json!(rank.mpi_ns.and(Some(rank.received)));
        entry
    };
    ranks.all.iter().map(entry).collect()
}

pub fn imbalance_json(ranks: &Ranks) -> Value {
    let entry = |&(_, key, of): &Activity| {
        let spread = ranks.spread(of).map(|spread| {
            json!({
                "min_s": seconds(spread.least_ns),
                "mean_s": seconds(spread.mean_ns),
                "max_s": seconds(spread.most_ns),
                "max_rank": spread.busiest.rank,
                "excess": spread.imbalance(),
            })
        });
        (key, spread)
    };
    if ranks.all.is_empty() { Value::Null } else { ACTIVITIES.iter().map(entry).collect() }
}

pub fn clocks_json(clocks: &Clocks) -> Value {
    let entry = |clock: &HostClock| {
        json!({
            "host": clock.host,
            "offset_s": middle_offset_ns(clock).map(seconds),
            "error_s": clock.error_ns.map(seconds),
            "drift": clock.error_ns.and(clock.drift()),
        })
    };
    let hosts: Value = clocks.hosts.iter().map(entry).collect();
    clocks.reference.as_ref().map(|reference| json!({ "reference": reference, "hosts": hosts })).into()
}

//! A finding in one sentence.

use crate::names;
use crate::text::site;
use crate::units::{bytes, count, counted, percent, share, time};
use wakeline_analysis::{Activity, Cause, Finding, Party, Stall};
use wakeline_trace::waits::GIL;

fn who(party: &Party) -> String {
    let is_main = party.tid == party.pid;
    let own = match (party.device, party.tid) {
        (Some(device), _) => Some(format!("GPU {device}")),
        (None, Some(tid)) if !is_main => Some(format!("thread {tid}")),
        _ => None,
    };
    match (own, party.rank, party.pid) {
        (Some(own), Some(rank), _) => format!("{own} of rank {rank}"),
        (Some(own), None, _) => own,
        (None, Some(rank), _) => format!("rank {rank}"),
        (None, None, Some(pid)) => format!("process {pid}"),
        (None, None, None) => "a thread".into(),
    }
}

/// Two processes of one rank need more than that to be told apart.
fn who_besides(party: &Party, other: &Party) -> String {
    if who(party) == who(other) { who(&Party { rank: None, ..party.clone() }) } else { who(party) }
}

/// With a leading space, or nothing if the function is not known.
fn at(word: &str, place: &wakeline_analysis::Site) -> String {
    place.function.as_ref().map(|_| format!(" {word} {}", site(place))).unwrap_or_default()
}

fn verb(activity: Option<Activity>, is_one: bool) -> &'static str {
    let forms = match activity {
        Some(Activity::Computing) => ["compute", "computes"],
        Some(Activity::Sleeping) => ["sleep", "sleeps"],
        Some(Activity::Io) => ["do I/O", "does I/O"],
        Some(Activity::Blocked) => ["block", "blocks"],
        Some(Activity::Runnable) | None => ["are busy", "is busy"],
    };
    forms[usize::from(is_one)]
}

fn call(name: &Option<String>) -> String {
    names::name(name, 40)
}

/// With a leading space, or nothing if nothing was moved.
fn at_rate(moved: i64, ns: i64) -> String {
    let rate = bytes((moved as f64 * 1e9 / ns.max(1) as f64) as i64);
    if moved > 0 { format!(" at {rate}/s") } else { String::new() }
}

pub fn summary(finding: &Finding) -> String {
    let inside = at("in", &finding.culprit);
    let path = |word: &str, path: &Option<String>| {
        path.as_ref().map(|_| format!(" {word} {}", names::path(path, 40))).unwrap_or_default()
    };
    match &finding.cause {
        Cause::Starved { waiter, waits_in, producer, producers, activity, .. } => {
            let awaited =
                if *producers == 1 { who_besides(producer, waiter) } else { format!("{producers} workers") };
            format!(
                "{} waits{} for {awaited}, which {}{inside}",
                who(waiter),
                at("in", waits_in),
                verb(*activity, *producers == 1)
            )
        }
        Cause::Late { waiter, call: name, late, share, activity, .. } => {
            let late = if *share < 0.6 { "whichever is last".into() } else { who_besides(late, waiter) };
            format!(
                "{} waits in {} for {late}, which {}{inside}",
                who(waiter),
                call(name),
                verb(*activity, true)
            )
        }
        Cause::Checkpoint { writer, bursts, period_ns, bytes: moved, busy_ns, sync_ns, path: file } => {
            format!(
                "{} stops {} times{}{inside} to write{},{} with {} in fsync",
                who(writer),
                count(*bursts),
                period_ns.map(|period| format!(", every {},", time(period))).unwrap_or_default(),
                path("to", file),
                at_rate(*moved, *busy_ns),
                percent(share(*sync_ns, *busy_ns)),
            )
        }
        Cause::SmallIo { is_write, calls, bytes: moved, path: file } => {
            let (noun, word) = if *is_write { ("writes", "to") } else { ("reads", "from") };
            format!(
                "{} {noun} of {}{}{inside}",
                count(*calls),
                bytes(moved.saturating_add(calls / 2) / (*calls).max(1)),
                path(word, file)
            )
        }
        Cause::Metadata { calls, failed, files, folder, network_mount, .. } => {
            let what = match 2 * failed > *calls {
                true => format!("{} failed look-ups", count(*failed)),
                false => {
                    format!("{} opens, stats and closes of {} files or more", count(*calls), count(*files))
                }
            };
            format!("{what}{}{}{inside}", path("under", folder), path("on the network mount", network_mount))
        }
        Cause::Lock { object, threads, activity, .. } => {
            let lock = match object.as_deref() {
                Some(GIL) => "Python's GIL".into(),
                Some(_) => names::name(object, 40),
                None => "a lock".into(),
            };
            match activity {
                Some(_) => {
                    format!("{threads} threads queue on {lock}; its holder {}{inside}", verb(*activity, true))
                }
                None => format!("{threads} threads queue on {lock}{inside}"),
            }
        }
        Cause::HostBound { device, idle_share, launches, mean_kernel_ns, .. } => format!(
            "{} is idle {} of the time, waiting for the host{inside} to launch {} kernels of {}",
            who(device),
            percent(*idle_share),
            count(*launches),
            time(*mean_kernel_ns),
        ),
        Cause::Sync { call: name, syncs } => {
            format!(
                "{} drains the GPU's queue {} times{inside}, and the GPU then idles",
                call(name),
                count(*syncs)
            )
        }
        Cause::Exposed { call: name, calls, bytes: moved, transfer_ns, slowest } => format!(
            "{}{inside} overlaps no compute; {} takes longest, with {} calls{}",
            call(name),
            who(slowest),
            count(*calls),
            at_rate(*moved, *transfer_ns),
        ),
        Cause::Cpu { threads, runnable_share, .. } => format!(
            "{} no CPU for {} of the time{inside}",
            counted(*threads as i64, "thread gets", "threads get"),
            percent(*runnable_share),
        ),
        Cause::SlowSteps { slow, steps, median_ns, longest_ns, activity } => {
            let why = activity.map(|_| format!("; in them the job {}{inside}", verb(*activity, true)));
            format!(
                "{slow} of {steps} steps take up to {} instead of {}{}",
                time(*longest_ns),
                time(*median_ns),
                why.unwrap_or_default()
            )
        }
        Cause::Stuck { chain, is_cycle, beside } => stuck(chain, *is_cycle, beside),
    }
}

fn stuck(chain: &[Stall], is_cycle: bool, beside: &[Stall]) -> String {
    let state = |stall: &Stall| match &stall.call {
        Some(_) => {
            let object = stall.object.as_ref().filter(|object| !object.contains(':'));
            let object =
                object.map(|_| format!(" on {}", names::name(&stall.object, 40))).unwrap_or_default();
            format!("waits in {}{object}{}", call(&stall.call), at("from", &stall.site))
        }
        None if stall.has_ended => "has ended".into(),
        None if stall.site.function.is_some() => format!("is{}", at("in", &stall.site)),
        None => "does not come".into(),
    };
    let links: Vec<_> =
        chain.iter().map(|stall| format!("{}, which {}", who(&stall.party), state(stall))).collect();
    let text = links.join(", for ").replacen(", which", "", 1);
    match chain {
        [_] if is_cycle => format!("deadlock: {text}, for itself"),
        [first, ..] if is_cycle => format!("deadlock: {text}, for {}", who(&first.party)),
        _ => {
            beside.iter().fold(text, |text, other| format!("{text}; {} {}", who(&other.party), state(other)))
        }
    }
}

//! Findings in words. Names in them are already fit for a terminal.

use crate::names;
use crate::text::site;
use crate::units::{bytes, count, counted, percent, time};
use serde_json::{Value, json};
use wakeline_analysis::{Activity, Cause, Finding, Findings, Party, Stall, StepSource, Steps};
use wakeline_trace::waits::GIL;

const IN_SHORT: usize = 5;

/// A line for each of the largest, for `run`.
pub fn in_short(findings: &Findings) -> Option<String> {
    let lines: String = (1..).zip(findings.notable.iter().take(IN_SHORT)).map(line).collect();
    (!lines.is_empty()).then(|| format!("\n{lines}\n"))
}

pub fn text(findings: &Findings) -> String {
    let with_advice = |(number, finding)| format!("{}   {}\n", line((number, finding)), advice(finding));
    let mut text: String = (1..).zip(&findings.notable).map(with_advice).collect();
    text += match findings.notable.len() {
        0 => "No finding: nothing that the job waited for would save 5% of its time.\n",
        1 => "",
        _ => "Each saving is for that fix alone. They do not add up.\n",
    };
    for finding in &findings.harmless {
        text += &format!("Seen and harmless (~{}): {}\n", time(finding.saving_ns), summary(finding));
    }
    if findings.examined < 1.0 {
        let share = (1.0 / findings.examined).round() as i64;
        text += &format!("note: the trace is large, so findings are scaled up from 1/{share} of its time\n");
    }
    text + &findings.steps.as_ref().map(steps).unwrap_or_default()
}

fn line((number, finding): (usize, &Finding)) -> String {
    let verb = if matches!(finding.cause, Cause::Stuck { .. }) { "stuck " } else { "save ~" };
    format!("{number}. {verb}{}  {}\n", time(finding.saving_ns), summary(finding))
}

fn step_lengths(steps: &Steps) -> Vec<i64> {
    let mut lengths: Vec<_> = steps.spans.iter().map(|(start, end)| end.saturating_sub(*start)).collect();
    lengths.sort_unstable();
    lengths
}

fn steps(steps: &Steps) -> String {
    let lengths = step_lengths(steps);
    let Some(&longest) = lengths.last() else { return String::new() };
    let source = match &steps.source {
        StepSource::Marks => "wakeline_step()".into(),
        StepSource::Region(name) => format!("the region {}", names::name(&Some(name.clone()), 40)),
        StepSource::Period(name) => format!("a call that recurs in {}", names::name(&Some(name.clone()), 40)),
    };
    let (number, median) = (counted(lengths.len() as i64, "step", "steps"), time(lengths[lengths.len() / 2]));
    format!("{number}, by {source}: median {median}, longest {}.\n", time(longest))
}

pub fn json(findings: &[Finding]) -> Value {
    let entry = |finding: &Finding| {
        let mut evidence = json!(finding.cause);
        evidence["file"] = json!(finding.culprit.file);
        evidence["line"] = json!(finding.culprit.line);
        evidence["examples"] = json!(finding.examples);
        json!({
            "kind": finding.kind,
            "saving_s": finding.saving_ns as f64 / 1e9,
            "culprit": finding.culprit.function,
            "summary": summary(finding),
            "advice": advice(finding),
            "evidence": evidence,
        })
    };
    findings.iter().map(entry).collect()
}

pub fn steps_json(steps: &Steps) -> Value {
    let lengths = step_lengths(steps);
    let seconds = |ns: Option<&i64>| ns.map(|ns| *ns as f64 / 1e9);
    let (source, name) = match &steps.source {
        StepSource::Marks => ("marks", None),
        StepSource::Region(name) => ("region", Some(name)),
        StepSource::Period(name) => ("period", Some(name)),
    };
    let (median, longest) = (seconds(lengths.get(lengths.len() / 2)), seconds(lengths.last()));
    json!({ "source": source, "name": name, "count": lengths.len(), "median_s": median, "longest_s": longest })
}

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

fn bandwidth(moved: i64, ns: i64) -> String {
    format!("{}/s", bytes((moved as f64 * 1e9 / ns.max(1) as f64) as i64))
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
                "{} stops {} times{}{inside} to write{}, at {} with {} in fsync",
                who(writer),
                count(*bursts),
                period_ns.map(|period| format!(", every {},", time(period))).unwrap_or_default(),
                path("to", file),
                bandwidth(*moved, *busy_ns),
                percent(*sync_ns as f64 / (*busy_ns).max(1) as f64),
            )
        }
        Cause::SmallIo { is_write, calls, bytes: moved, path: file } => {
            let (noun, word) = if *is_write { ("writes", "to") } else { ("reads", "from") };
            format!(
                "{} {noun} of {}{}{inside}",
                count(*calls),
                bytes(moved / (*calls).max(1)),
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
            if *moved > 0 { format!(" at {}", bandwidth(*moved, *transfer_ns)) } else { String::new() },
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
        Cause::Stuck { chain, is_cycle } => stuck(chain, *is_cycle),
    }
}

fn stuck(chain: &[Stall], is_cycle: bool) -> String {
    let state = |stall: &Stall| match &stall.call {
        Some(_) => {
            let object = stall.object.as_ref().filter(|object| !object.contains(':'));
            let object =
                object.map(|_| format!(" on {}", names::name(&stall.object, 40))).unwrap_or_default();
            format!("waits in {}{object}{}", call(&stall.call), at("from", &stall.site))
        }
        None if stall.site.function.is_some() => format!("is{}", at("in", &stall.site)),
        None => "does not come".into(),
    };
    let links: Vec<_> =
        chain.iter().map(|stall| format!("{}, which {}", who(&stall.party), state(stall))).collect();
    let text = links.join(", for ").replacen(", which", "", 1);
    if is_cycle { format!("deadlock: {text}, for {}", who(&chain[0].party)) } else { text }
}

pub fn advice(finding: &Finding) -> String {
    let function = finding
        .culprit
        .function
        .as_ref()
        .map_or("that work".into(), |_| names::name(&finding.culprit.function, 40));
    match &finding.cause {
        Cause::Starved { is_backed_up: true, .. } => {
            format!("Make {function} faster, so that its reader keeps up.")
        }
        Cause::Starved { producers, producers_needed, share, .. } => format!(
            "Make {function} faster, which is {} of the wait, or {}.",
            percent(*share),
            producers_needed.map_or("run more of it at once".into(), |needed| format!(
                "prefetch with {} workers instead of {producers}",
                needed.max(producers + 1)
            )),
        ),
        Cause::Late { excess_ns, .. } => {
            format!(
                "Share out {function}, or shorten it: the late one spends {} more there than the others.",
                time(*excess_ns)
            )
        }
        Cause::Checkpoint { busy_ns, sync_ns, .. } if 2 * sync_ns > *busy_ns => {
            "Write from a background thread, sync once at the end of each, or checkpoint less often.".into()
        }
        Cause::Checkpoint { .. } => "Write from a background thread, or checkpoint less often.".into(),
        Cause::SmallIo { .. } => "Buffer them, and move 64 KiB or more in each call.".into(),
        Cause::Metadata { failed, calls, .. } if 2 * failed > *calls => {
            "Shorten the search path, or remember where things were found.".into()
        }
        Cause::Metadata { opens, files, .. } if *files < 20_000 && *opens >= 2 * files => {
            format!(
                "Each file is opened about {} times: keep their contents, or pack them into a few large ones.",
                opens / files.max(&1)
            )
        }
        Cause::Metadata { .. } => "Pack the files into a few large ones.".into(),
        Cause::Lock { object: Some(object), .. } if object == GIL => {
            format!("Run {function} in processes, or in code that lets go of the GIL.")
        }
        Cause::Lock { activity: Some(_), .. } => {
            format!("Do {function}'s work outside the lock, or give each thread its own data.")
        }
        Cause::Lock { .. } => "Hold it for less time, or give each thread its own data.".into(),
        Cause::HostBound { mean_gap_ns: ..200_000, .. } => {
            "Replay the launches as a graph, fuse the kernels, or use larger batches.".into()
        }
        Cause::HostBound { .. } => {
            format!("Shorten {function}, or let it run while the GPU works. A graph would not help.")
        }
        Cause::Sync { .. } => {
            "Wait less often: keep results on the device, and copy asynchronously from pinned memory.".into()
        }
        Cause::Exposed { calls, bytes, .. } if *bytes < calls * 4096 => {
            "Send fewer, larger messages, or compute while they travel.".into()
        }
        Cause::Exposed { .. } => {
            "Start the transfers early with non-blocking calls, and compute while they travel.".into()
        }
        Cause::Cpu { throttled_ns, .. } if *throttled_ns * 2 > finding.saving_ns => {
            format!(
                "Its cgroup was throttled for {}: raise the CPU quota, or run fewer threads.",
                time(*throttled_ns)
            )
        }
        Cause::Cpu { cpus: Some(cpus), cpus_used, .. } if *cpus_used < 0.7 * f64::from(*cpus) => {
            format!(
                "It used {cpus_used:.1} of {cpus} CPUs: check the threads' affinity, and other load on the host."
            )
        }
        Cause::Cpu { cpus, .. } => format!(
            "It has more threads than CPUs{}: give it more, or run fewer.",
            cpus.map(|cpus| format!(" ({cpus})")).unwrap_or_default()
        ),
        Cause::SlowSteps { .. } => format!("Move {function} out of the steps, or spread it over them."),
        Cause::Stuck { is_cycle: true, .. } => {
            "Break the cycle: take locks, and send and receive, in one order.".into()
        }
        Cause::Stuck { .. } => "Start from the last one in the chain.".into(),
    }
}

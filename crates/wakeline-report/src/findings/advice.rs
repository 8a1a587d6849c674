//! What to do about a finding.

use crate::names;
use crate::units::{percent, time};
use wakeline_analysis::{Cause, Finding, MOST_FILES, Stall};
use wakeline_trace::waits::GIL;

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
                "run it in {} workers at once instead of {producers}",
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
        Cause::Metadata { opens, files, .. } if *files < MOST_FILES as i64 && *opens >= 2 * files => {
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
            format!("Move the work in {function} out of the lock, or give each thread its own data.")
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
        Cause::Stuck { is_cycle: true, chain, .. } if chain.len() == 1 => {
            "It holds that lock already: let go of it first.".into()
        }
        Cause::Stuck { is_cycle: true, .. } => {
            "Break the cycle: take locks, and send and receive, in one order.".into()
        }
        Cause::Stuck { chain, .. } => chain.last().map(for_the_last).unwrap_or_default().into(),
    }
}

fn for_the_last(last: &Stall) -> &'static str {
    let is_on_pipe = last.object.as_ref().is_some_and(|object| object.starts_with("pipe:"));
    match last.call.as_deref() {
        None if last.has_ended => "Have the last one say that it is done, and the others stop waiting then.",
        None => "Find out why the last one does not get any further.",
        Some(call) if call.contains("sleep") => "Find out why the last one sleeps while the others need it.",
        Some(call) if is_on_pipe && call.contains("write") => {
            "The pipe is full: read from it before waiting for its writer."
        }
        Some(_) => {
            "Nothing is seen to end the last wait: look for a lock that is still held, or a signal or message that is never sent."
        }
    }
}

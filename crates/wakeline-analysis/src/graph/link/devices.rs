//! A device waits for each launch, and in NCCL's kernels for the other ranks.

use super::moment;
use crate::graph::keys;
use crate::graph::timeline::{Kernel, Need, Signal, Timeline, Wait};
use foldhash::HashMap;

/// The kernels must be in order.
pub(super) fn add_waits(timeline: &mut Timeline, waits: &mut Vec<Wait>) {
    let meetings = collectives(timeline);
    for kernels in timeline.kernels.chunk_by(|one, next| one.actor == next.actor) {
        let computing: Vec<_> = kernels.iter().filter(|kernel| !meetings.contains_key(&kernel.key)).collect();
        let (mut busy_until, mut computed) = (kernels[0].start, (0, i64::MIN));
        for kernel in kernels {
            let Kernel { actor, start, end, key, site, name } = *kernel;
            let wait =
                |start, end, need, key| Wait { key, site, call: name, ..moment(actor, start, end, need) };
            waits.push(wait(busy_until.min(start), start, Need::Launch, key));
            busy_until = busy_until.max(end);
            let Some(&meeting) = meetings.get(&key) else { continue };
            timeline.signals.push(Signal { key: meeting, at: start, actor, is_held: false });
            // Only the part that no other kernel overlaps holds the device up.
            while let Some(other) = computing.get(computed.0).filter(|other| other.start < end) {
                computed = (computed.0 + 1, computed.1.max(other.end));
            }
            waits.extend(
                (computed.1 < end).then(|| wait(start.max(computed.1), end, Need::Collective, meeting)),
            );
        }
    }
}

/// The meeting of each of NCCL's kernels, by its launch: the first on its thread since the collective's call.
fn collectives(timeline: &mut Timeline) -> HashMap<u64, u64> {
    let calls: Vec<_> =
        timeline.aliases.extract_if(.., |alias| alias.request == keys::NEXT_NCCL_KERNEL).collect();
    if calls.is_empty() {
        return HashMap::default();
    }
    let is_nccl = |kernel: &&Kernel| {
        ["nccl", "rccl"].iter().any(|name| timeline.texts[kernel.name as usize].contains(name))
    };
    let kernels: foldhash::HashSet<_> =
        timeline.kernels.iter().filter(is_nccl).map(|kernel| kernel.key).collect();
    let launches = timeline.signals.iter().filter(|signal| kernels.contains(&signal.key));
    let mut launches: Vec<_> = launches.map(|launch| (launch.actor, launch.at, launch.key)).collect();
    launches.sort_unstable();
    let paired = calls.iter().filter_map(|call| {
        let next = launches
            .get(launches.partition_point(|launch| (launch.0, launch.1) < (call.actor, call.start)))?;
        (next.0 == call.actor).then_some((next.2, call.key))
    });
    paired.collect()
}

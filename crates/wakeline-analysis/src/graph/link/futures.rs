//! A future may be a thread of its own, as with `std::async`. Its result is then awaited in a join.

use crate::graph::timeline::{Actor, ActorId, Need};
use crate::graph::{Pause, Source};

/// Starting a thread takes less, so this is the joiner's own work.
const LEAST_WORK_NS: i64 = 500_000;

/// A team is started once and joined once. A supply goes on starting threads, and works between the joins.
/// Gives the threads that supply.
pub(super) fn tell_from_joins(pauses: &mut [Pause], sources: &[Source], actors: &[Actor]) -> Vec<ActorId> {
    let mut suppliers = Vec::new();
    for own in pauses.chunk_by_mut(|one, next| one.wait.actor == next.wait.actor) {
        let mut joins =
            own.iter_mut().filter(|pause| pause.wait.need == Need::Thread && !pause.sources.is_empty());
        let Some(first) = joins.next().map(|pause| pause.wait.end) else { continue };
        let mut last = first;
        for Pause { wait, sources: places } in joins {
            let joined = sources[places.start as usize].actor;
            if actors[joined as usize].start > first
                && wait.start - last > LEAST_WORK_NS.max(wait.length() / 32)
            {
                wait.need = Need::Condition;
                suppliers.push(joined);
            }
            last = wait.end;
        }
    }
    suppliers
}

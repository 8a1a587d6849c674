//! Many reads or writes that each move little.

use super::{batch, sum};
use crate::findings::{Cause, Finding, FindingKind, Inquiry};
use crate::graph::{IoClass, IoRun};
use std::collections::BTreeMap;

const LEAST_CALLS: i64 = 1000;
/// A stream whose system calls move more than this is buffered already.
const BUFFERED_BYTES: i64 = 2 << 10;

pub(in crate::findings) fn small_io(inquiry: &Inquiry) -> Vec<Finding> {
    use IoClass::*;
    let mut groups = BTreeMap::<_, Vec<&IoRun>>::new();
    for run in &inquiry.graph.io {
        let is_write = matches!(run.class, SmallWrite | Write | BufferedWrite);
        if is_write || matches!(run.class, SmallRead | Read | BufferedRead) {
            groups.entry((is_write, inquiry.function(run.site))).or_default().push(run);
        }
    }
    let is_small = |run: &IoRun| matches!(run.class, SmallRead | SmallWrite);
    let small_ns = |(_, runs): &(_, Vec<&IoRun>)| sum(runs, |run| run.busy_ns * i64::from(is_small(run)));
    let examine = |((is_write, _), runs): ((bool, Option<&str>), Vec<&IoRun>)| {
        let (small, others): (Vec<&IoRun>, Vec<&IoRun>) = runs.iter().partition(|run| is_small(run));
        let (large, buffered): (Vec<&IoRun>, Vec<&IoRun>) =
            others.iter().partition(|run| matches!(run.class, Read | Write));
        let (calls, buffered_bytes) = (sum(&small, |run| run.calls), sum(&buffered, |run| run.bytes));
        let is_mostly_small =
            calls > sum(&large, |run| run.calls) && buffered_bytes < calls.saturating_mul(BUFFERED_BYTES);
        (inquiry.whole(calls) >= LEAST_CALLS && is_mostly_small).then(|| {
            let bytes = inquiry.whole(sum(&small, |run| run.bytes) + buffered_bytes);
            let cause =
                Cause::SmallIo { is_write, calls: inquiry.whole(calls), bytes, path: inquiry.paths(&small) };
            inquiry.finding_in(FindingKind::SmallIo, &small, cause, |fix| batch(fix, &small))
        })
    };
    inquiry.candidates(groups, small_ns).into_iter().filter_map(examine).collect()
}

//! One thread's short calls in the present interval, summed.

use super::slots::{CallSite, File};
use super::thread::{Outcome, push_call};
use crate::clock::EpochNs;
use crate::output::Rows;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wakeline_trace::Text;
use wakeline_trace::tables::Origin;

/// Calls that differ this much gain little from folding, and every checkpoint holds the open rows.
const MAX_OPEN_ROWS: usize = 4096;

/// A call belongs to the interval of its start, and is seen only when it has returned.
const STRAGGLER_NS: i64 = 2_000_000_000;

#[derive(Serialize, Deserialize)]
struct Fold {
    site: CallSite,
    path: Text,
    total: Outcome,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Folds {
    interval_end: EpochNs,
    /// By a hash of what the calls share.
    open: HashMap<u64, Fold>,
}

impl Folds {
    pub fn add(
        &mut self,
        site: &CallSite,
        file: &File,
        call: Outcome,
        interval_end: EpochNs,
        rows: &mut Rows,
        origin: &Origin,
    ) {
        if interval_end != self.interval_end || self.open.len() == MAX_OPEN_ROWS {
            self.close(rows, origin);
            self.interval_end = interval_end;
        }
        let key = site.hash ^ file.hash.wrapping_add(call.errno.into()).rotate_left(32);
        let Some(Fold { total, .. }) = self.open.get_mut(&key) else {
            self.open.insert(key, Fold { site: site.clone(), path: file.path.clone(), total: call });
            return;
        };
        total.span.count += 1;
        total.span.dur_ns = total.span.dur_ns.saturating_add(call.span.dur_ns);
        total.bytes =
            if call.bytes < 0 { total.bytes } else { total.bytes.max(0).saturating_add(call.bytes) };
    }

    /// For a thread that has fallen silent. All that it published before `read_up_to` has been added.
    pub fn close_if_over(&mut self, read_up_to: EpochNs, rows: &mut Rows, origin: &Origin) {
        if read_up_to.since(self.interval_end) > STRAGGLER_NS {
            self.close(rows, origin);
        }
    }

    fn close(&mut self, rows: &mut Rows, origin: &Origin) {
        self.push_rows(rows, origin);
        self.open.clear();
    }

    pub fn push_rows(&self, rows: &mut Rows, origin: &Origin) {
        let mut folds: Vec<&Fold> = self.open.values().collect();
        folds.sort_unstable_by_key(|fold| fold.total.span.start_ns);
        for Fold { site, path, total } in folds {
            push_call(rows, origin, site, path, *total);
        }
    }
}

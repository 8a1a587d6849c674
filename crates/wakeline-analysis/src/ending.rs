//! What was cut short when a job ended.

use crate::merge::merge_fields;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use wakeline_trace::{Result, Table, Trace, waits};

#[derive(Serialize, Deserialize)]
pub struct Ending {
    /// How many processes each signal killed.
    pub signals: BTreeMap<i64, i64>,
    pub unfinished_waits: i64,
}
merge_fields!(Ending { signals, unfinished_waits });

impl Ending {
    pub(crate) fn of(trace: &Trace) -> Result<Self> {
        let mut signals = BTreeMap::new();
        for rows in trace.scan(Table::Processes, &["signal"]) {
            let rows = rows?;
            let signal = rows.integers("signal");
            for number in rows.indices().filter_map(|row| signal.get(row)) {
                *signals.entry(number).or_default() += 1;
            }
        }
        Ok(Self { signals, unfinished_waits: waits::count_unfinished(trace)? })
    }
}

//! Where a counter rose, from the samples that `--sample-on` took.

use crate::diagnostics::Diagnostic;
use crate::groups::{Function, owned};
use crate::merge::Merge;
use crate::tally::{Tally, Totals};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wakeline_trace::stack::{self, Frame, UNKNOWN};
use wakeline_trace::{Result, Table, Trace};

pub struct Trigger {
    /// `None` if it never took a sample.
    pub counter: Option<String>,
    /// By the events of the samples in which each was the leaf, the most first.
    pub functions: Vec<(Function, i64)>,
    pub events: i64,
    pub exact: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TriggerTally {
    counter: Option<String>,
    tally: Tally<Function>,
}

impl Merge for TriggerTally {
    fn merge(&mut self, later: Self) {
        self.counter = self.counter.take().or(later.counter);
        self.tally.merge(later.tally);
    }
}

impl TriggerTally {
    /// `None` if the clock took the samples. Python functions of one name differ only in `stack`.
    pub fn of(trace: &Trace, further: &[&str]) -> Result<Option<Self>> {
        if trace.manifest.settings.get("sample-on").is_none_or(|setting| setting.is_null()) {
            return Ok(None);
        }
        let (mut counter, mut tally) = (None, Tally::new());
        for rows in
            trace.scan(Table::Samples, &[&["counter", "events", "function", "device"], further].concat())
        {
            let rows = rows?;
            let [counters, leaves, stacks] = ["counter", "function", "stack"].map(|name| rows.texts(name));
            let (events, mut sums) = (rows.integers("events"), HashMap::default());
            let device = rows.integers("device");
            for row in rows.indices().filter(|&row| device.get(row).is_none()) {
                let Some(events @ 1..) = events.get(row) else { continue };
                let (_, sum) = sums.entry((leaves.key(row), stacks.key(row))).or_insert((row, 0i64));
                *sum = sum.saturating_add(events);
            }
            counter = counter.or_else(|| sums.values().filter_map(|&(row, _)| owned(counters, row)).min());
            tally.add_all(sums.into_values().map(|(row, events)| {
                let leaf =
                    stacks.get(row).or(leaves.get(row)).and_then(|text| stack::lines(text).next_back());
                let Frame { name, file, .. } = Frame::parse(leaf.unwrap_or(UNKNOWN));
                // A tally ranks by time, so the events take its place.
                (Function { name: name.into(), file: file.map(String::from) }, Totals::of_time(events))
            }));
        }
        Ok(Some(Self { counter, tally }))
    }

    pub fn finish(self, diagnostics: &[Diagnostic]) -> Option<Trigger> {
        let Self { counter, tally } = self;
        let mut refusals = diagnostics.iter().flat_map(|kind| &kind.messages);
        if counter.is_none() && refusals.any(|message| message.starts_with("Cannot sample on ")) {
            return None;
        }
        let ranking = tally.finish();
        let functions =
            ranking.top.into_iter().map(|(function, totals)| (function, totals.time_ns)).collect();
        Some(Trigger { counter, functions, events: ranking.all.time_ns, exact: ranking.exact })
    }
}

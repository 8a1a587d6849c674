//! Where a counter rose, from the samples that `--sample-on` took.

use crate::diagnostics::Diagnostic;
use crate::groups::{Function, owned};
use crate::tally::{Tally, Totals};
use foldhash::HashMap;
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

impl Trigger {
    /// `None` if the clock took the samples. Python functions of one name differ only in `stack`.
    pub(crate) fn of(trace: &Trace, diagnostics: &[Diagnostic], further: &[&str]) -> Result<Option<Self>> {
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
            for (row, events) in sums.into_values() {
                counter = counter.or_else(|| owned(counters, row));
                let leaf =
                    stacks.get(row).or(leaves.get(row)).and_then(|text| stack::lines(text).next_back());
                let Frame { name, file, .. } = Frame::parse(leaf.unwrap_or(UNKNOWN));
                // A tally ranks by time, so the events take its place.
                tally.add_one(
                    Function { name: name.into(), file: file.map(String::from) },
                    Totals::of_time(events),
                );
            }
        }
        let mut refusals = diagnostics.iter().flat_map(|kind| &kind.messages);
        if counter.is_none() && refusals.any(|message| message.starts_with("Cannot sample on ")) {
            return Ok(None);
        }
        let ranking = tally.finish();
        let functions =
            ranking.top.into_iter().map(|(function, totals)| (function, totals.time_ns)).collect();
        Ok(Some(Self { counter, functions, events: ranking.all.time_ns, exact: ranking.exact }))
    }
}

//! Regions, calls and GPU work as slices.

use super::Exporter;
use super::counters::SliceReadings;
use super::messages::{self, Posted};
use super::packets::{Flow, Slice};
use super::tracks::Place;
use crate::Result;
use crate::lanes::{Placing, Track};
use crate::readings::{LABEL, NO_TOTAL};
use crate::spans::{self, Further, Grouping, Span};
use foldhash::HashMap;
use wakeline_trace::Table;
use wakeline_trace::read::Value;

/// The numbers of the rows that are sorted in among the spans.
const ARRIVALS: i64 = -1;
const READINGS: i64 = -2;

/// The columns that a slice's place shows.
const SHOWN: [&str; 3] = ["depth", "device", "stream"];

impl Exporter<'_> {
    pub(super) fn spans(&mut self) -> Result<()> {
        let mut further = Vec::from(self.readings_of_slices());
        further.extend((!self.tracks.ranks.is_empty()).then(|| self.arrivals(ARRIVALS)));
        let (mut images, mut readings, mut posted) =
            (HashMap::default(), SliceReadings::default(), Posted::default());
        let sql = spans::query(self.database, self.window, Grouping::None, &further);
        self.database.prepare(&sql)?.for_each_row(|row| match (Span::of(row), row) {
            (Some(span), _) => self.slice(&span, &mut images, &readings),
            (None, &[start, _, _, Value::Integer(READINGS), _, image, owner, name, label, value, ..]) => {
                readings.add(start, [image, owner], name, label, value);
                Ok(())
            }
            (None, _) => self.arrival(row, &mut posted),
        })
    }

    /// Sorting these in just before their regions and kernels is cheaper than a join.
    fn readings_of_slices(&self) -> [Further; 2] {
        let of_regions = Further {
            keys: format!("time_ns, dur_ns, null, {READINGS}, -1"),
            columns: &["process", "tid", "region", "label", "value"],
            from: format!(
                "(select *, {LABEL} || iif(coverage < 1, ' (scaled)', '') as label from counters
                where scope = 'region' and {NO_TOTAL} and {})",
                self.window.overlapping("time_ns", "time_ns + ifnull(dur_ns, 0)"),
            ),
        };
        let of_kernels = Further {
            keys: format!("start_ns, dur_ns, null, {READINGS}, -1"),
            columns: &["process", "correlation", "name", "label", "value"],
            from: format!(
                "(select process, correlation, value, {LABEL} as label from counters
                    where scope = 'kernel' and {NO_TOTAL}) cross join gpu using (process, correlation)
                where kind = 'kernel' and {}",
                self.window.overlapping("start_ns", "start_ns + ifnull(dur_ns, 0)"),
            ),
        };
        [of_regions, of_kernels]
    }

    fn slice(
        &mut self,
        span: &Span,
        images: &mut HashMap<Option<i64>, u64>,
        readings: &SliceReadings,
    ) -> Result<()> {
        let process = self.tracks.process(span.origin.host, span.origin.pid);
        let (place, placing) = match (span.track(), process) {
            ((Track::Stream { device, stream }, placing), _) => {
                (Place::Stream { process, device, stream }, placing)
            }
            ((Track::Locks(tid), placing), Some(process)) => {
                (Place::UnderThread(process, tid, "locks held"), placing)
            }
            ((Track::Thread(tid), placing), Some(process)) => (Place::Thread(process, tid), placing),
            _ => (Place::Named(process, "no thread"), Placing::Nested),
        };
        // Correlations are unique only within an image, and are far below 2^40.
        let flow = span.launch().map(|correlation| {
            let next = images.len() as u64 + 1;
            *images.entry(span.origin.process).or_insert(next) << 40 ^ correlation as u64
        });
        let sent = || {
            let sender = span.rank.filter(|_| span.is_call("send") && span.category() == "mpi")?;
            let [object, peer, tag, sequence] =
                ["object", "peer", "tag", "sequence"].map(|name| span.get(name));
            messages::flow([object, Value::Integer(sender), peer, tag, sequence])
        };
        let owner = match span.table {
            Table::Regions => Some(span.tid),
            Table::Gpu => Some(span.launch()),
            _ => None,
        };
        let counted = owner.map(|owner| readings.of(span.start_ns, [span.origin.process, owner], span.name));
        let mut arguments: Vec<(&str, Value)> = span
            .details()
            .filter(|(name, _)| *name != span.category_column() && !SHOWN.contains(name))
            .collect();
        arguments.extend(counted.into_iter().flatten());
        arguments.extend((!span.finished).then_some(("finished", Value::Integer(0))));
        arguments.extend((span.count != 1).then_some(("count", Value::Integer(span.count))));
        let slice = Slice {
            start_ns: span.start_ns,
            dur_ns: span.dur_ns,
            category: span.category(),
            // Under its function's name, a hold would pass for a wait.
            name: span.text("object").filter(|_| span.is_call("hold")).unwrap_or(span.label()),
            flow: flow.or_else(sent).map(Flow::Passes),
            arguments: &arguments,
        };
        self.tracks.lanes(&mut self.packets, place)?.write(&mut self.packets, &slice, placing)
    }
}

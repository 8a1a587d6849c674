//! Regions, calls and GPU work as slices.

use super::Exporter;
use super::counters::{LABEL, NO_TOTAL, SliceReadings};
use super::lanes::Placing;
use super::messages::{self, Posted};
use super::packets::{Flow, Slice};
use super::tracks::Place;
use crate::Result;
use foldhash::HashMap;
use wakeline_trace::Table;
use wakeline_trace::read::Value;

/// How one table's rows become slices. The fields are SQL over that table.
struct Source {
    table: Table,
    category: &'static str,
    /// Among equal spans the lower one is the parent. NULL for a range that is outside the nesting.
    depth: &'static str,
    flow: &'static str,
    /// Two columns that tell a process's tracks apart. For a call, the second is its rank.
    track: &'static str,
    arguments: &'static [&'static str],
}

/// Stands where other rows have the number of their source.
const ARRIVALS: i64 = -1;
const INNERMOST: &str = "1 << 30";

const SOURCES: [Source; 4] = [
    Source {
        table: Table::Regions,
        category: "source",
        depth: "iif(dur_ns > 0, depth, 0)",
        flow: "null",
        track: "tid, null",
        arguments: &["args"],
    },
    Source {
        table: Table::Calls,
        category: "api",
        depth: INNERMOST,
        flow: "iif(op = 'launch', correlation, null)",
        track: "tid, rank",
        arguments: &[
            "op",
            "object",
            "peer",
            "tag",
            "sequence",
            "bytes",
            "correlation",
            "site",
            "site_file",
            "site_line",
        ],
    },
    Source {
        table: Table::Io,
        category: "layer",
        depth: INNERMOST,
        flow: "null",
        track: "tid, null",
        arguments: &["op", "path", "file_offset", "bytes", "errno", "site", "site_file", "site_line"],
    },
    Source {
        table: Table::Gpu,
        category: "kind",
        depth: INNERMOST,
        flow: "correlation",
        track: "device, stream",
        arguments: &["bytes", "correlation", "shift_ns", "args", "region", "site", "site_file", "site_line"],
    },
];

impl Exporter<'_> {
    /// SQLite does the sorting, since it spills to disk what does not fit in memory.
    pub(super) fn spans(&mut self) -> Result<()> {
        let widest = SOURCES.iter().map(|source| source.arguments.len()).max().unwrap_or(0);
        let selects = SOURCES.iter().enumerate().map(|(number, source)| {
            let Source { table, category, depth, flow, track, arguments } = source;
            format!(
                "select start_ns, dur_ns, {depth}, {number}, host, pid, process, {track}, {category}, name, \
                 {flow}, nullif(finished, 1), nullif(count, 1), {}{}, {} as on_device from {} where {}",
                arguments.join(", "),
                ", null".repeat(widest - arguments.len()),
                *table == Table::Gpu,
                table.name(),
                self.overlapping("start_ns", "start_ns + ifnull(dur_ns, 0)"),
            )
        });
        // Sorting these in just before their regions is cheaper than a join.
        let readings = format!(
            "select time_ns, dur_ns, null, null, host, pid, process, tid, value,
                {LABEL} || iif(coverage < 1, ' (scaled)', ''), region, null, null, null{}, -1
            from counters where scope = 'region' and {NO_TOTAL} and {}",
            ", null".repeat(widest),
            self.overlapping("time_ns", "time_ns + ifnull(dur_ns, 0)"),
        );
        let of_kernels = format!(
            "select start_ns, gpu.dur_ns, null, null, host, pid, process, correlation, value, label, name,
                null, null, null{}, -1
            from (select process, correlation, value, {LABEL} as label from counters
                where scope = 'kernel' and {NO_TOTAL}) cross join gpu using (process, correlation)
            where kind = 'kernel' and {}",
            ", null".repeat(widest),
            self.overlapping("start_ns", "start_ns + ifnull(dur_ns, 0)"),
        );
        let arrivals = (!self.tracks.ranks.is_empty()).then(|| self.select_arrivals(ARRIVALS, widest));
        let selects: Vec<_> = selects.chain([readings, of_kernels]).chain(arrivals).collect();
        // A kernel that starts together with its launch must follow it, or the arrow would point back.
        let sql = selects.join(" union all ") + " order by 1, on_device, 2 desc, 3, 4";

        let (mut images, mut readings) = (HashMap::default(), SliceReadings::default());
        let mut posted = Posted::default();
        self.database.prepare(&sql)?.for_each_row(|row| {
            let [
                start,
                dur,
                depth,
                source,
                host,
                pid,
                image,
                first,
                second,
                category,
                name,
                flow,
                finished,
                count,
                arguments @ ..,
            ] = row
            else {
                unreachable!("the query has these columns")
            };
            if *source == Value::Integer(ARRIVALS) {
                return self.arrival(
                    [*start, *depth, *host, *pid, *image, *first, *flow],
                    arguments,
                    &mut posted,
                );
            }
            let Some(source) = source.integer().map(|number| &SOURCES[number as usize]) else {
                readings.add(*start, [*image, *first], *name, *category, *second);
                return Ok(());
            };
            let process = self.tracks.process(host.text(), pid.integer());
            let argument = |name| Some(arguments[source.arguments.iter().position(|known| *known == name)?]);
            let is_hold = argument("op") == Some(Value::Text("hold"));
            // Under its function's name, a hold would pass for a wait.
            let lock = argument("object").filter(|_| is_hold).and_then(Value::text);
            let (place, placing) = match (source.table, process, first.integer()) {
                (Table::Gpu, _, device) => {
                    (Place::Stream { process, device, stream: second.integer() }, Placing::Flat)
                }
                (_, Some(process), Some(tid)) if is_hold => {
                    (Place::UnderThread(process, tid, "locks held"), Placing::Flat)
                }
                (_, Some(process), Some(tid)) if *depth == Value::Null => {
                    (Place::Thread(process, tid), Placing::Aside)
                }
                (_, Some(process), Some(tid)) => (Place::Thread(process, tid), Placing::Nested),
                _ => (Place::Named(process, "no thread"), Placing::Nested),
            };
            let owner = match source.table {
                Table::Regions => Some(*first),
                Table::Gpu => Some(*flow),
                _ => None,
            };
            // Correlations are unique only within an image, and are far below 2^40.
            let flow = flow.integer().map(|correlation| {
                let next = images.len() as u64 + 1;
                *images.entry(image.integer()).or_insert(next) << 40 ^ correlation as u64
            });
            let sent = || {
                let is_send = *category == Value::Text("mpi") && argument("op")? == Value::Text("send");
                let object = argument("object").filter(|_| is_send)?;
                messages::flow([object, *second, argument("peer")?, argument("tag")?, argument("sequence")?])
            };
            let flow = flow.or_else(sent).map(Flow::Passes);
            let arguments = source.arguments.iter().copied().zip(arguments.iter().copied());
            let counted = owner.map(|owner| readings.of(*start, [*image, owner], *name));
            let arguments = arguments.chain(counted.into_iter().flatten());
            let slice = Slice {
                start_ns: start.integer().unwrap_or(0),
                dur_ns: dur.integer().unwrap_or(0).max(0),
                category: category.text().unwrap_or(source.table.name()),
                name: lock.or(name.text()).or(category.text()).unwrap_or("(unknown)"),
                flow,
                arguments: &arguments.chain([("finished", *finished), ("count", *count)]).collect::<Vec<_>>(),
            };
            self.tracks.lanes(&mut self.packets, place)?.write(&mut self.packets, &slice, placing)
        })
    }
}

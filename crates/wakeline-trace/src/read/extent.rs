//! When a job began and ended.

use super::Trace;
use crate::{Result, Table};
use std::ops::Range;

impl Trace {
    /// From the first process's start to the last one's end, in nanoseconds since the epoch. While a
    /// process has no end, the last event stands in for it.
    pub fn extent(&self) -> Result<Range<i64>> {
        let created = self.manifest.created_unix_ns;
        Ok(self.known_extent()?.unwrap_or(created..created))
    }

    /// `None` if no row has a time.
    pub fn known_extent(&self) -> Result<Option<Range<i64>>> {
        let mut extent: Option<Range<i64>> = None;
        let mut cover = |start: i64, end: i64| {
            let known = extent.get_or_insert(start..start);
            *known = known.start.min(start)..known.end.max(end);
        };

        let (mut started, mut running) = (false, false);
        for rows in self.scan(Table::Processes, &["start_ns", "end_ns"]) {
            let rows = rows?;
            let (starts, ends) = (rows.integers("start_ns"), rows.integers("end_ns"));
            for row in rows.indices() {
                let Some(start) = starts.get(row) else { continue };
                cover(start, ends.get(row).unwrap_or(start));
                started = true;
                running |= ends.get(row).is_none();
            }
        }
        if running || !started || !self.is_complete() {
            let spans = [Table::Io, Table::Calls, Table::Regions, Table::Gpu]
                .map(|table| (table, ["start_ns", "dur_ns"]));
            for (table, columns) in spans.into_iter().chain([(Table::Samples, ["time_ns", "weight_ns"])]) {
                for rows in self.scan(table, &columns) {
                    let rows = rows?;
                    let [starts, durations] = columns.map(|column| rows.integers(column));
                    for row in rows.indices() {
                        let Some(start) = starts.get(row) else { continue };
                        cover(start, start.saturating_add(durations.get(row).unwrap_or(0)));
                    }
                }
            }
        }
        Ok(extent)
    }
}

//! Perfetto's native protobuf format.

mod counters;
mod lanes;
mod messages;
mod packets;
mod proto;
mod samples;
mod spans;
mod tracks;

use crate::lanes::Placing;
use crate::{Result, Window};
use packets::{Packets, Slice};
use std::io::Write;
use tracks::{Place, Tracks};
use wakeline_trace::Trace;
use wakeline_trace::read::Value;
use wakeline_trace::sql::Database;

/// Gives the number of slices, instants, samples and readings written.
pub fn export(trace: &Trace, window: Window, out: &mut dyn Write) -> Result<u64> {
    let database = &Database::new(trace)?;
    let mut exporter = Exporter { database, window, packets: Packets::new(out)?, tracks: Tracks::default() };
    exporter.names()?;
    exporter.spans()?;
    exporter.samples()?;
    exporter.counters()?;
    exporter.diagnostics()?;
    Ok(exporter.packets.events)
}

struct Exporter<'a> {
    database: &'a Database,
    window: Window,
    packets: Packets<'a>,
    tracks: Tracks,
}

impl Exporter<'_> {
    /// A pid or tid that ran several programs is named after the last.
    fn names(&mut self) -> Result<()> {
        self.each(
            "select host, pid, tid, name from threads order by start_ns",
            |this, [host, pid, tid, name]| {
                if let (Some(process), Some(tid), Some(name)) =
                    (this.tracks.process(host.text(), pid.integer()), tid.integer(), name.text())
                {
                    this.tracks.thread_names.insert((process, tid), name.into());
                }
                Ok(())
            },
        )?;
        let sql = "select host, pid, rank, iif(rank is null, '', 'rank ' || rank || ': ')
                || iif((select count(distinct host) from processes) > 1, host || ': ', '') || command
            from processes order by start_ns";
        self.each(sql, |this, [host, pid, rank, name]| {
            if let (Some(process), Some(name)) =
                (this.tracks.process(host.text(), pid.integer()), name.text())
            {
                this.tracks.process_names.insert(process, name.into());
                this.tracks
                    .ranks
                    .extend(rank.integer().and_then(|rank| Some((process, rank.try_into().ok()?))));
            }
            Ok(())
        })?;
        if self.tracks.ranks.is_empty() { Ok(()) } else { self.packets.order_processes() }
    }

    fn diagnostics(&mut self) -> Result<()> {
        let sql = format!(
            "select host, pid, time_ns, code, severity, count, message from diagnostics where {} order by time_ns",
            self.window.overlapping("time_ns", "time_ns")
        );
        self.each(&sql, |this, [host, pid, time, code, severity, count, message]| {
            let instant = Slice {
                start_ns: time.integer().unwrap_or(0),
                dur_ns: 0,
                category: "diagnostic",
                name: code.text().unwrap_or("(unknown)"),
                flow: None,
                arguments: &[("severity", severity), ("count", count), ("message", message), ("host", host)],
            };
            let place = Place::Named(this.tracks.process(host.text(), pid.integer()), "diagnostics");
            this.tracks.lanes(&mut this.packets, place)?.write(&mut this.packets, &instant, Placing::Flat)
        })
    }

    fn each<const COLUMNS: usize>(
        &mut self,
        sql: &str,
        mut visit: impl FnMut(&mut Self, [Value; COLUMNS]) -> Result<()>,
    ) -> Result<()> {
        self.database.for_each_row(sql, |row| visit(self, row))
    }
}

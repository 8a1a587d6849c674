//! Readings as counter tracks. Those of regions and kernels are arguments of their slices instead.

use super::Exporter;
use super::packets::Slice;
use super::tracks::{Owner, Place};
use crate::Result;
use crate::lanes::Placing;
use crate::readings::{LABEL, NO_TOTAL, ON_GPU, ON_TRACK, THREAD};
use wakeline_trace::read::Value;

impl Exporter<'_> {
    pub(super) fn counters(&mut self) -> Result<()> {
        self.counter_tracks()?;
        self.unknown_readings()
    }

    fn counter_tracks(&mut self) -> Result<()> {
        let (from, to) = (self.window.from, self.window.to);
        // A level lasts until the next, so one from before the window can reach into it.
        let sql = format!(
            "select host, pid, thread, label || iif(least_coverage < 1, ' (scaled)', ''), unit, is_rate,
                iif(dur_ns > 0, time_ns, max(time_ns, {from})), dur_ns, value, next_ns
            from (
                select *, lead(time_ns) over track as next_ns, min(coverage) over track as least_coverage
                from (
                    select host, pid, process, {THREAD} as thread, {LABEL} || {ON_GPU} as label, unit, time_ns, dur_ns,
                        kind is 'count' and ifnull(dur_ns, 0) > 0 as is_rate, value, coverage
                    from counters where {ON_TRACK} and {NO_TOTAL} and time_ns <= {to})
                window track as (partition by host, pid, thread, label, unit, is_rate order by time_ns
                    rows between unbounded preceding and unbounded following))
            where time_ns + ifnull(dur_ns, 0) >= {from}
                or ifnull(dur_ns, 0) = 0 and ifnull(next_ns > {from}, 1) and ifnull(process, -1) not in
                    (select process from processes where end_ns < {from} and process is not null)"
        );
        self.each(&sql, |this, [host, pid, tid, name, unit, is_rate, time, dur, value, next]| {
            let (Some(time_ns), dur_ns) = (time.integer(), dur.integer().unwrap_or(0)) else { return Ok(()) };
            let owner = match (this.tracks.process(host.text(), pid.integer()), tid.integer()) {
                (Some(process), Some(tid)) => Owner::Thread(process, tid),
                (Some(process), None) => Owner::Process(process),
                (None, _) => Owner::Host(host.text().unwrap_or("(unknown)").into()),
            };
            let is_rate = is_rate == Value::Integer(1);
            let unit = match unit.text() {
                unit if is_rate => Some(format!("{}/s", unit.unwrap_or("count"))),
                unit => unit.map(String::from),
            };
            let track =
                this.tracks.counter(&mut this.packets, owner, name.text().unwrap_or_default(), unit)?;
            if let Some(value) = value.double() {
                let drawn = if is_rate { value * 1e9 / dur_ns as f64 } else { value };
                this.packets.reading(track, time_ns, drawn)?;
            }
            // An interval in which nothing was counted has no row.
            let end_ns = time_ns.saturating_add(dur_ns);
            if is_rate && next.integer().is_none_or(|next_ns| next_ns > end_ns) {
                this.packets.reading(track, end_ns, 0.0)?;
            }
            Ok(())
        })
    }

    /// A counter track cannot have a hole, so a slice says where its line means nothing.
    fn unknown_readings(&mut self) -> Result<()> {
        let sql = format!(
            "select host, pid, {THREAD}, {LABEL} || {ON_GPU}, time_ns, dur_ns from counters
            where value is null and {ON_TRACK} and {NO_TOTAL} and {} order by time_ns, dur_ns desc",
            self.window.overlapping("time_ns", "time_ns + ifnull(dur_ns, 0)")
        );
        self.each(&sql, |this, [host, pid, tid, name, time, dur]| {
            const TRACK: &str = "unknown readings";
            let place = match (this.tracks.process(host.text(), pid.integer()), tid.integer()) {
                (Some(process), Some(tid)) => Place::UnderThread(process, tid, TRACK),
                (process, _) => Place::Named(process, TRACK),
            };
            let slice = Slice {
                start_ns: time.integer().unwrap_or(0),
                dur_ns: dur.integer().unwrap_or(0).max(0),
                category: "counter",
                name: name.text().unwrap_or_default(),
                flow: None,
                arguments: &[("host", host)],
            };
            this.tracks.lanes(&mut this.packets, place)?.write(&mut this.packets, &slice, Placing::Flat)
        })
    }
}

/// The readings of the regions and kernels that start at one moment, which come just before those.
#[derive(Default)]
pub struct SliceReadings {
    start_ns: Option<i64>,
    readings: Vec<SliceReading>,
}

struct SliceReading {
    /// The image, and a region's tid or a kernel's correlation.
    owner: [Option<i64>; 2],
    name: Option<String>,
    label: String,
    value: Option<f64>,
}

impl SliceReadings {
    pub fn add(&mut self, start: Value, owner: [Value; 2], name: Value, label: Value, value: Value) {
        if self.start_ns != start.integer() {
            self.start_ns = start.integer();
            self.readings.clear();
        }
        self.readings.push(SliceReading {
            owner: owner.map(Value::integer),
            name: name.text().map(String::from),
            label: label.text().unwrap_or_default().into(),
            value: value.double(),
        });
    }

    pub fn of<'a>(
        &'a self,
        start_ns: i64,
        owner: [Option<i64>; 2],
        name: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let readings = if self.start_ns == Some(start_ns) { &self.readings[..] } else { &[] };
        readings
            .iter()
            .filter(move |reading| reading.owner == owner && reading.name.as_deref() == name)
            .map(|reading| (&*reading.label, reading.value.map_or(Value::Text("unknown"), Value::Double)))
    }
}

//! Chrome's trace events, and the two formats that grew out of them.

mod file;
mod json;
mod kineto;
mod pfw;

pub use kineto::export_kineto;
pub use pfw::{PfwProcess, export_pfw, export_pfw_by_process};

use crate::images::Images;
use crate::output::{Output, is_gzip};
use crate::readings::{ON_GPU, THREAD};
use crate::spans::{self, Grouping, Origin};
use crate::{Result, Window};
use file::{EventFile, Lane};
use std::path::Path;
use wakeline_trace::sql::Database;
use wakeline_trace::{Table, Trace};

/// Gives the number of spans and readings written.
pub fn export(trace: &Trace, window: Window, path: &Path, replace: bool) -> Result<u64> {
    let output = Output::create(path, replace, is_gzip(path))?;
    let database = &Database::new(trace)?;
    let mut images = Images::read(database)?;
    let mut file = EventFile::begin(output, file::base_ns(spans::earliest_ns(database)?), |json| {
        json.open("otherData").field("exporter", "wakeline").close().field("displayTimeUnit", "ns");
    })?;
    // Backwards, so that the last program to run under a pid keeps the number.
    for (number, image) in images.all.iter().enumerate().rev() {
        file.ids.of(number, image.pid.unwrap_or(0));
    }
    for (number, image) in images.all.iter().enumerate() {
        if image.start_ns.unwrap_or(0) <= window.to && image.end_ns.is_none_or(|end| end >= window.from) {
            file.pid(&images, number)?;
        }
    }
    let events = write_spans(database, window, &mut images, &mut file)?
        + write_readings(database, window, &mut images, &mut file)?;
    file.finish()?;
    Ok(events)
}

fn write_spans(
    database: &Database,
    window: Window,
    images: &mut Images,
    file: &mut EventFile,
) -> Result<u64> {
    let mut events = 0;
    spans::for_each(database, window, Grouping::None, |span| {
        let number = images.number(span.origin);
        let lane = file.place(images, number, span)?;
        let phase = if span.is_mark() { "i" } else { "X" };
        let json = file.event(phase, span.table.name(), span.label(), lane, span.start_ns);
        if span.is_mark() {
            json.field("s", "t")
        } else {
            json.microseconds("dur", span.dur_ns)
        };
        if let Some(correlation) = span.launch() {
            // Correlations are unique only within an image, and are far below 2^40.
            json.field("bind_id", format_args!("{:#x}", (number as u64 + 1) << 40 ^ correlation as u64))
                .field(if span.table == Table::Gpu { "flow_in" } else { "flow_out" }, true);
        }
        file::columns(json.open("args"), span, lane, |_| true);
        json.close();
        events += 1;
        file.end_event()
    })?;
    Ok(events)
}

/// A viewer draws one line for each `name` and `id` of a process.
fn write_readings(
    database: &Database,
    window: Window,
    images: &mut Images,
    file: &mut EventFile,
) -> Result<u64> {
    let sql = format!(
        "select host, pid, process, time_ns, ifnull(name, '(unknown)'), value,
            nullif(trim(ifnull(dimensions, '') || {ON_GPU} || ifnull(' thread ' || {THREAD}, '')
                || ifnull(' in ' || region, '') || iif(scope = 'kernel', ' by kernel', '')), '')
        from counters where {} order by time_ns",
        window.overlapping("time_ns", "time_ns + ifnull(dur_ns, 0)")
    );
    let mut events = 0;
    database.for_each_row(&sql, |[host, pid, process, time, name, value, series]| -> Result<()> {
        let (Some(time_ns), Some(value)) = (time.integer(), value.double().filter(|value| value.is_finite()))
        else {
            return Ok(());
        };
        let number = images.number(Origin::new(host, pid, process));
        let pid = file.pid(images, number)?;
        let json =
            file.event("C", "counters", name.text().unwrap_or_default(), Lane { pid, tid: pid }, time_ns);
        json.known("id", series.text()).open("args").field("value", value).close();
        events += 1;
        file.end_event()
    })?;
    Ok(events)
}

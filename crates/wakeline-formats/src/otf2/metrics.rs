//! Readings as metrics, on a location for each host, process and thread that has any.

use super::abi::{LocationType, MetricMode};
use super::archive::{Archive, Event, Location};
use super::system::{Process, System};
use crate::readings::{LABEL, NO_TOTAL, ON_GPU, ON_TRACK, THREAD};
use crate::spans::Origin;
use crate::{Result, Window};
use foldhash::HashMap;
use wakeline_trace::read::Value;
use wakeline_trace::sql::Database;

/// A count is written as its total so far, at the end of each interval. Gives the number of readings.
pub fn write(database: &Database, window: Window, archive: &mut Archive, system: &mut System) -> Result<u64> {
    let sql = format!(
        "select host, pid, {THREAD}, time_ns + iif(kind is 'count', ifnull(dur_ns, 0), 0), {LABEL} || {ON_GPU},
            ifnull(unit, '#'), kind is 'count', value
        from counters where value is not null and {ON_TRACK} and {NO_TOTAL} and {} order by 1, 2, 3, 4",
        window.overlapping("time_ns", "time_ns + ifnull(dur_ns, 0)")
    );
    let mut current: Option<((Process, Option<i64>), Location)> = None;
    let (mut metrics, mut totals, mut readings) = (HashMap::default(), HashMap::default(), 0);
    database.for_each_row(&sql, |[host, pid, tid, time, name, unit, is_count, value]| -> Result<()> {
        let owner = (system.process(archive, Origin::new(host, pid, Value::Null))?, tid.integer());
        if let Some((_, location)) = current.take_if(|(known, _)| *known != owner) {
            archive.close_location(location)?;
            totals.clear();
        }
        let (_, location) = match &mut current {
            Some(current) => current,
            None => {
                let name = owner.1.map_or("metrics".into(), |tid| format!("metrics of thread {tid}"));
                let group = system.group(archive, owner.0)?;
                current.insert((owner, archive.open_location(&name, LocationType::Metric, group)?))
            }
        };
        let [name, unit] = [name, unit].map(|text| text.text().unwrap_or_default());
        let is_count = is_count == Value::Integer(1);
        let key = (name.to_owned(), unit.to_owned(), is_count);
        let metric = match metrics.get(&key) {
            Some(&metric) => metric,
            None => {
                let mode = if is_count { MetricMode::AccumulatedStart } else { MetricMode::AbsolutePoint };
                *metrics.entry(key).or_insert(archive.metric(name, unit, mode)?)
            }
        };
        let shown = totals.entry(metric).or_insert(0.0);
        *shown = value.double().unwrap_or_default() + if is_count { *shown } else { 0.0 };
        readings += 1;
        archive.write(location, time.integer().unwrap_or(0), Event::Metric(metric, *shown))
    })?;
    current.map_or(Ok(()), |(_, location)| archive.close_location(location))?;
    Ok(readings)
}

//! Counters, telemetry and derived metrics, by region, process and host.

use crate::gpu_counters::is_of_gpu;
use crate::groups::owned;
use crate::merge::merge_fields;
use crate::sheet::{Figure, Figures, Kind, Series, Sheet, SheetTally, Weight};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wakeline_trace::read::Rows;
use wakeline_trace::{Result, Table, Trace};

/// The `dimensions` of a derived value that was worked out from a whole life's totals.
const OVER_TOTAL: &str = r#""over":"total""#;
/// A process's telemetry. A counter's own name can have a dot too.
const RESOURCE_PREFIX: &str = "process.";

/// A program image. All but `host` and `process` are filled in once its readings are summed.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Image {
    pub host: Option<String>,
    pub process: Option<i64>,
    pub pid: Option<i64>,
    pub rank: Option<i64>,
    pub command: Option<String>,
}

pub struct Counters {
    /// Rows that are not telemetry.
    pub events: i64,
    /// The figures of `processes`, over all of them.
    pub job: Figures,
    /// Counters and derived metrics.
    pub regions: Sheet<Option<String>>,
    pub processes: Sheet<Image>,
    /// Telemetry.
    pub resources: Sheet<Image>,
    pub hosts: Sheet<Option<String>>,
    /// From `wakeline_counter()`, by name.
    pub values: Sheet<String>,
}

impl Series {
    /// What a process's telemetry measures, such as `cpu_user`.
    pub fn resource(&self) -> Option<&str> {
        self.name.strip_prefix(RESOURCE_PREFIX).filter(|_| self.kind != Kind::Derived)
    }
}

impl Counters {
    pub(crate) fn note_uncounted_threads(&mut self) {
        let lines = self.processes.lines.iter_mut().map(|(_, figures)| figures);
        lines.chain([&mut self.job]).for_each(mark_lower_bounds);
    }

    /// A process that has not ended has no total yet, and the job's figure must not pass for whole.
    pub(crate) fn note_missing_totals(&mut self) {
        let figures = self.processes.lines.iter().flat_map(|(_, figures)| figures);
        for (series, _) in figures.filter(|(_, figure)| figure.readings == 0 && !figure.over_intervals) {
            self.job.entry(series.clone()).or_default().add(&Figure::of(None, None, None));
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CounterTally {
    events: i64,
    job: SheetTally<()>,
    regions: SheetTally<Option<String>>,
    processes: SheetTally<Image>,
    resources: SheetTally<Image>,
    hosts: SheetTally<Option<String>>,
    values: SheetTally<String>,
}
merge_fields!(CounterTally { events, job, regions, processes, resources, hosts, values });

impl CounterTally {
    /// Only `events` and `job` are of use.
    pub fn quick(trace: &Trace) -> Result<Self> {
        Self::scan(trace, &[])
    }

    pub fn of(trace: &Trace) -> Result<Self> {
        let mut counters = Self::scan(trace, &["host", "process", "region", "dur_ns"])?;
        counters.name_images(trace)?;
        Ok(counters)
    }

    fn scan(trace: &Trace, further_columns: &[&str]) -> Result<Self> {
        const COLUMNS: &[&str] =
            &["name", "dimensions", "unit", "kind", "scope", "device", "value", "coverage"];
        let (mut regions, mut hosts) = (SheetTally::new(Weight::Covered), SheetTally::new(Weight::Covered));
        let (mut processes, mut resources) =
            (SheetTally::new(Weight::LargestCount), SheetTally::new(Weight::CpuTime));
        let (mut values, mut job) = (SheetTally::new(Weight::Readings), SheetTally::new(Weight::Readings));
        let mut events = 0;
        for rows in trace.scan(Table::Counters, &[COLUMNS, further_columns].concat()) {
            let rows = rows?;
            for (row, figure) in groups(&rows) {
                let text = |column| owned(rows.texts(column), row);
                let process = rows.integers("process").get(row);
                let image = || Image { host: text("host"), process, ..Image::default() };
                match (rows.texts("scope").get(row), series(&rows, row)) {
                    (Some("kernel"), _) => events += figure.readings,
                    _ if is_of_gpu(&rows, row) => {}
                    (Some("host"), Some((series, _))) => hosts.add(text("host"), series, &figure),
                    (Some("process"), Some((series, _))) if series.resource().is_some() => {
                        resources.add(image(), series, &figure);
                    }
                    (_, None) => events += figure.readings,
                    (scope, Some((series, is_total))) => {
                        events += figure.readings;
                        let is_partial = series.kind == Kind::Derived && !is_total;
                        let figure = if is_partial { figure.set_aside() } else { figure };
                        match (scope, series.kind) {
                            (Some("region"), _) => regions.add(text("region"), series, &figure),
                            (Some("process"), _) => {
                                job.add((), series.clone(), &figure);
                                processes.add(image(), series, &figure);
                            }
                            (Some("thread"), Kind::Level) => values.add(series.name.clone(), series, &figure),
                            _ => {}
                        }
                    }
                }
            }
        }
        Ok(Self { events, job, regions, processes, resources, hosts, values })
    }

    pub fn finish(self) -> Counters {
        let Self { events, job, regions, processes, resources, hosts, values } = self;
        let (mut job, mut processes) = (job.finish().lines.pop().unwrap_or_default().1, processes.finish());
        // A metric of telemetry never gets a total.
        for (series, all) in job.iter_mut().filter(|(_, all)| all.readings == 0) {
            let own = processes.lines.iter_mut().filter_map(|(_, figures)| figures.get_mut(series));
            own.chain([all]).for_each(Figure::use_intervals);
        }
        Counters {
            events,
            job,
            regions: regions.finish(),
            processes,
            resources: resources.finish(),
            hosts: hosts.finish(),
            values: values.finish(),
        }
    }

    fn name_images(&mut self, trace: &Trace) -> Result<()> {
        // Each with its names, and whether it was killed.
        let images = self.processes.keys().chain(self.resources.keys());
        let mut named: HashMap<_, _> = images.map(|image| (image.clone(), (image.clone(), false))).collect();
        for rows in trace.scan(Table::Processes, &["host", "process", "pid", "rank", "command", "signal"]) {
            let rows = rows?;
            let [process, pid, rank, signal] =
                ["process", "pid", "rank", "signal"].map(|name| rows.integers(name));
            let (host, command) = (rows.texts("host"), rows.texts("command"));
            for row in rows.indices() {
                let unnamed = Image { host: owned(host, row), process: process.get(row), ..Image::default() };
                if let Some((image, is_killed)) = named.get_mut(&unnamed) {
                    (image.pid, image.rank, image.command) =
                        (pid.get(row), rank.get(row), owned(command, row));
                    *is_killed = signal.get(row).is_some();
                }
            }
        }
        self.processes.edit_lines(|image, _| *image = named[image].0.clone());
        self.resources.edit_lines(|image, figures| {
            let (with_names, is_killed) = &named[image];
            // A killed process takes no last reading of its telemetry.
            if *is_killed {
                mark_lower_bounds(figures);
            }
            *image = with_names.clone();
        });
        Ok(())
    }
}

fn mark_lower_bounds(figures: &mut Figures) {
    figures.iter_mut().for_each(|(series, figure)| figure.lower_bound |= series.kind == Kind::Count);
}

/// The sum of each set of rows with one owner and series, and the first row of it.
pub(crate) fn groups(rows: &Rows) -> Vec<(usize, Figure)> {
    let texts =
        ["host", "region", "scope", "name", "dimensions", "unit", "kind"].map(|name| rows.texts(name));
    let [process, device, duration] = ["process", "device", "dur_ns"].map(|name| rows.integers(name));
    let (value, coverage) = (rows.doubles("value"), rows.doubles("coverage"));
    let (mut places, mut groups) = (HashMap::default(), Vec::new());
    for row in rows.indices() {
        let place = *places
            .entry((texts.map(|texts| texts.key(row)), process.get(row), device.get(row)))
            .or_insert_with(|| {
                groups.push((row, Figure::default()));
                groups.len() - 1
            });
        groups[place].1.add(&Figure::of(value.get(row), duration.get(row), coverage.get(row)));
    }
    groups
}

/// Also says whether the row is a total. `None` for a kind of some later version.
pub(crate) fn series(rows: &Rows, row: usize) -> Option<(Series, bool)> {
    let text = |column| owned(rows.texts(column), row);
    let mut dimensions = text("dimensions");
    let total = dimensions.take_if(|dimensions| dimensions.contains(OVER_TOTAL));
    if let Some(total) = &total {
        let rest = total.replace(&format!(",{OVER_TOTAL}"), "").replace(&format!("{OVER_TOTAL},"), "");
        dimensions = (rest != *total).then_some(rest);
    }
    let kind = Kind::named(rows.texts("kind").get(row)?)?;
    Some((Series { kind, name: text("name")?, dimensions, unit: text("unit") }, total.is_some()))
}

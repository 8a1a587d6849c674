//! The readings of GPUs: by device, and by the name of the kernel that they were taken for.

use crate::counters::{groups, series};
use crate::groups::owned;
use crate::merge::merge_fields;
use crate::sheet::{Figure, Series, Sheet, SheetTally, Weight};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use wakeline_trace::read::Rows;
use wakeline_trace::tables::GPU_MEMORY;
use wakeline_trace::{Result, Table, Trace};

/// Readings held for one pass over `gpu`, which has the names of their kernels.
const HELD: usize = 1 << 18;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Gpu {
    pub host: Option<String>,
    pub device: Option<i64>,
}

pub struct GpuCounters {
    pub devices: Sheet<Gpu>,
    pub kernels: Sheet<Option<String>>,
}

/// Whether a row of `counters` is a GPU's, and so belongs in no table of the host's or a process's.
pub(crate) fn is_of_gpu(rows: &Rows, row: usize) -> bool {
    matches!(rows.texts("scope").get(row), Some("device" | "kernel"))
        || rows.integers("device").get(row).is_some()
}

pub(crate) fn gpu_of(rows: &Rows, row: usize) -> Gpu {
    Gpu { host: owned(rows.texts("host"), row), device: rows.integers("device").get(row) }
}

/// The most that any one process had allocated on each device.
pub(crate) fn peak_memory(trace: &Trace) -> Result<BTreeMap<Gpu, i64>> {
    let mut peaks = BTreeMap::new();
    for rows in trace.scan(Table::Counters, &["host", "device", "name", "value"]) {
        let rows = rows?;
        for (row, figure) in groups(&rows) {
            if let Some((_, most)) = figure.range
                && rows.texts("name").get(row) == Some(GPU_MEMORY)
                && is_of_gpu(&rows, row)
            {
                let peak = peaks.entry(gpu_of(&rows, row)).or_insert(0);
                *peak = (most as i64).max(*peak);
            }
        }
    }
    Ok(peaks)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GpuCounterTally {
    devices: SheetTally<Gpu>,
    kernels: SheetTally<Option<String>>,
}
merge_fields!(GpuCounterTally { devices, kernels });

impl GpuCounterTally {
    pub fn of(trace: &Trace) -> Result<Self> {
        const OWNER: &[&str] = &["host", "process", "device", "correlation", "scope", "time_ns"];
        const READING: &[&str] = &["name", "dimensions", "unit", "kind", "value", "coverage", "dur_ns"];
        let (mut devices, mut kernels) = (SheetTally::new(Weight::Equal), SheetTally::new(Weight::Covered));
        let (mut unnamed, mut levels) = (Unnamed::default(), HeldLevels::default());
        for rows in trace.scan(Table::Counters, &[OWNER, READING].concat()) {
            let rows = rows?;
            for (row, figure) in groups(&rows) {
                if rows.texts("scope").get(row) == Some("device")
                    && let Some((series, false)) = series(&rows, row)
                {
                    devices.add(gpu_of(&rows, row), series, &figure);
                }
            }
            unnamed.add(&rows);
            levels.add(&rows);
            if unnamed.readings.len() >= HELD {
                std::mem::take(&mut unnamed).credit(trace, &mut kernels)?;
            }
        }
        unnamed.credit(trace, &mut kernels)?;
        levels.credit(&mut devices);
        Ok(Self { devices, kernels })
    }

    pub fn finish(self) -> GpuCounters {
        GpuCounters { devices: self.devices.finish(), kernels: self.kernels.finish() }
    }
}

/// Telemetry's levels have a row when they change, so each counts for the time until the next.
#[derive(Default)]
struct HeldLevels {
    /// With the time and value of the last row.
    series: BTreeMap<(Gpu, Series), (i64, Option<f64>, Figure)>,
    last_read_ns: BTreeMap<Gpu, i64>,
}

impl HeldLevels {
    /// An unchanged level has a row this often, so after a longer gap the gate was shut.
    const LONGEST_NS: i64 = 11_000_000_000;

    fn add(&mut self, rows: &Rows) {
        let (scope, value) = (rows.texts("scope"), rows.doubles("value"));
        let [time, duration] = ["time_ns", "dur_ns"].map(|name| rows.integers(name));
        for row in rows.indices().filter(|&row| scope.get(row) == Some("device")) {
            let (gpu, now, duration) = (gpu_of(rows, row), time.get(row).unwrap_or(0), duration.get(row));
            let last = self.last_read_ns.entry(gpu.clone()).or_insert(now);
            *last = now.saturating_add(duration.unwrap_or(0)).max(*last);
            let Some((series, _)) = series(rows, row).filter(|_| duration.is_none()) else { continue };
            let (since, held, figure) = self.series.entry((gpu, series)).or_default();
            figure.add(&Figure::held(*held, now.saturating_sub(*since).min(Self::LONGEST_NS)));
            (*since, *held) = (now, value.get(row));
        }
    }

    fn credit(self, devices: &mut SheetTally<Gpu>) {
        for ((gpu, series), (since, held, mut figure)) in self.series {
            figure.add(&Figure::held(
                held,
                self.last_read_ns[&gpu].saturating_sub(since).min(Self::LONGEST_NS),
            ));
            devices.add(gpu, series, &figure);
        }
    }
}

/// A process and a correlation.
type Launch = [Option<i64>; 2];

/// Readings of kernels whose names are still to be looked up.
#[derive(Default)]
struct Unnamed {
    /// Each with the place of its series.
    readings: Vec<(Launch, usize, Figure)>,
    series: Vec<Series>,
}

impl Unnamed {
    fn add(&mut self, rows: &Rows) {
        let texts = ["name", "dimensions", "unit", "kind"].map(|name| rows.texts(name));
        let [process, correlation, duration] =
            ["process", "correlation", "dur_ns"].map(|name| rows.integers(name));
        let (scope, value, coverage) = (rows.texts("scope"), rows.doubles("value"), rows.doubles("coverage"));
        let mut places = HashMap::default();
        for row in rows.indices().filter(|&row| scope.get(row) == Some("kernel")) {
            let place = places.entry(texts.map(|texts| texts.key(row))).or_insert_with(|| {
                self.series.push(series(rows, row).filter(|(_, is_total)| !is_total)?.0);
                Some(self.series.len() - 1)
            });
            let launch = [process.get(row), correlation.get(row)];
            let figure = Figure::of(value.get(row), duration.get(row), coverage.get(row));
            self.readings.extend(place.map(|place| (launch, place, figure)));
        }
    }

    fn credit(self, trace: &Trace, kernels: &mut SheetTally<Option<String>>) -> Result<()> {
        const UNKNOWN: usize = 0;
        if self.readings.is_empty() {
            return Ok(());
        }
        let launches = self.readings.iter().map(|(launch, ..)| *launch).filter(|[_, id]| id.is_some());
        let mut named: HashMap<Launch, Option<usize>> = launches.map(|launch| (launch, None)).collect();
        let mut numbers = HashMap::from_iter([(None, UNKNOWN)]);
        for rows in trace.scan(Table::Gpu, &["process", "correlation", "kind", "name"]) {
            let rows = rows?;
            let [process, correlation] = ["process", "correlation"].map(|name| rows.integers(name));
            let [kind, name] = ["kind", "name"].map(|name| rows.texts(name));
            for row in rows.indices().filter(|&row| kind.get(row) == Some("kernel")) {
                if let Some(known) = named.get_mut(&[process.get(row), correlation.get(row)]) {
                    let next = numbers.len();
                    let number = *numbers.entry(owned(name, row)).or_insert(next);
                    // A graph's kernels share a correlation, so a reading could be that of any of them.
                    *known = Some(if known.is_none_or(|known| known == number) { number } else { UNKNOWN });
                }
            }
        }
        let names: HashMap<_, _> = numbers.into_iter().map(|(name, number)| (number, name)).collect();
        let mut sums: HashMap<_, Figure> = HashMap::default();
        for (launch, place, figure) in &self.readings {
            let number = named.get(launch).copied().flatten().unwrap_or(UNKNOWN);
            sums.entry((number, *place)).or_default().add(figure);
        }
        // Sums of floats depend on their order.
        for ((number, place), figure) in BTreeMap::from_iter(sums) {
            kernels.add(names[&number].clone(), self.series[place].clone(), &figure);
        }
        Ok(())
    }
}

//! From a GPU's readings, in either mode, to the rows of `counters`.

use super::{Formulas, Scope, Stretch};
use crate::clock::EpochNs;
use crate::output::Rows;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use wakeline_counters::derive::{Dimensions, Reading};
use wakeline_trace::Text;
use wakeline_trace::tables::Origin;

/// More than fit in a request. A damaged record could invent any number.
const MAX_TOTALS: usize = 1 << 16;

/// By device. They are kept for the metrics over a whole run, each of which is a ratio of sums.
#[derive(Default, Serialize, Deserialize)]
pub struct GpuTotals(BTreeMap<i64, Total>);

#[derive(Serialize, Deserialize)]
struct Total {
    start: EpochNs,
    dur_ns: i64,
    /// By name and instance.
    sums: BTreeMap<String, Sum>,
}

#[derive(Serialize, Deserialize)]
struct Sum {
    /// Its value is the sum of the values times their weights.
    reading: Reading,
    /// For a level, the sum of the weights.
    weight: Option<f64>,
}

impl Formulas {
    /// `correlation` is that of a kernel's launch.
    pub fn push_gpu_counts(
        &mut self,
        rows: &mut Rows,
        stretch: &Stretch,
        (device, correlation): (i64, Option<i64>),
        readings: Vec<wakeline_gpu::Reading>,
        totals: &mut GpuTotals,
    ) {
        let mut operands = Vec::new();
        for reading in &readings {
            let place = reading.dimensions.iter().map(|(name, index)| (name.as_str(), u64::from(*index)));
            let operand = Reading {
                dimensions: place.collect::<Dimensions>(),
                device: Some(device),
                correlation,
                ..Reading::new(reading.name.as_str(), reading.value)
            };
            let kind = if reading.is_level { "level" } else { "count" };
            let unit = reading.unit.as_deref().map(Text::from).unwrap_or_default();
            let dimensions = operand.dimensions.to_json().map(Text::from).unwrap_or_default();
            self.push(rows, stretch, &operand, &kind.into(), &unit, &dimensions);
            operands.push(operand);
        }
        if self.has_metrics() {
            self.push_derived(rows, stretch, &operands, false);
            totals.add(device, stretch, operands.into_iter().zip(readings.iter().map(|one| one.is_level)));
        }
    }

    pub fn push_gpu_totals(&mut self, rows: &mut Rows, origin: &Origin, scope: Scope, totals: &GpuTotals) {
        for Total { start, dur_ns, sums } in totals.0.values() {
            let operands = sums.values().map(|Sum { reading, weight }| {
                let value = reading.value.map(|sum| sum / weight.unwrap_or(1.0));
                Reading { value, correlation: None, ..reading.clone() }
            });
            let stretch = Stretch { origin, scope, times: *start..EpochNs(start.0.saturating_add(*dur_ns)) };
            self.push_derived(rows, &stretch, &operands.collect::<Vec<_>>(), true);
        }
    }
}

impl GpuTotals {
    /// Each reading comes with whether it is a level.
    fn add(
        &mut self,
        device: i64,
        Stretch { times, .. }: &Stretch,
        readings: impl Iterator<Item = (Reading, bool)>,
    ) {
        let dur_ns = times.end.since(times.start);
        let total =
            self.0.entry(device).or_insert(Total { start: times.start, dur_ns: 0, sums: BTreeMap::new() });
        (total.start, total.dur_ns) = (total.start.min(times.start), total.dur_ns.saturating_add(dur_ns));
        for (reading, is_level) in readings {
            if total.sums.len() >= MAX_TOTALS {
                break;
            }
            let key = format!("{}{}", reading.name, reading.dimensions.to_json().unwrap_or_default());
            let value = reading.value;
            let empty =
                Sum { reading: Reading { value: Some(0.0), ..reading }, weight: is_level.then_some(0.0) };
            let Sum { reading: Reading { value: sum, .. }, weight } = total.sums.entry(key).or_insert(empty);
            match (weight, value) {
                (Some(weight), Some(value)) => {
                    (*sum, *weight) = (sum.map(|sum| sum + value * dur_ns as f64), *weight + dur_ns as f64)
                }
                (Some(_), None) => {}
                (None, value) => *sum = sum.zip(value).map(|(sum, value)| sum + value),
            }
        }
    }
}

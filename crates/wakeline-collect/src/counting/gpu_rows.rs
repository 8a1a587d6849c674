//! From a GPU's readings, in either mode, to the rows of `counters`.

use super::{Formulas, Scope, Stretch};
use crate::clock::EpochNs;
use crate::output::Rows;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use wakeline_counters::derive::Reading;
use wakeline_trace::Text;
use wakeline_trace::tables::Origin;

/// More than fit in a request. A damaged record could invent any number.
const MAX_TOTALS: usize = 1024;

/// By device. They are kept for the metrics over a whole run, each of which is a ratio of sums.
#[derive(Default, Serialize, Deserialize)]
pub struct GpuTotals(BTreeMap<i64, Total>);

#[derive(Serialize, Deserialize)]
struct Total {
    start: EpochNs,
    dur_ns: i64,
    /// By name: the sum of the values times their weights, and for a level the sum of the weights.
    sums: BTreeMap<String, (Option<f64>, Option<f64>)>,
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
            let operand = Reading {
                device: Some(device),
                correlation,
                ..Reading::new(reading.name.as_str(), reading.value)
            };
            let kind = if reading.is_level { "level" } else { "count" };
            let unit = reading.unit.as_deref().map(Text::from).unwrap_or_default();
            self.push(rows, stretch, &operand, &kind.into(), &unit, &Text::NULL);
            operands.push(operand);
        }
        if self.has_metrics() {
            self.push_derived(rows, stretch, &operands, false);
            totals.add(device, stretch, readings);
        }
    }

    pub fn push_gpu_totals(&mut self, rows: &mut Rows, origin: &Origin, scope: Scope, totals: &GpuTotals) {
        for (device, Total { start, dur_ns, sums }) in &totals.0 {
            let operands = sums.iter().map(|(name, (sum, weight))| {
                let value = sum.map(|sum| sum / weight.unwrap_or(1.0));
                Reading { device: Some(*device), ..Reading::new(name.as_str(), value) }
            });
            let stretch = Stretch { origin, scope, times: *start..EpochNs(start.0.saturating_add(*dur_ns)) };
            self.push_derived(rows, &stretch, &operands.collect::<Vec<_>>(), true);
        }
    }
}

impl GpuTotals {
    fn add(&mut self, device: i64, Stretch { times, .. }: &Stretch, readings: Vec<wakeline_gpu::Reading>) {
        let dur_ns = times.end.since(times.start);
        let total =
            self.0.entry(device).or_insert(Total { start: times.start, dur_ns: 0, sums: BTreeMap::new() });
        (total.start, total.dur_ns) = (total.start.min(times.start), total.dur_ns.saturating_add(dur_ns));
        for reading in readings {
            if total.sums.len() >= MAX_TOTALS {
                break;
            }
            let (sum, weight) =
                total.sums.entry(reading.name).or_insert((Some(0.0), reading.is_level.then_some(0.0)));
            match (weight, reading.value) {
                (Some(weight), Some(value)) => {
                    (*sum, *weight) = (sum.map(|sum| sum + value * dur_ns as f64), *weight + dur_ns as f64)
                }
                (Some(_), None) => {}
                (None, value) => *sum = sum.zip(value).map(|(sum, value)| sum + value),
            }
        }
    }
}

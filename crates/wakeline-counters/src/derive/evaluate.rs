//! Running the metrics on a set of readings.

use super::source::{Fault, Place, Source};
use super::step::{Step, finite};
use super::value::Value;
use super::{Dimensions, Leaf, Metric, Metrics, Reading};
use std::fmt;

type Constants<'a> = &'a dyn Fn(&str) -> Option<f64>;

/// Dimensions that turned out not to fit. It prints as the cause, the place and a hint.
pub struct Mismatch<'a> {
    pub metric: &'a str,
    source: &'a Source,
    offset: usize,
    fault: Fault,
}

impl fmt::Display for Mismatch<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.source.explain(self.offset, &self.fault))
    }
}

impl Metrics {
    /// The results for readings that share an interval or region: for each thread, device and
    /// correlation among them, every metric whose inputs are all there.
    ///
    /// `constants` is asked for `dur_ns` and a device's properties in lower case. A mismatch gives one
    /// NULL, and `report` is told every time that it happens.
    pub fn evaluate_reporting(
        &self,
        readings: &[Reading],
        constants: Constants,
        report: &mut dyn FnMut(Mismatch),
    ) -> Vec<Reading> {
        let mut results = Vec::new();
        if self.is_empty() {
            return results;
        }
        let owner = |reading: &Reading| (reading.tid, reading.device, reading.correlation);
        let mut sorted: Vec<&Reading> = readings.iter().collect();
        sorted.sort_by_key(|reading| owner(reading));
        // A metric's inputs, and then its steps.
        let mut values = Vec::with_capacity(16);
        for group in sorted.chunk_by(|a, b| owner(a) == owner(b)) {
            let (tid, device, correlation) = owner(group[0]);
            for metric in &self.metrics {
                let Some(coverage) = metric.load(group, &mut values) else { continue };
                let result =
                    metric.run(&mut values, constants).unwrap_or_else(|(Place { source, offset }, fault)| {
                        report(Mismatch {
                            metric: &metric.name,
                            source: &self.sources[source],
                            offset,
                            fault,
                        });
                        Value::Single(None)
                    });
                let row = |(dimensions, value): (Dimensions, Option<f64>)| {
                    // Adding zero turns -0 into 0.
                    let (name, value) = (metric.name.clone(), value.map(|value| value + 0.0));
                    Reading { name, dimensions, value, coverage, tid, device, correlation }
                };
                match result {
                    Value::Single(value) => results.push(row((Dimensions::default(), value))),
                    Value::Many(cells) => results.extend(cells.into_iter().map(row)),
                }
            }
        }
        results
    }
}

impl Metric {
    /// Gives the least coverage, if every input is there.
    fn load(&self, group: &[&Reading], values: &mut Vec<Value>) -> Option<f64> {
        values.clear();
        let mut coverage = 1.0_f64;
        for input in &self.inputs {
            let is_it = |reading: &&&Reading| {
                *reading.name == *input.name || reading.name.eq_ignore_ascii_case(&input.name)
            };
            let mut found =
                group.iter().filter(is_it).inspect(|reading| coverage = coverage.min(reading.coverage));
            let first = found.next()?;
            values.push(match found.next() {
                None if first.dimensions.is_empty() => Value::Single(first.value.and_then(finite)),
                second => {
                    let all = [first].into_iter().chain(second).chain(found);
                    Value::of(all.map(|one| (one.dimensions.clone(), one.value.and_then(finite))).collect())
                }
            });
        }
        Some(coverage)
    }

    fn run(&self, values: &mut Vec<Value>, constants: Constants) -> Result<Value, (Place, Fault)> {
        for (step, place) in &self.steps {
            let (inputs, done) = values.split_at(self.inputs.len());
            let here = |fault| (*place, fault);
            let value = match step {
                Step::Leaf(Leaf::Input(input)) => inputs[*input].clone(),
                Step::Leaf(Leaf::Constant(name)) => Value::Single(constants(name).and_then(finite)),
                Step::Number(bits) => Value::Single(Some(f64::from_bits(*bits))),
                Step::Negate(inner) => done[*inner].map(|value| value.map(|value| -value)),
                Step::Binary(operator, left, right) => match (&done[*left], &done[*right]) {
                    (Value::Single(left), Value::Single(right)) => {
                        Value::Single(operator.apply(*left, *right))
                    }
                    (left, right) => left.combine(*operator, right).map_err(here)?,
                },
                Step::Reduce(inner, how, over) => done[*inner].reduce(*how, over).map_err(here)?,
                Step::Select(inner, selections) => done[*inner].select(selections).map_err(here)?,
            };
            values.push(value);
        }
        Ok(values.swap_remove(self.inputs.len() + self.result))
    }
}

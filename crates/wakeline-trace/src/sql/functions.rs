//! The mathematical functions that SQLite has only when it is built with them.

use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::{Connection, Result};

type OfOne = fn(f64) -> f64;

const OF_ONE: [(&str, OfOne); 7] = [
    ("sqrt", f64::sqrt),
    ("exp", f64::exp),
    ("ln", f64::ln),
    ("log2", f64::log2),
    ("log10", f64::log10),
    ("floor", f64::floor),
    ("ceil", f64::ceil),
];

pub(super) fn register(connection: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    for (name, function) in OF_ONE {
        connection.create_scalar_function(name, 1, flags, move |call| {
            Ok(call.get::<Option<f64>>(0)?.map(function))
        })?;
    }
    connection.create_scalar_function("pow", 2, flags, |call| {
        Ok(call.get::<Option<f64>>(0)?.zip(call.get(1)?).map(|(base, power)| base.powf(power)))
    })?;
    connection.create_aggregate_function("median", 1, flags, Percentile)?;
    connection.create_aggregate_function("percentile", 2, flags, Percentile)
}

/// Interpolates between the two nearest values. Its state is the values and the fraction.
struct Percentile;

impl Aggregate<(Vec<f64>, f64), Option<f64>> for Percentile {
    fn init(&self, call: &mut Context) -> Result<(Vec<f64>, f64)> {
        let percent: f64 = if call.len() == 2 { call.get(1)? } else { 50.0 };
        if !(0.0..=100.0).contains(&percent) {
            return Err(rusqlite::Error::UserFunctionError(
                "the second argument of percentile() must be from 0 to 100".into(),
            ));
        }
        Ok((Vec::new(), percent / 100.0))
    }

    fn step(&self, call: &mut Context, (values, _): &mut (Vec<f64>, f64)) -> Result<()> {
        values.extend(call.get::<Option<f64>>(0)?);
        Ok(())
    }

    fn finalize(&self, _: &mut Context, state: Option<(Vec<f64>, f64)>) -> Result<Option<f64>> {
        Ok(state.filter(|(values, _)| !values.is_empty()).map(|(mut values, fraction)| {
            values.sort_unstable_by(f64::total_cmp);
            let place = fraction * (values.len() - 1) as f64;
            let (below, above) = (values[place.floor() as usize], values[place.ceil() as usize]);
            below + (above - below) * place.fract()
        }))
    }
}

//! `--sample-on COUNTER[:PERIOD]`.

use super::definition::resolve;
use super::{Core, Event, Kernel, Pmu};
use anyhow::{Context, ensure};
use perf_event_open_sys::bindings as perf;

#[derive(Clone, Debug)]
pub struct Trigger {
    /// As it was typed, without the period.
    pub name: String,
    pub event: Event,
    pub period: u64,
    /// It would have counted the kernel too.
    pub is_user_only: bool,
}

/// The kernel's timer silently takes this in place of anything shorter.
const LEAST_CLOCK_PERIOD_NS: u64 = 10_000;

/// The outer error is for bad input. The inner one says why it cannot be sampled here.
pub fn sampling_trigger(text: &str) -> anyhow::Result<Result<Trigger, String>> {
    let text = text.trim();
    // A mask can start with a digit too, as in `FP_ARITH:128B_PACKED_DOUBLE`.
    let (name, period) = match text.rsplit_once(':') {
        Some((name, period))
            if !super::is_known(text) && (super::is_known(name) || count(period).is_some()) =>
        {
            (name, Some(period))
        }
        _ => (text, None),
    };
    let resolved = resolve(name, Core::here(), &Kernel)?;
    let is_clock = resolved.as_ref().map_or(true, |definition| definition.terms[0].0.is_clock());
    let read_period = |period: &str| {
        count(period).or_else(|| nanoseconds(period).filter(|_| is_clock)).with_context(|| {
            format!(
                "{period:?} is not a period for {name}\n\
                 hint: write a whole number above zero, such as 1000, 50k or 2M, or for a clock a time such as 5ms"
            )
        })
    };
    let period = period.map(read_period).transpose()?;
    let definition = match resolved {
        Ok(definition) => definition,
        Err(refusal) => return Ok(Err(refusal.to_string())),
    };
    let [(event, _)] = definition.terms[..] else {
        return Ok(Err(
            "it is worked out from several events here; choose a single one from `wakeline list counters`"
                .into(),
        ));
    };
    let period = period.unwrap_or(default_period(event));
    ensure!(
        !is_clock || period >= LEAST_CLOCK_PERIOD_NS,
        "the period of {name} is in nanoseconds, and the least is {LEAST_CLOCK_PERIOD_NS}\nhint: write {name}:1ms, say"
    );
    Ok(match Kernel.try_sampling(event, period) {
        Ok(()) => Ok(Trigger { name: name.into(), event, period, is_user_only: definition.is_user_only }),
        Err(error) => {
            Err(format!("it can be counted, but cannot interrupt ({error}); try cpu-clock or page-faults"))
        }
    })
}

/// Some hundreds of samples a second from a thread that is busy with that event. The primes keep
/// out of step with loops.
fn default_period(event: Event) -> u64 {
    let faults = [perf::PERF_COUNT_SW_PAGE_FAULTS, perf::PERF_COUNT_SW_PAGE_FAULTS_MIN];
    match event {
        _ if event.is_clock() => 5_000_000,
        _ if event.is_among(perf::PERF_TYPE_SOFTWARE, &faults) => 1009,
        _ if !event.needs_register() => 11,
        _ if event.always_rises() => 10_000_019,
        _ => 1_000_003,
    }
}

fn count(text: &str) -> Option<u64> {
    scaled(text, &[("k", 1e3), ("m", 1e6), ("g", 1e9), ("", 1.0)])
}

fn nanoseconds(text: &str) -> Option<u64> {
    scaled(text, &[("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9)])
}

fn scaled(text: &str, units: &[(&str, f64)]) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let value =
        units.iter().find_map(|(unit, size)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * size))?;
    ((1.0..1e18).contains(&value) && (value - value.round()).abs() < 1e-3).then_some(value.round() as u64)
}

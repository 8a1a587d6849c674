use crate::{Error, Result};
use std::ops::{Range, RangeInclusive};
use std::time::Duration;
use wakeline_trace::Trace;

/// The stretch of a trace to export, in nanoseconds since the epoch. Both ends belong to it.
#[derive(Clone, Copy)]
pub struct Window {
    pub(crate) from: i64,
    pub(crate) to: i64,
}

impl Window {
    /// `from` and `to` count from the trace's start.
    pub fn new(trace: &Trace, from: Option<Duration>, to: Option<Duration>) -> Result<Self> {
        if from.is_none() && to.is_none() {
            return Ok(Self { from: 0, to: i64::MAX });
        }
        let extent = trace.extent()?;
        let at =
            |offset: Duration| extent.start.saturating_add(offset.as_nanos().try_into().unwrap_or(i64::MAX));
        let window = Self { from: from.map_or(0, at), to: to.map_or(i64::MAX, at) };
        if window.from > extent.end {
            let length = Duration::from_nanos(extent.end.abs_diff(extent.start));
            return Err(Error::EmptyWindow(format!("the trace ends after {length:.3?}")));
        }
        if window.from >= window.to {
            return Err(Error::EmptyWindow("--to is not after --from".into()));
        }
        Ok(window)
    }

    pub fn times(self) -> RangeInclusive<i64> {
        self.from..=self.to
    }

    /// SQL that holds for rows with any part in the window.
    pub(crate) fn overlapping(self, start: &str, end: &str) -> String {
        format!("{start} <= {} and {end} >= {}", self.to, self.from)
    }

    /// The part of a sample's time that lies in the window, if any does.
    pub(crate) fn clip(self, time_ns: Option<i64>, weight_ns: Option<i64>) -> Option<Range<i64>> {
        let inside = time_ns?.max(self.from).max(0)..time_ns?.saturating_add(weight_ns?).min(self.to);
        (!inside.is_empty()).then_some(inside)
    }
}

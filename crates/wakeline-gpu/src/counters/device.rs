//! A vendor's GPU, as a process beside the job sees it.

use super::{Mode, Refusal};
use crate::Reading;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Names are as the user wrote them: the vendor's own, or portable ones.
pub trait Device {
    /// As the vendor's tools number it.
    fn number(&self) -> i64;

    /// As the vendor's files of metrics name it.
    fn architecture(&self) -> Option<String> {
        None
    }

    /// The portable names that it has, and if asked, its own.
    fn catalogue(&self, with_every_name: bool) -> Result<Vec<Entry>, Refusal>;

    /// `None` if the name is a counter in either mode.
    fn find_mistake(&self, name: &str) -> Option<Refusal>;

    /// False if the name is for another GPU.
    fn is_meant_by(&self, name: &str) -> bool {
        // PAPI's names begin with a component, which a vendor that has one knows.
        !name.contains(":::")
    }

    /// Takes hold of the counters. Those that it must do without go to `leave_out`.
    fn sampler(
        &self,
        names: &[String],
        period_ns: u64,
        leave_out: &mut dyn FnMut(&str, Refusal),
    ) -> Result<Box<dyn Sampler>, Refusal>;
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub unit: Option<String>,
    pub description: String,
    pub modes: Vec<Mode>,
}

/// It lets go of the counters when it is dropped.
pub trait Sampler {
    /// What each sample holds, without values.
    fn counters(&self) -> Vec<Reading>;
    /// The first sample begins within a period.
    fn start(&mut self) -> Result<(), Refusal>;
    fn stop(&mut self) -> Result<(), Refusal>;
    /// Called every few milliseconds, for a device that takes no samples by itself.
    fn poll(&mut self) {}
    /// The samples since the last call.
    fn take(&mut self) -> Result<Batch, Refusal>;
}

#[derive(Default)]
pub struct Batch {
    /// Oldest first.
    pub samples: Vec<Sample>,
    /// The device had no room for some.
    pub has_overflowed: bool,
    /// Their times need no converting.
    pub is_on_host_clock: bool,
    /// Why some values are missing, as a diagnostic's cause.
    pub losses: Vec<String>,
}

pub struct Sample {
    /// Nanoseconds of the device's own clock.
    pub times: Range<u64>,
    pub values: Vec<Option<f64>>,
}

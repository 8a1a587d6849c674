//! What `--gpu-counters` means on any GPU, and what a vendor must provide for it.

mod choice;
mod device;
mod kernel;
mod packed;
pub mod portable;

pub use choice::Choice;
pub use device::{Batch, Device, Entry, Sample, Sampler};
pub use kernel::{CountedLaunch, KernelCounts, complain, record_readings};
pub use packed::{place_in_grid, unpack};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    Device,
    Kernel,
}

/// Why something is not counted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub cause: String,
    /// The next step.
    pub hint: String,
}

/// `None` if one would not be mistyped as the other.
pub fn likeness(typed: &str, known: &str) -> Option<f64> {
    let likeness = strsim::normalized_damerau_levenshtein(&typed.to_lowercase(), &known.to_lowercase());
    (likeness >= 0.6).then_some(likeness)
}

impl Refusal {
    pub fn new(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { cause: cause.into(), hint: hint.into() }
    }

    /// For a name that is none of `known`.
    pub fn misspelt<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        let close = known.filter_map(|known| Some((likeness(name, known)?, known)));
        let guess =
            close.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, near)| format!("did you mean {near}? "));
        let hint = format!("{}`wakeline list counters --gpu` shows the names", guess.unwrap_or_default());
        Self::new(format!("there is no GPU counter named {name}"), hint)
    }

    /// As a diagnostic's cause. `what` is not counted.
    pub fn sentence(&self, what: &str) -> String {
        format!("Cannot count {what}: {}; {}", self.cause, self.hint)
    }
}

//! Derived metrics: one expression language for every counter. `docs/derived-metrics.md` defines it.
//!
//! `definitions` gathers the texts, `parse` turns one into steps, `link` joins a metric's steps with
//! those of the definitions that it uses, and `evaluate` runs them in order, without recursion.

#![forbid(unsafe_code)]

mod amd_file;
mod definitions;
mod evaluate;
mod link;
mod names;
mod parse;
mod reading;
mod source;
mod step;
mod value;

pub use definitions::is_file;
pub use evaluate::Mismatch;
pub use reading::{Coordinate, Dimensions, Reading};

use anyhow::{Result, ensure};
use definitions::Definitions;
use link::Linker;
use serde::{Deserialize, Serialize};
use source::{Place, Source};
use std::sync::Arc;
use step::Step;

/// The constant that holds the length of a set of readings.
pub const DURATION: &str = "dur_ns";
const MAX_METRICS: usize = 1024;

/// The counters that the caller knows. It is asked in the letter case that was typed,
/// and also about texts that are no name, such as `a-b`.
pub trait Catalogue {
    fn operand(&self, name: &str) -> Option<Operand>;
    fn nearest(&self, name: &str) -> Option<String>;
    /// The GPU's, such as `gfx90a`.
    fn architecture(&self) -> Option<String> {
        None
    }
}

/// The default is a counter that works here, whose dimensions show only when it is read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Operand {
    /// Their names: none for a single value.
    pub dimensions: Option<Vec<String>>,
    /// The name is right, but this machine cannot count it.
    pub is_unavailable: bool,
    pub can_accumulate: bool,
}

/// A counter that a metric needs read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// What its readings must be called: as it was typed, or `accumulate(COUNTER,HIGH_RES)`.
    pub name: String,
    /// It is a GPU's counter that a file lists and the catalogue does not know.
    is_only_in_file: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Metric {
    name: Arc<str>,
    inputs: Vec<Input>,
    /// Each uses only earlier ones.
    steps: Vec<(Step<Leaf>, Place)>,
    result: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Leaf {
    Input(usize),
    Constant(String),
}

/// The metrics to evaluate. It needs neither the files nor the catalogue again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Metrics {
    metrics: Vec<Metric>,
    sources: Vec<Source>,
    only_in_file: Vec<String>,
}

impl Metrics {
    /// `words` are those of the `derive` setting, and `wanted` the names in `--counters`.
    pub fn new(words: &[String], wanted: &[String], catalogue: &dyn Catalogue) -> Result<Self> {
        let definitions = Definitions::read(words)?;
        let mut linker = Linker::new(&definitions, catalogue);
        let mut all = Self::default();
        for name in definitions.given_names().chain(wanted.iter().map(String::as_str)) {
            if all.metrics.iter().any(|metric| definitions.are_same(&metric.name, name)) {
                continue;
            }
            match linker.metric(name)? {
                Some(metric) => {
                    let gpu_inputs = metric.inputs.iter().filter(|input| input.is_only_in_file);
                    all.only_in_file.extend(gpu_inputs.map(|input| input.name.clone()));
                    all.metrics.push(metric);
                }
                None if definitions.has(name) && catalogue.operand(name).is_none() => {
                    all.only_in_file.push(name.into());
                }
                None => {}
            }
            ensure!(
                all.metrics.len() <= MAX_METRICS,
                "there are more than {MAX_METRICS} derived metrics\nhint: record fewer in one run"
            );
        }
        all.sources = linker.into_sources();
        Ok(all)
    }

    pub fn is_empty(&self) -> bool {
        self.metrics.is_empty()
    }

    /// Whether it is one of the metrics, and so no counter to look up.
    pub fn defines(&self, name: &str) -> bool {
        self.metrics.iter().any(|metric| metric.name.eq_ignore_ascii_case(name))
    }

    /// Whether a wanted name or an input is a GPU's counter that is known only from a file.
    pub fn is_only_in_file(&self, name: &str) -> bool {
        self.only_in_file.iter().any(|known| known.eq_ignore_ascii_case(name))
    }

    /// Each metric's name as typed, and the counters that it needs, through all its definitions.
    pub fn each(&self) -> impl Iterator<Item = (&str, &[Input])> {
        self.metrics.iter().map(|metric| (&*metric.name, metric.inputs.as_slice()))
    }
}

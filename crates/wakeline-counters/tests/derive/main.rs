//! Derived metrics, through their public interface.

mod files;
mod language;
mod properties;

use wakeline_counters::derive::{Catalogue, Metrics, Operand, Reading};

const COUNTERS: &str = "a b c a-b page-faults faults task-clock msr/tsc/ perf::PAGE-FAULTS cycles:u \
    gpu.dram_read_bytes cpu/event=0x3c/ odd+name";

#[derive(Default)]
struct Machine {
    architecture: Option<&'static str>,
}

impl Catalogue for Machine {
    fn operand(&self, name: &str) -> Option<Operand> {
        let along = |names: &[&str]| Operand {
            dimensions: Some(names.iter().map(|name| name.to_string()).collect()),
            ..Operand::default()
        };
        match name.to_lowercase().as_str() {
            "absent" => Some(Operand { is_unavailable: true, ..Operand::default() }),
            "disk.read" => Some(along(&["disk"])),
            "net.sent" => Some(along(&["interface"])),
            _ => COUNTERS.split(' ').any(|known| known.eq_ignore_ascii_case(name)).then(Operand::default),
        }
    }

    fn nearest(&self, name: &str) -> Option<String> {
        COUNTERS.split(' ').min_by_key(|known| strsim::levenshtein(name, known)).map(Into::into)
    }

    fn architecture(&self) -> Option<String> {
        self.architecture.map(Into::into)
    }
}

fn build(words: &[impl ToString], wanted: &[&str], machine: &Machine) -> Result<Metrics, String> {
    let words: Vec<String> = words.iter().map(ToString::to_string).collect();
    let wanted: Vec<String> = wanted.iter().map(ToString::to_string).collect();
    Metrics::new(&words, &wanted, machine).map_err(|error| error.to_string())
}

fn given(words: &[impl ToString]) -> Result<Metrics, String> {
    build(words, &[], &Machine::default())
}

fn constants(name: &str) -> Option<f64> {
    [("dur_ns", 1e9), ("simd_count", 16.0)].iter().find(|one| one.0 == name).map(|one| one.1)
}

fn inputs(metrics: &Metrics) -> Vec<&str> {
    metrics.each().flat_map(|(_, inputs)| inputs).map(|input| input.name.as_str()).collect()
}

fn evaluate(metrics: &Metrics, readings: &[Reading]) -> Vec<Reading> {
    metrics.evaluate_reporting(readings, &constants, &mut |_| {})
}

fn values(metrics: &Metrics, readings: &[Reading]) -> Vec<Option<f64>> {
    evaluate(metrics, readings).iter().map(|result| result.value).collect()
}

#[track_caller]
fn assert_fails(outcome: Result<Metrics, String>, part: &str) {
    let error = outcome.err().unwrap_or_else(|| panic!("no error with {part:?}"));
    assert!(error.contains(part) && error.contains("\nhint: "), "{error}");
}

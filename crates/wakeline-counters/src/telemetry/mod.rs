//! What the kernel and the drivers count anyway, of each process, of the host and of its GPUs.

mod cgroup;
mod devices;
mod energy;
mod frequency;
mod gpu;
mod host;
mod metrics;
mod process;
mod source;

pub use gpu::Gpus;
pub use host::Host;
pub use metrics::{Kind, Metric, Scope};
pub use process::{Process, TOTALS, Totals, counts_storage, is_summed_from_threads};

use serde::{Deserialize, Serialize};
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub metric: Metric,
    /// A JSON object.
    pub dimensions: Option<Arc<str>>,
    /// In the metric's unit.
    pub value: f64,
}

pub fn names() -> impl Iterator<Item = &'static str> {
    Metric::ALL.iter().map(|metric| metric.name())
}

/// A metric's name, unit and scope, and why it cannot be read here and what would fix that.
pub type Probed = (&'static str, &'static str, &'static str, Result<(), String>);

/// Tries to read each metric. It starts the GPUs' library, after which this process should not fork.
pub fn probe() -> Vec<Probed> {
    probe_with(Gpus::metrics())
}

/// As far as that can be told without starting the GPUs' library.
pub fn why_absent(name: &str) -> Option<String> {
    let of_gpus = if Gpus::has_library() { Ok(Metric::ALL.into()) } else { Err(gpu::NO_LIBRARY) };
    probe_with(of_gpus).into_iter().find(|entry| entry.0.eq_ignore_ascii_case(name))?.3.err()
}

fn probe_with(of_gpus: Result<Vec<Metric>, &'static str>) -> Vec<Probed> {
    let mut host = Host::open(Path::new("/"));
    let mut found: Vec<Metric> = host.read(0).iter().map(|reading| reading.metric).collect();
    if let Some((totals, rss)) = Process::new(std::process::id()).read() {
        found.extend(TOTALS.iter().zip(totals).filter_map(|(metric, total)| total.map(|_| *metric)));
        found.extend(rss.map(|_| Metric::Rss));
    }
    let verdict = |metric: Metric| match metric {
        _ if metric.scope() == Scope::Device => match &of_gpus {
            Ok(found) => found.contains(&metric).then_some(()).ok_or(metric.why_absent()),
            Err(cause) => Err(*cause),
        },
        _ if found.contains(&metric) => Ok(()),
        _ if !wakeline_proc::is_usable() => Err("/proc is missing or another pid namespace's; mount it anew"),
        Metric::Energy if host.is_denied_energy() => {
            Err("only root may read RAPL; have /sys/class/powercap/intel-rapl:*/energy_uj made readable")
        }
        _ => Err(metric.why_absent()),
    };
    let probed = |metric: &Metric| {
        (metric.name(), metric.unit(), metric.scope().name(), verdict(*metric).map_err(String::from))
    };
    Metric::ALL.iter().map(probed).collect()
}

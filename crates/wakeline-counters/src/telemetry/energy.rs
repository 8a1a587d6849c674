//! RAPL's energy counters.

use super::Metric;
use super::source::{Source, Total, dimension, entries, number_in};
use std::fs;
use std::path::Path;
use std::sync::Arc;
use wakeline_proc::numbers;

/// More than any one domain draws.
const MOST_WATTS: u64 = 1000;

struct Domain {
    dimensions: Arc<str>,
    counter: Source,
    /// In microjoules, as are the others. The counter starts again from zero past it.
    range: u64,
    last: u64,
    total: u64,
}

pub struct Energy {
    domains: Vec<Domain>,
    pub is_denied: bool,
}

impl Energy {
    /// Packages and their memory, which do not overlap. The other domains are parts or sums of these.
    pub fn open(root: &Path) -> Self {
        let (mut domains, mut is_denied) = (Vec::new(), false);
        let name = |zone: &Path| Some(fs::read_to_string(zone.join("name")).ok()?.trim().to_owned());
        for zone in entries(&root.join("sys/class/powercap"), "intel-rapl:") {
            let package = || name(Path::new(zone.to_str()?.rsplit_once(':')?.0));
            let domain = match name(&zone) {
                Some(name) if name.starts_with("package") => name,
                Some(name) if name == "dram" => package().map_or(name, |package| package + "/dram"),
                _ => continue,
            };
            let mut counter = Source::open(zone.join("energy_uj"));
            let first = numbers(counter.read_start()).next();
            match (first, number_in(&zone.join("max_energy_range_uj"))) {
                // Some hypervisors offer a counter that stays at zero.
                (Some(last @ 1..), Some(range)) => domains.push(Domain {
                    dimensions: dimension("domain", &domain),
                    counter,
                    range,
                    last,
                    total: 0,
                }),
                (last, _) => is_denied |= last.is_none(),
            }
        }
        Self { domains, is_denied }
    }

    pub fn read(&mut self, elapsed_ns: u64, totals: &mut Vec<Total>) {
        for domain in &mut self.domains {
            let Some(now) = numbers::<u64>(domain.counter.read_start()).next() else { continue };
            let last = std::mem::replace(&mut domain.last, now);
            domain.total += now.checked_sub(last).unwrap_or(domain.range.saturating_sub(last) + now);
            // After so long, it may have gone all the way round unseen.
            if (elapsed_ns / 1000).saturating_mul(MOST_WATTS) < domain.range {
                totals.push((Metric::Energy, Some(domain.dimensions.clone()), domain.total));
            }
        }
    }
}

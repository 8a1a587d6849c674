//! From the names that users write to a chip's metrics.

use super::abi::*;
use super::api::copy_text;
use super::chip::{Chip, Host, Metric};
use std::collections::BTreeSet;
use std::ffi::CString;
use wakeline_gpu::Reading;
use wakeline_gpu::counters::{Entry, Mode, Refusal, likeness, portable};

/// Each type of metric, and what its bare name is taken to mean.
const DEFAULT_SUFFIXES: [(u32, &str); 3] = [
    (CUPTI_METRIC_TYPE_COUNTER, ".sum"),
    (CUPTI_METRIC_TYPE_RATIO, ".ratio"),
    (CUPTI_METRIC_TYPE_THROUGHPUT, ".avg.pct_of_peak_sustained_elapsed"),
];

/// NVIDIA's units that the trace spells otherwise.
const UNITS: [(&str, &str); 3] = [("byte", "bytes"), ("nanosecond", "ns"), ("instruction", "instructions")];

struct Properties {
    kind: u32,
    unit: Option<String>,
    description: String,
}

impl Host {
    fn properties(&self, name: &str) -> Option<Properties> {
        let name = CString::new(name).ok()?;
        let found = call!(
            self.api,
            cuptiProfilerHostGetMetricProperties { pHostObject: self.object, pMetricName: name.as_ptr() }
        )
        .ok()?;
        // SAFETY: CUPTI has just given them.
        let (unit, description) = unsafe { (copy_text(found.pDimUnit), copy_text(found.pDescription)) };
        let unit =
            UNITS.iter().find(|(theirs, _)| *theirs == unit).map_or(unit, |(_, ours)| ours.to_string());
        Some(Properties {
            kind: found.metricType,
            unit: Some(unit).filter(|unit| !unit.is_empty()),
            description,
        })
    }

    fn base_names(&self) -> Vec<String> {
        let list = |(kind, _)| {
            let found = call!(
                self.api,
                cuptiProfilerHostGetBaseMetrics { pHostObject: self.object, metricType: kind }
            );
            // SAFETY: CUPTI has just given them.
            found
                .map(|found| unsafe { copy_texts(found.ppMetricNames, found.numMetrics) })
                .unwrap_or_default()
        };
        DEFAULT_SUFFIXES.into_iter().flat_map(list).collect()
    }

    /// What may follow the base of `name`, such as `.sum`.
    fn suffixes(&self, name: &str) -> Option<Vec<String>> {
        let (kind, name) = (self.properties(name)?.kind, CString::new(name).ok()?);
        let found = call!(
            self.api,
            cuptiProfilerHostGetSubMetrics {
                pHostObject: self.object,
                metricType: kind,
                pMetricName: name.as_ptr(),
            }
        )
        .ok()?;
        // SAFETY: CUPTI has just given them.
        Some(unsafe { copy_texts(found.ppSubMetrics, found.numOfSubmetrics) })
    }

    pub fn metric(&self, name: &str) -> Option<Metric> {
        let Some(portable) = portable::find(name) else { return self.own_metric(name) };
        let mut metric =
            portable.nvidia.of(self.mode).iter().find_map(|spelling| self.own_metric(spelling))?;
        (metric.reading.name, metric.reading.unit) = (name.into(), Some(portable.unit.into()));
        Some(metric)
    }

    fn own_metric(&self, name: &str) -> Option<Metric> {
        let spelling = self.spell_out(name)?;
        let Properties { kind, unit, .. } = self.properties(&spelling)?;
        let is_level = kind != CUPTI_METRIC_TYPE_COUNTER || ![".sum", ".avg"].contains(&split(&spelling).1);
        let reading = Reading { name: name.into(), unit, is_level, ..Reading::default() };
        Some(Metric { spelling: CString::new(spelling).ok()?, reading })
    }

    /// With its suffix, without which CUPTI 12 says nothing of a name.
    fn spell_out(&self, name: &str) -> Option<String> {
        let (base, typed) = split(name);
        let suffixes =
            if typed.is_empty() { &DEFAULT_SUFFIXES.map(|(_, suffix)| suffix)[..] } else { &[typed] };
        suffixes.iter().find_map(|suffix| {
            let whole = format!("{base}{suffix}");
            // CUPTI 13 also describes names that it cannot count.
            self.suffixes(&whole)?.iter().any(|known| known == suffix).then_some(whole)
        })
    }
}

impl Chip {
    /// Those of `names` that it can count in this mode.
    pub fn metrics(
        &self,
        mode: Mode,
        names: &[String],
        leave_out: &mut dyn FnMut(&str, Refusal),
    ) -> Result<Vec<Metric>, Refusal> {
        let host = self.host(mode)?;
        let found = names.iter().filter_map(|name| {
            host.metric(name).or_else(|| {
                let absence = self.misspelling(name).unwrap_or_else(|| {
                    let hint = "try the other --gpu-counter-mode, or see `wakeline list counters --gpu`";
                    Refusal::new(format!("the {} lacks it in this mode", self.name), hint)
                });
                leave_out(name, absence);
                None
            })
        });
        Ok(found.collect())
    }

    /// A chip that CUPTI knows in one mode only has the names of that mode.
    fn hosts(&self) -> impl Iterator<Item = Host> {
        [Mode::Device, Mode::Kernel].into_iter().filter_map(|mode| self.host(mode).ok())
    }

    /// `None` if the name is right in either mode.
    pub fn misspelling(&self, name: &str) -> Option<Refusal> {
        if portable::find(name).is_some() || self.hosts().any(|host| host.metric(name).is_some()) {
            return None;
        }
        let (base, suffix) = split(name);
        let near = |host: Host| match host.spell_out(base).and_then(|whole| host.suffixes(&whole)) {
            Some(suffixes) => suffixes.iter().map(|suffix| format!("{base}{suffix}")).collect::<Vec<_>>(),
            None => (host.base_names().iter().map(|base| format!("{base}{suffix}")))
                .filter(|other| likeness(name, other).is_some() && host.metric(other).is_some())
                .collect(),
        };
        let known: Vec<String> = self.hosts().flat_map(near).collect();
        self.hosts()
            .next()
            .map(|_| Refusal::misspelt(name, known.iter().map(String::as_str).chain(portable::names())))
    }

    pub fn catalogue(&self, with_every_name: bool) -> Result<Vec<Entry>, Refusal> {
        self.host(Mode::Kernel)?;
        let hosts: Vec<Host> = self.hosts().collect();
        let own: BTreeSet<String> =
            hosts.iter().filter(|_| with_every_name).flat_map(Host::base_names).collect();
        let entry = |name: &str| {
            let found: Vec<_> = hosts.iter().filter_map(|host| Some((host, host.metric(name)?))).collect();
            let (host, metric) = found.last()?;
            Some(Entry {
                name: name.into(),
                unit: metric.reading.unit.clone(),
                description: host.properties(metric.spelling.to_str().ok()?)?.description,
                modes: found.iter().map(|(host, _)| host.mode).collect(),
            })
        };
        Ok(portable::names().chain(own.iter().map(String::as_str)).filter_map(entry).collect())
    }
}

/// The base and the suffix. Dots before the `__` belong to the base, as in `TPC.TriageCompute.sm__cycles_active`.
fn split(name: &str) -> (&str, &str) {
    let unit_end = name.find("__").unwrap_or(0);
    name.split_at(name[unit_end..].find('.').map_or(name.len(), |dot| unit_end + dot))
}

/// # Safety
/// CUPTI has just given `count` strings at `texts`.
unsafe fn copy_texts(texts: *const *const std::ffi::c_char, count: usize) -> Vec<String> {
    // SAFETY: the caller's promise.
    (0..count).map(|index| unsafe { copy_text(texts.add(index).read()) }).collect()
}

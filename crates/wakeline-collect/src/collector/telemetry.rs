//! The collector's dealings with telemetry, and its rows.

use super::Collector;
use crate::clock::EpochNs;
use crate::control::is_enabled;
use crate::counting::{self, Scope};
use crate::diagnostics::Diagnostic;
use crate::spool::Control;
use crate::telemetry::{Accounts, GpuPoller, Poller, Stretch};
use foldhash::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use wakeline_counters::derive::{self, Coordinate};
use wakeline_counters::telemetry::{Kind, Metric, Reading};
use wakeline_spool::{Channel, Header};
use wakeline_trace::Text;
use wakeline_trace::tables::CounterRow;

/// A value that stays the same is still written this often.
const REPEAT_EVERY: Duration = Duration::from_secs(10);

const WORTH_TELLING_NS: i64 = 1_000_000;

/// A process and a device, or neither for the host, and what is measured of it.
type Series = (Option<i64>, Option<i64>, Metric, Option<Arc<str>>);

/// What need not outlive this collector.
pub(super) struct Telemetry {
    /// Only a launcher has one. A collector that comes late cannot know that a pid is still the job's.
    poller: Option<Poller>,
    gpus: Option<GpuPoller>,
    /// Each metric's name, unit, kind and scope.
    texts: Vec<[Text; 4]>,
    /// The last value of each, and until when it held.
    latest: HashMap<Series, (f64, EpochNs)>,
    latest_since: EpochNs,
}

impl Default for Telemetry {
    fn default() -> Self {
        let texts = |metric: &Metric| {
            [metric.name(), metric.unit(), metric.kind().name(), metric.scope().name()].map(Text::from)
        };
        let texts = Metric::ALL.iter().map(texts).collect();
        Self { poller: None, gpus: None, texts, latest: HashMap::default(), latest_since: EpochNs(0) }
    }
}

impl Collector {
    /// Just before the command is started.
    pub(crate) fn start_telemetry(&mut self) {
        self.telemetry.poller = is_enabled(&self.job.settings, Channel::Telemetry)
            .then(|| Poller::new(&self.job.settings, &self.state.clock));
    }

    /// Just after, while this process still has one thread.
    pub(super) fn start_gpu_telemetry(&mut self) {
        self.telemetry.gpus =
            self.telemetry.poller.as_ref().and_then(|_| GpuPoller::start(&self.job.settings));
    }

    pub(super) fn follow_gate(&mut self, header: Option<Header>) {
        if let Some(header) = header {
            self.state.openings.follow(&header, &self.state.clock, &self.job.settings);
        }
    }

    pub(super) fn read_telemetry(&mut self, control: &Control) {
        self.follow_gate(control.header());
        let state = &mut self.state;
        let poller = self.telemetry.poller.as_mut();
        if let Some(poller) = poller.filter(|poller| poller.pace.is_due(state.clock.now(), &state.openings)) {
            let (times, readings) = poller.read(&state.clock, &mut state.census);
            self.push_host(times, readings);
        }
        self.push_gpus();
        if let Some(gpus) = &mut self.telemetry.gpus {
            gpus.ask_if_due(self.state.clock.now(), &self.state.openings, self.state.census.usages.gpus);
        }
    }

    /// After each census.
    pub(super) fn push_telemetry_of_processes(&mut self) {
        self.follow_gate(self.spool.header());
        for stretch in self.state.accounts.settle(&mut self.state.census, &self.state.openings) {
            self.push_readings(&stretch);
        }
    }

    /// After the last census.
    pub(super) fn finish_telemetry(&mut self) {
        self.push_telemetry_of_processes();
        let Accounts { open_ns, left_out_ns, .. } = self.state.accounts;
        if left_out_ns > (open_ns / 10).max(WORTH_TELLING_NS) {
            let percent = left_out_ns as f64 / open_ns as f64 * 100.0;
            let cause = format!("Telemetry of processes lacks {percent:.0}% of the time that was recorded");
            self.diagnose_count(Diagnostic::TelemetryPartial, None, &cause);
        }
        if let Some(mut poller) = self.telemetry.poller.take() {
            let (times, readings) = poller.read_host(&self.state.clock);
            self.push_host(times, readings);
        }
        self.push_gpus();
        if let Some(gpus) =
            self.telemetry.gpus.as_mut().filter(|_| self.state.openings.open_since().is_some())
        {
            gpus.wait_for_last(self.state.census.usages.gpus);
            self.push_gpus();
        }
        self.telemetry.gpus = None;
    }

    fn push_gpus(&mut self) {
        for look in self.telemetry.gpus.as_mut().map(GpuPoller::hear).unwrap_or_default() {
            self.follow_gate(self.spool.header());
            let device = Some(look.device.into());
            if let Some((times, readings)) = look.within(&self.state.openings, &self.state.clock) {
                self.push_readings(&Stretch { origin: self.job.origin(), device, times, readings });
            }
        }
    }

    fn push_host(&mut self, times: Range<EpochNs>, readings: Vec<Reading>) {
        self.follow_gate(self.spool.header());
        if self.state.openings.cover(&times) {
            self.push_readings(&Stretch { origin: self.job.origin(), device: None, times, readings });
        }
    }

    /// Every reading comes through here, zeros too. Those that say nothing new get no row.
    fn push_readings(&mut self, Stretch { origin, device, times, readings }: &Stretch) {
        let formulas = &mut self.state.census.formulas;
        if formulas.has_metrics() {
            let scope = match (device, origin.process) {
                (Some(_), _) => Scope::Device,
                (None, Some(_)) => Scope::Process,
                (None, None) => Scope::Host,
            };
            let operands: Vec<_> = readings.iter().map(|reading| operand(reading, *device)).collect();
            let stretch = counting::Stretch { origin, scope, times: times.clone() };
            formulas.push_derived(&mut self.rows, &stretch, &operands, false);
        }
        let Telemetry { texts, latest, latest_since, .. } = &mut self.telemetry;
        let repeat = self.job.settings.keep_last.map_or(REPEAT_EVERY, |kept| REPEAT_EVERY.min(kept.0 / 2));
        if times.end.since(*latest_since) > repeat.as_nanos() as i64 {
            latest.clear();
            *latest_since = times.end;
        }
        for Reading { metric, dimensions, value } in readings {
            let is_level = metric.kind() == Kind::Level;
            let before =
                latest.insert((origin.process, *device, *metric, dimensions.clone()), (*value, times.end));
            if before == Some((*value, times.start)) && (is_level || *value == 0.0) {
                continue;
            }
            let [name, unit, kind, scope] = &texts[*metric as usize];
            self.rows.push(&CounterRow {
                origin,
                tid: None,
                device: *device,
                time_ns: if is_level { times.end.0 } else { times.start.0 },
                dur_ns: (!is_level).then(|| times.end.since(times.start)),
                name,
                dimensions: &dimensions.clone().map_or(Text::NULL, Text::from),
                value: Some(*value),
                unit,
                kind,
                scope,
                correlation: None,
                region: &Text::NULL,
                coverage: None,
            });
        }
    }
}

fn operand(Reading { metric, dimensions, value }: &Reading, device: Option<i64>) -> derive::Reading {
    let pairs: Option<serde_json::Map<_, _>> =
        dimensions.as_ref().and_then(|json| serde_json::from_str(json).ok());
    let coordinate = |at: &serde_json::Value| {
        at.as_u64().map_or_else(|| at.as_str().unwrap_or_default().into(), Coordinate::Index)
    };
    let dimensions = pairs.iter().flatten().map(|(name, at)| (name.as_str(), coordinate(at))).collect();
    derive::Reading { dimensions, device, ..derive::Reading::new(metric.name(), Some(*value)) }
}

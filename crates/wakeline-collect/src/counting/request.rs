//! From the settings to what can be counted here. It is worked out before the job starts.

use super::Formulas;
use crate::control::is_enabled;
use crate::diagnostics::Diagnostic;
use crate::gpu_counting::{AmdNames, Link, Wanted, is_gpu_counter};
use anyhow::{Result, bail, ensure};
use wakeline_counters::cpu::{self, Plan};
use wakeline_counters::derive::{Catalogue, Metrics, Operand};
use wakeline_counters::telemetry;
use wakeline_gpu::counters::portable;
use wakeline_settings::{GpuApi, Settings};
use wakeline_spool::Channel;

pub struct Request {
    pub formulas: Formulas,
    pub trigger: Option<cpu::Trigger>,
    pub gpu: wakeline_gpu::Request,
    pub gpu_link: Option<Link>,
    /// What the trace must say of it.
    pub notes: Vec<(Diagnostic, String)>,
}

struct Known<'a>(AmdNames<'a>);

fn is_telemetry(name: &str) -> bool {
    telemetry::names().any(|known| known.eq_ignore_ascii_case(name))
}

impl Catalogue for Known<'_> {
    fn operand(&self, name: &str) -> Option<Operand> {
        let of_cpu = || Operand {
            dimensions: Some(Vec::new()),
            is_unavailable: cpu::check(name).is_err(),
            ..Operand::default()
        };
        let of_gpu = || Operand { dimensions: Some(Vec::new()), ..Operand::default() };
        let other =
            || is_gpu_counter(name).then(of_gpu).or_else(|| is_telemetry(name).then(Operand::default));
        cpu::is_known(name).then(of_cpu).or_else(other).or_else(|| self.0.operand(name))
    }

    fn architecture(&self) -> Option<String> {
        self.0.architecture()
    }

    fn nearest(&self, name: &str) -> Option<String> {
        let is_near = |known: &&str| strsim::damerau_levenshtein(known, &name.to_lowercase()) <= 3;
        telemetry::names()
            .chain(portable::names())
            .find(is_near)
            .map(Into::into)
            .or_else(|| {
                self.0.known().find(|known| strsim::damerau_levenshtein(known, name) <= 2).map(Into::into)
            })
            .or_else(|| cpu::nearest(name))
    }
}

impl Request {
    pub fn new(settings: &Settings, has_launcher: bool) -> Result<Self> {
        let wanted: Vec<String> =
            settings.counters.iter().chain(&settings.gpu_counters).map(|name| name.0.clone()).collect();
        let known = Known(AmdNames::new(&settings.derive.0));
        let metrics = Metrics::new(&settings.derive.0, &wanted, &known)?;
        if let Some(name) = settings
            .counters
            .iter()
            .find(|name| is_gpu_counter(&name.0) && known.is_of_gpu(&name.0) && !metrics.defines(&name.0))
        {
            bail!("{} is a counter of the GPU\nhint: name it in --gpu-counters", name.0);
        }
        let mut names: Vec<String> = wanted.into_iter().filter(|name| !metrics.defines(name)).collect();
        let mut together = Vec::new();
        for (metric, inputs) in metrics.each() {
            let inputs: Vec<String> = inputs.iter().map(|input| input.name.clone()).collect();
            check_one_source(metric, &inputs, &known)?;
            for input in &inputs {
                if !names.iter().any(|name| name.eq_ignore_ascii_case(input)) {
                    names.push(input.clone());
                }
            }
            together.extend(Some(inputs).filter(|inputs| !inputs.iter().any(|input| known.is_of_gpu(input))));
        }
        let of_gpu = Wanted::new(settings, take_gpu_names(&mut names, settings, &metrics, &known), &known.0)?;
        let mut absent = Vec::new();
        names.retain(|name| {
            let cause = match () {
                _ if metrics.is_only_in_file(name) => Some(
                    "it is an AMD GPU's counter, and rocprofiler-sdk shows no GPU here that has it".into(),
                ),
                _ if !is_telemetry(name) => return true,
                _ if !is_enabled(settings, Channel::Telemetry) => Some("telemetry is disabled".into()),
                _ => telemetry::why_absent(name),
            };
            absent.extend(cause.map(|cause| (name.clone(), cause)));
            false
        });
        ensure!(
            !settings.region_counters.0 || !names.is_empty() || !absent.is_empty(),
            "--region-counters has no counter to read\nhint: name some, as in `--counters page-faults,task-clock`"
        );
        let plan = Plan::new(&names, &together)?;
        absent.extend(plan.unavailable.iter().map(|(name, refusal)| (name.clone(), refusal.to_string())));

        let mut notes: Vec<_> =
            absent.iter().map(|(name, cause)| unavailable(format!("count {name}"), cause)).collect();
        for (metric, inputs) in metrics.each() {
            let missing = absent
                .iter()
                .find(|(name, _)| inputs.iter().any(|input| input.name.eq_ignore_ascii_case(name)));
            notes.extend(
                missing.map(|(name, _)| unavailable(format!("derive {metric}"), &format!("it needs {name}"))),
            );
        }
        let mut user_only = plan.user_only.clone();
        let trigger = match settings.sample_on.as_deref().map(|text| (text, cpu::sampling_trigger(text))) {
            None => None,
            Some(_) if !crate::samples::is_wanted(settings) => {
                bail!(
                    "--sample-on needs stack samples, which are switched off\nhint: leave out `--disable samples` and `--sample-rate 0`"
                )
            }
            Some((text, trigger)) => trigger?
                .inspect_err(|cause| {
                    notes.push(unavailable(format!("sample on {text}, so the clock is used"), cause))
                })
                .ok(),
        };
        user_only.extend(
            trigger.iter().filter(|trigger| trigger.is_user_only).map(|trigger| trigger.name.clone()),
        );
        if !user_only.is_empty() {
            notes.push((
                Diagnostic::UserSpaceOnly,
                format!("Only user space is counted in {}", user_only.join(", ")),
            ));
        }
        for set in &plan.apart {
            notes.push((
                Diagnostic::Multiplexed,
                format!("{} do not fit in one group, and take turns", set.join(", ")),
            ));
        }
        let gpu = wakeline_gpu::Request {
            records_every_call: settings.gpu_api == GpuApi::All,
            samples_pcs: settings.gpu_pc_sampling.0,
            kernel_counters: of_gpu.of_kernels(),
            kernels: settings.kernels.as_ref().map(|pattern| pattern.as_str().into()),
            kernel_launches: settings.kernel_launches.map(|span| [span.first, span.last]),
        };
        let gpu_link = of_gpu.prepare(has_launcher, &mut notes)?;
        Ok(Self { formulas: Formulas::new(plan, metrics), trigger, gpu, gpu_link, notes })
    }
}

impl Known<'_> {
    fn is_of_gpu(&self, name: &str) -> bool {
        !cpu::is_known(name) && (is_gpu_counter(name) || self.0.has(name))
    }
}

/// Each once, with whatever else `--gpu-counters` names that nothing here accounts for.
fn take_gpu_names(
    names: &mut Vec<String>,
    settings: &Settings,
    metrics: &Metrics,
    known: &Known,
) -> Vec<String> {
    let is_listed = |name: &str| settings.gpu_counters.iter().any(|listed| listed.0 == name);
    let is_for_gpu = |name: &mut String| {
        known.is_of_gpu(name) || is_listed(name) && !is_telemetry(name) && !metrics.is_only_in_file(name)
    };
    let mut taken: Vec<String> = Vec::new();
    for name in names.extract_if(.., is_for_gpu) {
        if !taken.iter().any(|earlier| earlier.eq_ignore_ascii_case(&name)) {
            taken.push(name);
        }
    }
    taken
}

fn unavailable(aim: String, cause: &str) -> (Diagnostic, String) {
    (Diagnostic::CounterUnavailable, format!("Cannot {aim}: {}", cause.trim_end_matches('.')))
}

/// Counters, a process's telemetry and the host's are each read at their own moments.
fn check_one_source(metric: &str, inputs: &[String], known: &Known) -> Result<()> {
    let source = |name: &str| is_telemetry(name).then(|| name.split('.').next().map(str::to_lowercase));
    let source = |name: &str| (known.is_of_gpu(name), source(name));
    match inputs.iter().find(|input| source(input) != source(&inputs[0])) {
        Some(other) => bail!(
            "{metric} mixes {} with {other}, and they are not read together\n\
             hint: use only CPU counters, only GPU counters, or only `process.`, `host.` or `gpu.` telemetry in one metric",
            inputs[0]
        ),
        None => Ok(()),
    }
}

//! From the settings to the GPU counters that are read, before the job starts.

use super::{AmdNames, Link, Order, Reply};
use crate::control::is_enabled;
use crate::diagnostics::Diagnostic;
use anyhow::{Result, bail, ensure};
use wakeline_amd::counters::name::{Name, is_word};
use wakeline_counters::cpu;
use wakeline_gpu::counters::{Mode, Refusal, portable};
use wakeline_settings::{GpuCounterMode, Settings};
use wakeline_spool::Channel;

/// A portable name or one of NVIDIA's, as far as can be told with no GPU.
pub fn is_gpu_counter(name: &str) -> bool {
    portable::find(name).is_some() || wakeline_nvidia::counters::looks_like_metric(name)
}

pub struct Wanted {
    names: Vec<String>,
    mode: Mode,
}

impl Wanted {
    /// `names` are those of `--gpu-counters`, and the inputs of metrics.
    pub fn new(settings: &Settings, names: Vec<String>, amd: &AmdNames) -> Result<Self> {
        names.iter().try_for_each(|name| Name::parse(name).map(drop).map_err(mistake))?;
        // Such as `VALUBusy`. A GPU will say, if there is one.
        let could_be_amds =
            |name: &str| is_word(name) && name.starts_with(char::is_uppercase) && !cpu::is_known(name);
        if let Some(name) =
            names.iter().find(|name| !is_gpu_counter(name) && !could_be_amds(name) && !amd.has(name))
        {
            ensure!(!cpu::is_known(name), "{name} is a counter of the CPU\nhint: name it in --counters");
            // With a GPU at hand, the suggestion can be one of its own names.
            let survey = super::survey(true);
            let known = survey.entries.iter().map(|entry| entry.name.as_str());
            return Err(mistake(Refusal::misspelt(name, known.chain(portable::names()))));
        }
        let mode =
            if settings.gpu_counter_mode == GpuCounterMode::Kernel { Mode::Kernel } else { Mode::Device };
        match (mode, settings.kernel_launches) {
            (Mode::Device, Some(_)) => bail!(
                "--kernel-launches chooses launches for kernel mode\n\
                 hint: add `--gpu-counter-mode kernel`, and name some --gpu-counters"
            ),
            (Mode::Device, None) => {}
            _ if names.is_empty() => bail!(
                "kernel mode has no counter to read\nhint: name some, as in `--gpu-counters gpu.instructions`"
            ),
            (_, Some(span)) if span.last == 0 => {
                bail!(
                    "--kernel-launches 0 is no launch\nhint: the first is 1, as in `--kernel-launches 1..10`"
                )
            }
            _ if !is_enabled(settings, Channel::Gpu) => {
                bail!("kernel mode needs GPU tracing, which is disabled\nhint: leave out `--disable gpu`")
            }
            _ => {}
        }
        if settings.gpu_pc_sampling.0 {
            ensure!(
                names.is_empty(),
                "GPU counters and --gpu-pc-sampling need the same hardware\n\
                 hint: use each in a run of its own; --gpu-counters and --derive both ask for counters"
            );
            ensure!(
                is_enabled(settings, Channel::Gpu),
                "--gpu-pc-sampling needs GPU tracing, which is disabled\nhint: leave out `--disable gpu`"
            );
        }
        Ok(Self { names, mode })
    }

    /// Those that the program reads itself.
    pub fn of_kernels(&self) -> Vec<String> {
        if self.mode == Mode::Kernel { self.names.clone() } else { Vec::new() }
    }

    /// Checks the names against the GPUs. Gives the link if it has devices to sample.
    pub fn prepare(self, has_launcher: bool, notes: &mut Vec<(Diagnostic, String)>) -> Result<Option<Link>> {
        let (Self { names, mode }, unavailable) = (self, Diagnostic::GpuCountersUnavailable);
        if names.is_empty() {
            return Ok(None);
        }
        if !has_launcher {
            // The job may well run on another host, with other GPUs.
            let cause =
                || (Diagnostic::NoLauncher, "Without a launcher no GPU's counters are sampled".into());
            notes.extend((mode == Mode::Device).then(cause));
            return Ok(None);
        }
        let all = names.join(", ");
        let started = Link::start().map_err(|refusal| notes.push((unavailable, refusal.sentence(&all))));
        let Ok(mut link) = started else { return Ok(None) };
        link.order(&Order::Prepare { names, mode });
        let mut is_holding = false;
        for reply in link.take() {
            match reply {
                Reply::Mistake(refusal) => return Err(mistake(refusal)),
                Reply::Unavailable(cause) => notes.push((unavailable, cause)),
                Reply::Lost(cause) => notes.push((Diagnostic::GpuCountersLost, cause)),
                Reply::Holding => is_holding = true,
                _ => {}
            }
        }
        if !is_holding {
            link.end_server();
        }
        Ok(is_holding.then_some(link))
    }
}

fn mistake(Refusal { cause, hint }: Refusal) -> anyhow::Error {
    anyhow::anyhow!("{cause}\nhint: {hint}")
}

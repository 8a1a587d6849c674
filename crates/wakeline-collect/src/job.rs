//! Setting up a recording: the trace's folder, the spool, and the variables that load Wakeline.

use crate::clock::Clock;
use crate::collector::Collector;
use crate::control::{gate_of, is_enabled, plan_of};
use crate::counting::{Formulas, Request};
use crate::diagnostics::Diagnostic;
use crate::spool::{SpoolFile, SpoolFolder};
use crate::{Libraries, trace_folder};
use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use wakeline_settings::{OutputName, Settings};
use wakeline_spool::{Channel, SPOOL_VARIABLE, rank_from};
use wakeline_trace::manifest::Manifest;
use wakeline_trace::tables::Origin;

/// Variables that hold one library each, and what is not recorded if another tool has them.
const CUDA_INJECTION: (&str, &str) = ("CUDA_INJECTION64_PATH", "CUDA work is");
const NVTX_INJECTION: (&str, &str) = ("NVTX_INJECTION64_PATH", "NVTX ranges are");

/// Variables that hold a list, with what may part its entries. We write the first of those.
const LISTS: [(&str, &str); 2] = [("LD_PRELOAD", ": "), (HSA_TOOLS, " ")];
const HSA_TOOLS: &str = "HSA_TOOLS_LIB";

pub struct Options {
    pub settings: Settings,
    pub force: bool,
}

/// What never changes about a recording on this host. It is kept beside the spool.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub trace: OsString,
    pub host: String,
    pub clock: Clock,
    pub chunks: usize,
    pub settings: Settings,
    pub formulas: Formulas,
    pub manifest: Manifest,
    pub has_launcher: bool,
    pub samples_gpus: bool,
    /// Random, so that the `process` keys of different spools do not meet.
    pub first_process: u64,
}

impl Job {
    pub fn trace(&self) -> &Path {
        Path::new(&self.trace)
    }

    /// For rows that concern no one process.
    pub fn origin(&self) -> Origin {
        Origin { host: self.host.as_str().into(), ..Origin::default() }
    }

    pub fn writes_to(&self, trace: &Path) -> bool {
        let identity = |path: &Path| path.metadata().ok().map(|status| (status.dev(), status.ino()));
        identity(trace).is_some() && identity(trace) == identity(self.trace())
    }
}

/// A recording that is ready for its job.
pub struct Recording {
    pub collector: Collector,
    /// As the user gave it.
    pub trace: PathBuf,
    /// What to set in the job's environment.
    pub variables: Vec<(OsString, OsString)>,
}

impl Options {
    /// `command` is empty for a job without a launcher.
    pub fn prepare(&self, command: &[OsString], libraries: &Libraries) -> Result<Recording> {
        let request = Request::new(&self.settings, !command.is_empty())?;
        let libraries = libraries.unpack()?;
        let folder = SpoolFolder::create(self.settings.spool_dir.as_deref())?;
        self.prepare_in(folder.clone(), command, &libraries, request).inspect_err(|_| folder.remove())
    }

    /// A disabled source leaves its runtime to other tools, unless it may have to open the gate.
    fn follows_gpus(&self) -> bool {
        is_enabled(&self.settings, Channel::Gpu) || !self.settings.start.0
    }

    fn injections(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let settings = &self.settings;
        let nvtx = is_enabled(settings, Channel::Regions) || settings.region.is_some();
        self.follows_gpus().then_some(CUDA_INJECTION).into_iter().chain(nvtx.then_some(NVTX_INJECTION))
    }

    fn prepare_in(
        &self,
        folder: SpoolFolder,
        command: &[OsString],
        libraries: &Libraries<PathBuf>,
        Request { formulas, trigger, gpu, gpu_link, notes }: Request,
    ) -> Result<Recording> {
        let mut clock = Clock::start();
        let mut variables: Vec<(OsString, OsString)> = vec![
            ("LD_PRELOAD".into(), libraries.preload.clone().into()),
            (OsStr::from_bytes(SPOOL_VARIABLE.to_bytes()).into(), folder.spool_path().into()),
        ];
        let (taken, free): (Vec<_>, Vec<_>) = self.injections().partition(|(name, _)| {
            std::env::var_os(name).is_some_and(|value| is_other_tool(value.as_bytes()))
        });
        variables.extend(free.into_iter().map(|(name, _)| (name.into(), libraries.cuda.clone().into())));
        variables.extend(self.follows_gpus().then(|| (HSA_TOOLS.into(), libraries.rocm.clone().into())));
        let spool = SpoolFile::create(
            &folder.spool_path(),
            self.settings.spool_size.0,
            gate_of(&self.settings)?,
            plan_of(&self.settings, clock.counts_cycles, !command.is_empty())?,
            &formulas.events(),
            &variables,
            &gpu,
        )?;
        variables.iter_mut().for_each(|(name, value)| keep_other_tools(name, value));

        let trace = match self.settings.output.as_ref().map(expand_output_name).transpose()? {
            Some(trace) => trace_folder::create(&trace, self.force).map(|()| trace)?,
            None => {
                let program = command.first().and_then(|program| Path::new(program).file_name());
                trace_folder::create_numbered(&program.unwrap_or("job".as_ref()).to_string_lossy())?
            }
        };
        clock.anchor();
        let words = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let job = Job {
            manifest: Manifest::new(words, clock.now().0, self.settings.to_json()),
            trace: trace.canonicalize().with_context(|| format!("cannot find {}", trace.display()))?.into(),
            host: crate::recovery::this_host(),
            clock,
            chunks: spool.chunks(),
            settings: self.settings.clone(),
            formulas,
            has_launcher: !command.is_empty(),
            samples_gpus: gpu_link.is_some(),
            first_process: RandomState::new().hash_one(()) >> 12,
        };
        let started = folder.save_job(&job).and_then(|()| Collector::start(folder, spool, job));
        let mut collector = started.inspect_err(|_| trace_folder::clear(&trace))?;
        collector.trigger = trigger;
        collector.gpu_link = gpu_link;
        notes.into_iter().for_each(|(diagnostic, cause)| collector.diagnose(diagnostic, cause));
        for (name, unrecorded) in taken {
            collector.diagnose(
                Diagnostic::VariableInUse,
                format!("{name} names another tool, so {unrecorded} not recorded"),
            );
        }
        Ok(Recording { collector, trace, variables })
    }
}

pub fn expand_output_name(name: &OutputName) -> Result<PathBuf> {
    let rank = rank_from(|variable| std::env::var(variable).ok());
    name.expand(&crate::recovery::this_host(), rank)
        .map_err(|hint| anyhow!("cannot make a name of {name}\nhint: {hint}"))
}

fn keep_other_tools(variable: &OsStr, list: &mut OsString) {
    let Some((_, separators)) = LISTS.iter().find(|(name, _)| variable == *name) else { return };
    let before = std::env::var_os(variable).unwrap_or_default();
    let entries = before.as_bytes().split(|byte| separators.as_bytes().contains(byte));
    for other in entries.filter(|entry| is_other_tool(entry)) {
        list.extend([OsStr::new(&separators[..1]), OsStr::from_bytes(other)]);
    }
}

/// False also for the libraries of a Wakeline further out, which this one takes over from.
fn is_other_tool(library: &[u8]) -> bool {
    Path::new(OsStr::from_bytes(library))
        .file_name()
        .is_some_and(|name| !name.as_bytes().starts_with(b"libwakeline-"))
}

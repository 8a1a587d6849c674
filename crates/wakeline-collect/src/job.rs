//! Setting up a recording: the trace's folder, the spool, and the variables that load Wakeline.

use crate::clock::Clock;
use crate::collector::Collector;
use crate::control::{gate_of, is_enabled, plan_of};
use crate::counting::{Formulas, Request};
use crate::diagnostics::Diagnostic;
use crate::machine::Machine;
use crate::machine::this_host;
use crate::spool::{SpoolFile, SpoolFolder};
use crate::step::meeting::Meeting;
use crate::step::{Step, claim};
use crate::tool::Tools;
use crate::{Libraries, trace_folder};
use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use wakeline_settings::{OutputName, Settings};
use wakeline_spool::{Channel, Plan, RANK_VARIABLES, SPOOL_VARIABLE, STAND_IN_VARIABLE, rank_from};
use wakeline_trace::manifest::{HostState, Manifest};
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
    pub machine: Machine,
    pub clock: Clock,
    pub chunks: usize,
    pub settings: Settings,
    pub formulas: Formulas,
    pub manifest: Manifest,
    pub has_launcher: bool,
    pub samples_gpus: bool,
    /// Those that take records.
    pub tools: Vec<OsString>,
    /// Keeps the `process` keys of different spools apart.
    pub first_process: u64,
    /// If `wakeline run` stands inside a launcher. It is that of the run that made the spool.
    pub membership: Option<Membership>,
}

/// A run's place among those of its step.
#[derive(Clone, Serialize, Deserialize)]
pub struct Membership {
    pub step: Step,
    pub meeting: PathBuf,
    /// Those that had ended, and their collector too, before this run came to the host.
    pub earlier_ranks: Vec<u32>,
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
    pub(crate) fn prepare(
        &self,
        command: &[OsString],
        libraries: &Libraries<PathBuf>,
        membership: Option<Membership>,
    ) -> Result<Recording> {
        let request = Request::new(&self.settings, !command.is_empty())?;
        let folder = SpoolFolder::create(self.settings.spool_dir.as_deref())?;
        self.prepare_in(folder.clone(), command, libraries, request, membership)
            .inspect_err(|_| folder.remove())
    }

    /// `None` for a run that has its trace to itself.
    pub(crate) fn membership(&self) -> Result<Option<Membership>> {
        let Some(mut step) = Step::of_this_process() else { return Ok(None) };
        let (host, name) = (this_host(), self.settings.output.as_ref());
        let output = name.map(expand_output_name).transpose()?;
        if let Some(name) = name {
            let other_rank = name.expand(&host, Some(step.rank ^ 1)).ok();
            let text = name.to_string().replace("%%", "");
            let has_own = |variable: &&str| {
                text.contains(&format!("%env{{{variable}}}"))
                    && std::env::var(variable) == Ok(step.rank.to_string())
            };
            if other_rank != output || text.contains("%pid") || RANK_VARIABLES.iter().any(has_own) {
                return Ok(None);
            }
            if name.expand("", Some(step.rank)).ok() != output {
                (step.size, step.nodes) = (None, Vec::new());
            }
        }
        let meeting =
            Meeting::path_of(&step.key, &host, output.as_deref(), self.settings.spool_dir.as_deref())?;
        Ok(Some(Membership { step, meeting, earlier_ranks: Vec::new() }))
    }

    /// Those that load Wakeline.
    fn own_variables(
        &self,
        folder: &SpoolFolder,
        libraries: &Libraries<PathBuf>,
    ) -> Vec<(OsString, OsString)> {
        let mut variables: Vec<(OsString, OsString)> = vec![
            ("LD_PRELOAD".into(), libraries.preload.clone().into()),
            (OsStr::from_bytes(SPOOL_VARIABLE.to_bytes()).into(), folder.spool_path().into()),
        ];
        let free = self.injections().filter(|(name, _)| !names_other_tool(name));
        variables.extend(free.map(|(name, _)| (name.into(), libraries.cuda.clone().into())));
        variables.extend(self.follows_gpus().then(|| (HSA_TOOLS.into(), libraries.rocm.clone().into())));
        variables.extend(std::env::var_os(STAND_IN_VARIABLE).map(|tools| (STAND_IN_VARIABLE.into(), tools)));
        variables
    }

    pub(crate) fn variables_for_command(
        &self,
        folder: &SpoolFolder,
        libraries: &Libraries<PathBuf>,
    ) -> Vec<(OsString, OsString)> {
        let mut variables = self.own_variables(folder, libraries);
        variables.iter_mut().for_each(|(name, value)| keep_other_tools(name, value));
        variables
    }

    fn make_trace(&self, command: &[OsString], manifest: &Manifest, step: Option<&Step>) -> Result<PathBuf> {
        match (self.settings.output.as_ref().map(expand_output_name).transpose()?, step) {
            (Some(trace), Some(step)) => claim::named(&trace, step, manifest, self.force).map(|()| trace),
            (Some(trace), None) => trace_folder::create(&trace, self.force).map(|()| trace),
            (None, Some(step)) => claim::by_default(step, manifest),
            (None, None) => {
                let program = command.first().and_then(|program| Path::new(program).file_name());
                trace_folder::create_numbered(&program.unwrap_or("job".as_ref()).to_string_lossy())
            }
        }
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
        mut membership: Option<Membership>,
    ) -> Result<Recording> {
        let tools = Tools::check(&self.settings.tool)?;
        let tool_count = tools.offer_to_program(&folder)?;
        let mut clock = Clock::start();
        let spool = SpoolFile::create(
            &folder.spool_path(),
            self.settings.spool_size.0,
            gate_of(&self.settings)?,
            Plan { tool_count, ..plan_of(&self.settings, clock.counts_cycles, !command.is_empty())? },
            &formulas.events(),
            &self.own_variables(&folder, libraries),
            &gpu,
        )?;
        let variables = self.variables_for_command(&folder, libraries);

        let words = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let mut manifest = Manifest::new(words, clock.now().0, self.settings.to_json());
        let step = membership.as_ref().map(|membership| membership.step.clone());
        if let Some(step) = &step {
            (manifest.ranks, manifest.nodes) = (step.size, step.nodes.clone());
        }
        let trace = self.make_trace(command, &manifest, step.as_ref())?;
        let host = this_host();
        if let Some(membership) = &mut membership {
            membership.earlier_ranks =
                HostState::read(&trace, &host).map(|state| state.ranks).unwrap_or_default();
        }
        clock.anchor();
        let job = Job {
            machine: Machine::here(membership.is_some()),
            manifest,
            trace: trace.canonicalize().with_context(|| format!("cannot find {}", trace.display()))?.into(),
            host,
            clock,
            chunks: spool.chunks(),
            settings: self.settings.clone(),
            formulas,
            has_launcher: !command.is_empty(),
            samples_gpus: gpu_link.is_some(),
            tools: tools.paths_in_collector(),
            first_process: step
                .as_ref()
                .and_then(Step::first_process)
                .unwrap_or(RandomState::new().hash_one(()) >> 12),
            membership,
        };
        let started = folder.save_job(&job).and_then(|()| Collector::start(folder, spool, job));
        let mut collector = started.inspect_err(|_| match step {
            // The other hosts' share is not ours to remove.
            Some(_) => _ = std::fs::remove_file(trace_folder::reserve_path(&trace, &this_host())),
            None => trace_folder::clear(&trace),
        })?;
        collector.trigger = trigger;
        collector.gpu_link = gpu_link;
        if !command.is_empty() {
            collector.start_tools(tools);
        }
        notes.into_iter().for_each(|(diagnostic, cause)| collector.diagnose(diagnostic, cause));
        for (name, unrecorded) in self.injections().filter(|(name, _)| names_other_tool(name)) {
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
    name.expand(&this_host(), rank).map_err(|hint| anyhow!("cannot make a name of {name}\nhint: {hint}"))
}

fn keep_other_tools(variable: &OsStr, list: &mut OsString) {
    let Some((_, separators)) = LISTS.iter().find(|(name, _)| variable == *name) else { return };
    let before = std::env::var_os(variable).unwrap_or_default();
    let entries = before.as_bytes().split(|byte| separators.as_bytes().contains(byte));
    for other in entries.filter(|entry| is_other_tool(entry)) {
        list.extend([OsStr::new(&separators[..1]), OsStr::from_bytes(other)]);
    }
}

fn names_other_tool(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| is_other_tool(value.as_bytes()))
}

/// False also for the libraries of a Wakeline further out, which this one takes over from.
fn is_other_tool(library: &[u8]) -> bool {
    Path::new(OsStr::from_bytes(library))
        .file_name()
        .is_some_and(|name| !name.as_bytes().starts_with(b"libwakeline-"))
}

//! Setting up a recording: the trace's folder, the spool, and the variables that load Wakeline.

use crate::clock::Clock;
use crate::collector::Collector;
use crate::diagnostics::Diagnostic;
use crate::spool::{SpoolFile, SpoolFolder};
use crate::{Libraries, trace_folder};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use wakeline_spool::SPOOL_VARIABLE;
use wakeline_trace::manifest::Manifest;

/// Variables that hold one library each, and what is not recorded if another tool has them.
const INJECTIONS: [(&str, &str); 2] =
    [("CUDA_INJECTION64_PATH", "CUDA work is"), ("NVTX_INJECTION64_PATH", "NVTX ranges are")];

pub struct Options {
    /// A numbered folder in the current one, if none is given.
    pub trace: Option<PathBuf>,
    pub force: bool,
    pub follows_children: bool,
    pub spool_place: Option<PathBuf>,
    pub spool_bytes: u64,
}

/// What never changes about a recording on this host. It is kept beside the spool.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub trace: OsString,
    pub host: String,
    pub clock: Clock,
    pub chunks: usize,
    pub follows_children: bool,
    pub has_launcher: bool,
    /// Random, so that the `process` keys of different spools do not meet.
    pub first_process: u64,
}

impl Job {
    pub fn trace(&self) -> &Path {
        Path::new(&self.trace)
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
        let libraries = libraries.unpack()?;
        let folder = SpoolFolder::create(self.spool_place.as_deref())?;
        self.prepare_in(folder.clone(), command, &libraries).inspect_err(|_| folder.remove())
    }

    fn prepare_in(
        &self,
        folder: SpoolFolder,
        command: &[OsString],
        libraries: &Libraries<PathBuf>,
    ) -> Result<Recording> {
        let mut clock = Clock::start();
        let mut variables: Vec<(OsString, OsString)> = vec![
            ("LD_PRELOAD".into(), libraries.preload.clone().into()),
            (OsStr::from_bytes(SPOOL_VARIABLE.to_bytes()).into(), folder.spool_path().into()),
        ];
        let (taken, free): (Vec<_>, Vec<_>) = INJECTIONS.into_iter().partition(|(name, _)| {
            std::env::var_os(name).is_some_and(|value| is_other_tool(value.as_bytes()))
        });
        variables.extend(free.into_iter().map(|(name, _)| (name.into(), libraries.cuda.clone().into())));
        let spool = SpoolFile::create(
            &folder.spool_path(),
            self.spool_bytes,
            clock.counts_cycles,
            self.follows_children,
            &variables,
        )?;
        for other in
            std::env::var_os("LD_PRELOAD").unwrap_or_default().as_bytes().split(|byte| b": ".contains(byte))
        {
            if is_other_tool(other) {
                variables[0].1.extend([OsStr::new(":"), OsStr::from_bytes(other)]);
            }
        }

        let trace = match &self.trace {
            Some(trace) => trace_folder::create(trace, self.force).map(|()| trace.clone())?,
            None => {
                let program = command.first().and_then(|program| Path::new(program).file_name());
                trace_folder::create_numbered(&program.unwrap_or("job".as_ref()).to_string_lossy())?
            }
        };
        clock.anchor();
        let job = Job {
            trace: trace.canonicalize().with_context(|| format!("cannot find {}", trace.display()))?.into(),
            host: crate::recovery::this_host(),
            clock,
            chunks: spool.chunks(),
            follows_children: self.follows_children,
            has_launcher: !command.is_empty(),
            first_process: RandomState::new().hash_one(()) >> 12,
        };
        let start = || {
            let words = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
            let manifest = Manifest::new(words, job.clock.now().0);
            folder.save_job(&job)?;
            let collector = Collector::start(folder, spool, job)?;
            // Last, so that a folder with a manifest always opens.
            manifest.write(&trace)?;
            anyhow::Ok(collector)
        };
        let mut collector = start().inspect_err(|_| trace_folder::clear(&trace))?;
        for (name, unrecorded) in taken {
            collector.diagnose(
                Diagnostic::VariableInUse,
                format!("{name} names another tool, so {unrecorded} not recorded"),
            );
        }
        Ok(Recording { collector, trace, variables })
    }
}

/// False also for the libraries of a Wakeline further out, which this one takes over from.
fn is_other_tool(library: &[u8]) -> bool {
    Path::new(OsStr::from_bytes(library))
        .file_name()
        .is_some_and(|name| !name.as_bytes().starts_with(b"libwakeline-"))
}

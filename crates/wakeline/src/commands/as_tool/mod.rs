//! Standing in for another tool: its options come in through a dialect, and its files go out.

mod destination;
mod dftracer;
mod excerpt;
mod omnitrace;
mod output;
mod papi;
mod placeholders;
mod processes;
mod rocprof;
mod rocprofv3;
mod session;

use super::streams::print;
use anyhow::{Result, anyhow};
use std::ffi::{OsStr, OsString};
use std::path::Path;
use wakeline_counters::cpu;
use wakeline_settings::dialects::papi::CpuCounters;
use wakeline_settings::dialects::{self, Arguments, Dialect};

type Execute = fn(Arguments) -> Result<()>;

const TOOLS: &[(Dialect, Execute)] = &[
    (dialects::rocprofv3::DIALECT, rocprofv3::execute),
    (dialects::rocprof::DIALECT, rocprof::execute),
    (dialects::omnitrace::DIALECT, omnitrace::execute),
    (dialects::dftracer::DIALECT, dftracer::execute),
    (dialects::papi::DIALECT, papi::execute),
];

const CPU_COUNTERS: CpuCounters =
    CpuCounters { is_known: cpu::is_known, works_here: |name| cpu::check(name).is_ok() };

fn names() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().flat_map(|(dialect, _)| dialect.names).copied()
}

/// Takes another tool's options and variables, and writes its files
///
/// A link to `wakeline` that has the tool's name does the same. Wakeline's own trace is kept only if
/// WAKELINE_OUTPUT names a folder for it.
#[derive(clap::Args)]
pub struct As {
    /// The tool to stand in for
    #[arg(value_parser = names().collect::<Vec<_>>())]
    tool: String,

    /// That tool's options, and the program to record
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl As {
    /// If this process was called by a tool's name, or as `wakeline as TOOL`. All that follows is the
    /// tool's, also the `--` and `--help` that clap would take for itself.
    pub fn of_this_process() -> Option<Self> {
        let known = |word: &OsStr| names().find(|name| word == *name);
        let mut words = std::env::args_os();
        let tool = match Path::new(&words.next()?).file_name().and_then(known) {
            Some(tool) => tool,
            None => words.next().filter(|word| word == "as").and_then(|_| known(&words.next()?))?,
        };
        Some(Self { tool: tool.into(), arguments: words.collect() })
    }

    pub fn execute(self) -> Result<()> {
        let mut each = TOOLS.iter().flat_map(|tool| tool.0.names.iter().map(move |name| (*name, tool)));
        let (name, (dialect, execute)) =
            each.find(|(name, _)| *name == self.tool).ok_or_else(|| anyhow!("{} is unknown", self.tool))?;
        let arguments = Arguments::parse(name, dialect, self.arguments)?;
        let version = format!("Wakeline {}, standing in for {name}", env!("CARGO_PKG_VERSION"));
        if arguments.has("--help") {
            print(|out| Ok(write!(out, "{version}\n\n{}", arguments.help())?))
        } else if arguments.has("--version") {
            print(|out| Ok(writeln!(out, "{version}")?))
        } else {
            execute(arguments)
        }
    }
}

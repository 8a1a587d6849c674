//! A file for each command.

mod as_tool;
mod collect;
mod ctl;
mod dask;
mod diff;
mod doctor;
mod env;
mod export;
mod import;
mod list;
mod manuals;
mod query;
mod reading;
mod recording;
mod report;
mod run;
mod sdk;
mod settings;
mod streams;

pub use as_tool::As;
pub use run::mark_command;

/// The status of `run` and `as` when Wakeline itself fails.
pub const RUN_FAILED: u8 = 125;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(run::Run),
    Report(report::Report),
    Query(query::Query),
    Export(export::Export),
    Import(import::Import),
    Diff(diff::Diff),
    Ctl(ctl::Ctl),
    Env(env::Env),
    Collect(collect::Collect),
    List(list::List),
    Doctor(doctor::Doctor),
    Sdk(sdk::Sdk),
    As(As),
    #[command(name = wakeline_collect::SERVER_COMMAND, hide = true)]
    ServeGpuCounters,
    #[command(name = wakeline_collect::TOOL_COMMAND, hide = true)]
    ServeTool {
        library: std::path::PathBuf,
    },
    #[command(name = dask::WORKER_COMMAND, hide = true)]
    TallyHost(dask::TallyHost),
    #[command(hide = true)]
    WriteManuals(manuals::WriteManuals),
}

impl Command {
    pub fn execute(self) -> anyhow::Result<()> {
        match self {
            Self::Run(command) => command.execute(),
            Self::Report(command) => command.execute(),
            Self::Query(command) => command.execute(),
            Self::Export(command) => command.execute(),
            Self::Import(command) => command.execute(),
            Self::Diff(command) => command.execute(),
            Self::Env(command) => command.execute(),
            Self::Collect(command) => command.execute(),
            Self::Ctl(command) => command.execute(),
            Self::List(command) => command.execute(),
            Self::Doctor(command) => command.execute(),
            Self::Sdk(command) => command.execute(),
            Self::As(command) => command.execute(),
            Self::TallyHost(command) => command.execute(),
            Self::ServeTool { library } => wakeline_collect::serve_tool(&library, list::for_tools),
            Self::WriteManuals(command) => command.execute(),
            Self::ServeGpuCounters => wakeline_collect::serve_gpu_counters(),
        }
    }
}

//! A file for each command.

mod collect;
mod ctl;
mod dask;
mod diff;
mod doctor;
mod env;
mod export;
mod list;
mod query;
mod reading;
mod recording;
mod report;
mod run;
mod settings;

/// The status of `run` when Wakeline itself fails.
pub const RUN_FAILED: u8 = 125;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(run::Run),
    Report(report::Report),
    Query(query::Query),
    Export(export::Export),
    Diff(diff::Diff),
    Ctl(ctl::Ctl),
    Env(env::Env),
    Collect(collect::Collect),
    List(list::List),
    Doctor(doctor::Doctor),
    #[command(name = wakeline_collect::SERVER_COMMAND, hide = true)]
    ServeGpuCounters,
    #[command(name = dask::WORKER_COMMAND, hide = true)]
    TallyHost(dask::TallyHost),
}

impl Command {
    pub fn execute(self) -> anyhow::Result<()> {
        match self {
            Self::Run(command) => command.execute(),
            Self::Report(command) => command.execute(),
            Self::Query(command) => command.execute(),
            Self::Export(command) => command.execute(),
            Self::Diff(command) => command.execute(),
            Self::Env(command) => command.execute(),
            Self::Collect(command) => command.execute(),
            Self::Ctl(command) => command.execute(),
            Self::List(command) => command.execute(),
            Self::Doctor(command) => command.execute(),
            Self::TallyHost(command) => command.execute(),
            Self::ServeGpuCounters => wakeline_collect::serve_gpu_counters(),
        }
    }
}

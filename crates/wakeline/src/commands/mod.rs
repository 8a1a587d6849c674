//! A file for each command.

mod export;
mod query;
mod reading;
mod report;

#[derive(clap::Subcommand)]
pub enum Command {
    Report(report::Report),
    Query(query::Query),
    Export(export::Export),
}

impl Command {
    pub fn execute(self) -> anyhow::Result<()> {
        match self {
            Self::Report(command) => command.execute(),
            Self::Query(command) => command.execute(),
            Self::Export(command) => command.execute(),
        }
    }
}

//! A file for each command.

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn execute(self) -> anyhow::Result<()> {
        match self {}
    }
}

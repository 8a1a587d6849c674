//! Man pages and shell completions for the packages, made from the definitions that parse the command line.

use anyhow::Context;
use clap::{Command, CommandFactory};
use clap_complete::{Generator, Shell};
use std::io;
use std::path::{Path, PathBuf};

/// Where each shell looks, under `share`.
const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "wakeline"),
    (Shell::Zsh, "zsh/site-functions", "_wakeline"),
    (Shell::Fish, "fish/vendor_completions.d", "wakeline.fish"),
];

/// Writes man pages and shell completions under PREFIX/share
#[derive(clap::Args)]
pub struct WriteManuals {
    prefix: PathBuf,
}

impl WriteManuals {
    pub fn execute(self) -> anyhow::Result<()> {
        let share = self.prefix.join("share");
        write(&share).with_context(|| format!("cannot write under {}", share.display()))
    }
}

fn write(share: &Path) -> io::Result<()> {
    let folder = |name| {
        let path = share.join(name);
        std::fs::create_dir_all(&path).map(|()| path)
    };
    let mut command = public_commands();
    clap_mangen::generate_to(command.clone(), folder("man/man1")?)?;
    command.build();
    for (shell, place, name) in COMPLETIONS {
        let mut script = Vec::new();
        shell.generate(&command, &mut script);
        std::fs::write(folder(place)?.join(name), script)?;
    }
    Ok(())
}

/// The completions would offer hidden commands too.
fn public_commands() -> Command {
    let all = crate::Cli::command();
    Command::new(all.get_name().to_owned())
        .bin_name(all.get_name().to_owned())
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .subcommand_required(true)
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()))
}

//! A flag for each row of the table of settings.

use super::streams::warn;
use clap::{Arg, ArgAction, ArgMatches, value_parser};
use std::ffi::OsString;
use std::path::PathBuf;
use wakeline_settings::{CONFIG_VARIABLE, Resolved, SETTINGS, Setting};

const HEADING: &str = "Settings (each is also a WAKELINE_* variable and a key in wakeline.toml)";

pub struct SettingFlags(ArgMatches);

impl SettingFlags {
    pub fn resolve(&self) -> anyhow::Result<Resolved> {
        let config = self.0.get_one::<PathBuf>("config").map(PathBuf::as_path);
        let resolved = wakeline_settings::resolve(config, |setting| {
            let mut words: Vec<_> = self.0.get_many::<OsString>(&setting.name())?.cloned().collect();
            if !setting.is_list {
                words.drain(..words.len() - 1);
            }
            Some(words)
        })?;
        warn(&SETTINGS.iter().filter_map(|setting| self.overridden(setting)).collect::<Vec<_>>());
        warn(&resolved.warnings);
        Ok(resolved)
    }

    /// The last flag wins, so that a wrapper's can be overridden. Whoever gives two names may expect both.
    fn overridden(&self, setting: &Setting) -> Option<String> {
        let mut words =
            self.0.get_many::<OsString>(&setting.name()).filter(|_| setting.is_name && !setting.is_list)?;
        let last = words.next_back().filter(|last| !last.is_empty())?;
        words
            .any(|word| word != last)
            .then(|| format!("--{} takes one value, so only {last:?} counts", setting.name()))
    }
}

impl clap::Args for SettingFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        let config = Arg::new("config")
            .long("config")
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf))
            .help(format!("A TOML or YAML file of settings [default: ${CONFIG_VARIABLE}, else wakeline.toml if there is one]"));
        let flags = SETTINGS.iter().map(|setting| {
            let default = if setting.default.is_empty() {
                String::new()
            } else {
                format!(" [default: {}]", setting.default)
            };
            let is_switch = setting.may_stand_alone();
            Arg::new(setting.name())
                .long(setting.name())
                .short((setting.name() == "output").then_some('o'))
                .value_name(setting.value_name)
                .num_args(if is_switch { 0..=1 } else { 1..=1 })
                .default_missing_value(is_switch.then_some("on"))
                .value_parser(value_parser!(OsString))
                .action(ArgAction::Append)
                .help(format!("{}{default}", setting.help))
                .help_heading(HEADING)
        });
        command.args_override_self(true).arg(config).args(flags)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

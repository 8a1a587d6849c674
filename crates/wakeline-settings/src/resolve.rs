//! Choosing each setting's value: from a flag, else a variable, else a file, else its default.

use crate::table::{SETTINGS, Setting, Settings};
use crate::{file, nearest};
use anyhow::{Result, anyhow, bail, ensure};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const CONFIG_VARIABLE: &str = "WAKELINE_CONFIG";
/// What may follow the prefix to say where Wakeline is installed. No setting may take these names.
const OF_MODULE_FILES: [&str; 5] = ["DIR", "HOME", "PATH", "ROOT", "VERSION"];
const PREFIX: &str = "WAKELINE_";
/// Set by Wakeline itself, for the job.
const SPOOL_VARIABLE: &str = "WAKELINE_SPOOL";
const DEFAULT_FILE: &str = "wakeline.toml";
const MIN_TRACE_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Default,
    File(PathBuf),
    Variable,
    Flag,
}

pub struct Resolved {
    pub settings: Settings,
    /// In the order of [`SETTINGS`].
    pub origins: Vec<Origin>,
    pub warnings: Vec<String>,
}

/// `flag` gives the values of a setting's flag, if it was used. Every value is checked, also one
/// that a later one replaces.
pub fn resolve(config: Option<&Path>, flag: impl Fn(&Setting) -> Option<Vec<OsString>>) -> Result<Resolved> {
    let mut resolved = Resolved {
        settings: Settings::default(),
        origins: vec![Origin::Default; SETTINGS.len()],
        warnings: Vec::new(),
    };
    let named = config.map(PathBuf::from).or_else(|| variable(CONFIG_VARIABLE).map(PathBuf::from));
    if let Some(path) = named {
        resolved.take_file(&path)?;
    } else if Path::new(DEFAULT_FILE).exists() {
        resolved.take_file(DEFAULT_FILE.as_ref())?;
        // The folder may be anyone's.
        ensure!(
            resolved.settings.tool.is_empty(),
            "{DEFAULT_FILE} in this folder would load a tool, which is native code\nhint: if you trust it, pass --config {DEFAULT_FILE}"
        );
    }
    resolved.check_variable_names()?;
    for (index, setting) in SETTINGS.iter().enumerate() {
        if let Some(word) = variable(&setting.variable()) {
            resolved.take(index, &[word], Origin::Variable)?;
        }
        if let Some(words) = flag(setting) {
            resolved.take(index, &words, Origin::Flag)?;
        }
    }
    resolved.check_ranges()?;
    Ok(resolved)
}

/// Empty is the same as unset. A script saved on Windows leaves a carriage return at the end.
fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name)
        .map(|value| OsStr::from_bytes(value.as_bytes().trim_ascii()).to_owned())
        .filter(|value| !value.is_empty())
}

fn place_of(setting: &Setting, origin: &Origin) -> String {
    match origin {
        Origin::File(path) => format!("{} in {}", setting.name(), path.display()),
        Origin::Variable => setting.variable(),
        Origin::Flag | Origin::Default => format!("--{}", setting.name()),
    }
}

/// The setting that `word` is most like, whether it is close, and whether it is that setting.
fn match_name(word: &str) -> (usize, bool, bool) {
    let word = word.trim().trim_start_matches('-').to_lowercase().replace(['_', ' '], "-");
    let names: Vec<String> = SETTINGS.iter().map(Setting::name).collect();
    let place = |name: &str| names.iter().position(|known| known == name);
    if let Some(index) = place(&word) {
        return (index, true, true);
    }
    let (name, is_close) = nearest(&word, names.iter().map(String::as_str));
    (place(name).unwrap_or(0), is_close, false)
}

impl Resolved {
    fn take(&mut self, index: usize, words: &[OsString], origin: Origin) -> Result<()> {
        let setting = &SETTINGS[index];
        (setting.set)(&mut self.settings, words).map_err(|hint| {
            let value: String = words.join(OsStr::new(",")).to_string_lossy().chars().take(100).collect();
            anyhow!("{} cannot be {value:?}\nhint: {hint}", place_of(setting, &origin))
        })?;
        self.origins[index] = origin;
        Ok(())
    }

    fn take_file(&mut self, path: &Path) -> Result<()> {
        let origin = Origin::File(path.into());
        for (key, value) in file::read(path)? {
            let (index, _, is_known) = match_name(&key);
            let name = SETTINGS[index].name();
            ensure!(
                !value.is_object(),
                "{} has the section {key:?}\nhint: put every key at the top, with no section above it",
                path.display()
            );
            ensure!(
                is_known,
                "{} has the unknown key {key:?}\nhint: did you mean {name}? `wakeline list settings` shows them all",
                path.display()
            );
            ensure!(
                self.origins[index] != origin,
                "{} sets {name} twice\nhint: remove one of the two",
                path.display()
            );
            let is_reread = SETTINGS[index].is_name
                && file::members(&value).iter().any(|member| member.is_number() || member.is_boolean());
            ensure!(
                !is_reread,
                "{name} in {} reads as {value}, which is not a name\nhint: put it in quotes",
                path.display()
            );
            let words = file::words_of(&value)
                .map_err(|hint| anyhow!("{name} in {} is nested\nhint: {hint}", path.display()))?;
            self.take(index, &words, origin.clone())?;
        }
        Ok(())
    }

    /// A slip would record the wrong thing, so it is an error. A name that is like none of ours
    /// may be the user's own, and so may one that module files set.
    fn check_variable_names(&mut self) -> Result<()> {
        for (name, _) in std::env::vars_os() {
            let name = name.to_string_lossy();
            let Some(rest) =
                name.strip_prefix(PREFIX).filter(|_| name != CONFIG_VARIABLE && name != SPOOL_VARIABLE)
            else {
                continue;
            };
            let (index, is_close, _) = match_name(rest);
            let (likely, is_close) = match nearest(rest, [&CONFIG_VARIABLE[PREFIX.len()..]]) {
                (_, true) => (CONFIG_VARIABLE.into(), true),
                _ => (SETTINGS[index].variable(), is_close),
            };
            match likely == name {
                true => {}
                false if is_close && !OF_MODULE_FILES.contains(&rest) => bail!(
                    "{} is not a setting\nhint: did you mean {likely}? Correct it or unset it",
                    name.escape_debug()
                ),
                false => self.warnings.push(format!(
                    "{} is not a setting and is ignored; the nearest is {likely}",
                    name.escape_debug()
                )),
            }
        }
        Ok(())
    }

    fn check_ranges(&self) -> Result<()> {
        let Settings { interval, duration, keep_last, max_size, period, .. } = &self.settings;
        let check = |name: &str, is_fine: bool, need: &str| {
            let index = match_name(name).0;
            ensure!(
                is_fine,
                "{} is out of range\nhint: {need}",
                place_of(&SETTINGS[index], &self.origins[index])
            );
            Ok(())
        };
        check("interval", interval.0 >= Duration::from_millis(1), "give at least 1ms")?;
        check(
            "duration",
            duration.is_none_or(|time| !time.0.is_zero()),
            "give more than zero, or leave it out to record to the end",
        )?;
        check(
            "keep-last",
            keep_last.is_none_or(|time| time.0 >= Duration::from_millis(100)),
            "give at least 100ms",
        )?;
        check(
            "max-size",
            max_size.is_none_or(|size| size.0 >= MIN_TRACE_BYTES),
            "give at least 256KiB, with its unit",
        )?;
        check(
            "period",
            period.iter().rev().skip(1).all(|period| period.repeat != 0),
            "only the last period can repeat for ever",
        )
    }
}

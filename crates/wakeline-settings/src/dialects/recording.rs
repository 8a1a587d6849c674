//! One run of the program, in terms of our settings.

use crate::{Origin, Resolved, SETTINGS, Settings, Source};
use anyhow::{Result, anyhow};
use std::collections::BTreeMap;
use std::ffi::OsString;

/// Rows that the other tool would not have, and that no setting of ours leaves out.
#[derive(Clone, Debug)]
pub enum Omission {
    /// A table, a column, and how the text in that column begins.
    Rows(&'static str, &'static str, &'static str),
    /// I/O on paths that begin with none of these.
    PathsOutside(Vec<String>),
    /// In seconds since the program began.
    SamplesOutside(std::ops::Range<f64>),
}

#[derive(Clone, Default)]
pub struct Recording {
    asked: BTreeMap<&'static str, Vec<OsString>>,
    preferred: BTreeMap<&'static str, OsString>,
    disabled: Vec<Source>,
    /// To set for the program.
    pub variables: Vec<(OsString, OsString)>,
}

impl Recording {
    /// For what the user has asked for by `option`, which an error names. Like a flag, it wins over
    /// `WAKELINE_*`. A list grows with each call.
    pub fn set(&mut self, setting: &'static str, value: &str, option: &str) -> Result<()> {
        let row = &SETTINGS[index_of(setting)];
        (row.set)(&mut Settings::default(), &[value.into()]).map_err(|hint| {
            anyhow!("{option} cannot be used: it gives --{setting} the value {value:?}\nhint: {hint}")
        })?;
        let words = self.asked.entry(setting).or_default();
        if !row.is_list {
            words.clear();
        }
        words.push(value.into());
        Ok(())
    }

    /// For a default of the other tool, which `WAKELINE_*` and `wakeline.toml` replace.
    pub fn prefer(&mut self, setting: &'static str, value: &str) {
        self.preferred.insert(setting, value.into());
    }

    /// By their names in `--disable`. They add to those of `WAKELINE_DISABLE`.
    pub fn disable(&mut self, sources: &[&'static str]) {
        debug_assert!(sources.iter().all(|name| name.parse::<Source>().is_ok()));
        self.disabled.extend(sources.iter().copied().map(Source));
    }

    /// Tells the library in the program to keep that tool's own from working too.
    pub(super) fn stand_in_for(&mut self, tool: &str) {
        self.variables.push(("_WAKELINE_AS".into(), tool.into()));
    }

    pub fn resolve(&self) -> Result<Resolved> {
        let mut resolved = crate::resolve(None, |setting| self.asked.get(&*setting.name()).cloned())?;
        for (setting, value) in &self.preferred {
            let index = index_of(setting);
            if resolved.origins[index] == Origin::Default {
                (SETTINGS[index].set)(&mut resolved.settings, std::slice::from_ref(value))
                    .map_err(anyhow::Error::msg)?;
            }
        }
        for source in &self.disabled {
            if !resolved.settings.disable.contains(source) {
                resolved.settings.disable.push(*source);
            }
        }
        Ok(resolved)
    }
}

fn index_of(name: &str) -> usize {
    SETTINGS.iter().position(|setting| setting.name() == name).expect("a dialect names our settings")
}

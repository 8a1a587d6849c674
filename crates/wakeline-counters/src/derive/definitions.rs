//! Everything that the `derive` setting defines, by name and not yet parsed.

use super::amd_file;
use super::names::{MAX_NAME_BYTES, start_of};
use super::source::{Fault, Source};
use anyhow::{Result, ensure};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub struct Entry {
    pub name: String,
    /// At least one.
    pub definitions: Vec<Definition>,
    /// As `NAME=EXPRESSION`, not in a file.
    pub is_given: bool,
}

pub struct Definition {
    /// Empty for any.
    pub architectures: Vec<String>,
    /// A counter of the hardware has none.
    pub expression: Option<Source>,
}

#[derive(Default)]
pub struct Definitions {
    pub entries: Vec<Entry>,
    /// By the name in lower case. AMD has both LDSBankConflict and LdsBankConflict.
    spellings: HashMap<String, Vec<usize>>,
}

impl Definitions {
    pub fn read(words: &[String]) -> Result<Self> {
        let mut all = Self::default();
        for word in words {
            match word.split_once('=').filter(|_| !is_file(word)) {
                Some((name, text)) => all.give(name.trim(), text.trim())?,
                None => amd_file::read(&path_of(word))?.into_iter().for_each(|entry| all.list(entry)),
            }
        }
        Ok(all)
    }

    fn give(&mut self, name: &str, text: &str) -> Result<()> {
        // As when the name is left out of `select(a, [b=0])`.
        let is_cut_off = name.matches('(').count() > name.matches(')').count();
        ensure!(
            (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) && !is_cut_off,
            "{:?} cannot be the name of a metric\nhint: write NAME=EXPRESSION, with a name of 1 to {MAX_NAME_BYTES} bytes",
            start_of(name)
        );
        ensure!(
            self.given(name).is_none(),
            "the metric {name} is defined twice\nhint: rename or remove one of the two"
        );
        let expression = Some(Source { name: name.into(), text: text.into(), origin: None });
        let definitions = vec![Definition { architectures: Vec::new(), expression }];
        self.push(Entry { name: name.into(), definitions, is_given: true });
        Ok(())
    }

    /// Later definitions come first, so that a file can amend an earlier one.
    fn list(&mut self, entry: Entry) {
        match self.spelled(&entry.name).iter().find(|&&known| self.entries[known].name == entry.name) {
            Some(&known) if self.entries[known].is_given => {}
            Some(&known) => drop(self.entries[known].definitions.splice(..0, entry.definitions)),
            None => self.push(entry),
        }
    }

    fn push(&mut self, entry: Entry) {
        self.spellings.entry(entry.name.to_ascii_lowercase()).or_default().push(self.entries.len());
        self.entries.push(entry);
    }

    fn spelled(&self, name: &str) -> &[usize] {
        self.spellings.get(&name.to_ascii_lowercase()).map_or(&[], Vec::as_slice)
    }

    fn given(&self, name: &str) -> Option<usize> {
        self.spelled(name).iter().copied().find(|&entry| self.entries[entry].is_given)
    }

    pub fn given_names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(|entry| entry.is_given).map(|entry| entry.name.as_str())
    }

    pub fn has_files(&self) -> bool {
        self.entries.iter().any(|entry| !entry.is_given)
    }

    pub fn has(&self, name: &str) -> bool {
        !self.spelled(name).is_empty()
    }

    pub fn are_same(&self, a: &str, b: &str) -> bool {
        a.eq_ignore_ascii_case(b) && self.find(a).ok() == self.find(b).ok()
    }

    pub fn find(&self, name: &str) -> Result<Option<usize>, Fault> {
        let spelled = self.spelled(name);
        let exact = || spelled.iter().copied().find(|&entry| self.entries[entry].name == name);
        match (self.given(name).or_else(exact), spelled) {
            (None, [a, b, ..]) => Err(Fault::new(
                format!("{name} could be {} or {}", self.entries[*a].name, self.entries[*b].name),
                "write it in the letter case of the one that you mean",
            )),
            (found, _) => Ok(found.or(spelled.first().copied())),
        }
    }
}

/// A path may hold `=` too.
pub fn is_file(word: &str) -> bool {
    let lower = word.to_ascii_lowercase();
    (lower.ends_with(".yaml") || lower.ends_with(".yml")) && !word.contains(" //") || path_of(word).is_file()
}

/// No shell has seen a path from a file of settings.
fn path_of(word: &str) -> PathBuf {
    let in_home =
        Path::new(word).strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| word.into())
}

//! A tool's settings by name, whether they came from its files, its variables or its flags.

use super::{Key, Support, look_up, parse_switch};
use anyhow::{Result, anyhow};
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Entry {
    pub value: String,
    /// How to name it to the user.
    pub place: String,
}

impl Entry {
    pub fn refusal(&self, hint: &str) -> anyhow::Error {
        let value: String = self.value.chars().take(100).collect();
        anyhow!("{} cannot be {value:?}\nhint: {hint}", self.place)
    }

    /// The members of a list.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.value.split([' ', '\t', '\n', ',', ';', '"']).filter(|word| !word.is_empty())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Entries(BTreeMap<String, Entry>);

impl Entries {
    /// The last one wins. An empty value brings back the default.
    pub fn insert(&mut self, name: &str, value: &str, place: impl Into<String>) {
        match value.trim() {
            "" => self.0.remove(name),
            value => self.0.insert(name.into(), Entry { value: value.into(), place: place.into() }),
        };
    }

    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.0.get(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name).map(|entry| entry.value.as_str())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.0.iter().map(|(name, entry)| (name.as_str(), entry))
    }

    pub fn switch(&self, name: &str) -> Result<Option<bool>> {
        let parse = |entry: &Entry| {
            parse_switch(&entry.value).ok_or_else(|| entry.refusal("write 1 or 0, or on or off"))
        };
        self.get(name).map(parse).transpose()
    }

    /// These tools write zero or less for a number that is not set.
    pub fn positive(&self, name: &str) -> Result<Option<(f64, &Entry)>> {
        let Some(entry) = self.get(name) else { return Ok(None) };
        let number = entry.value.parse().ok().filter(|number: &f64| number.is_finite());
        let number =
            number.ok_or_else(|| entry.refusal("write a plain number with no unit, such as 2 or 0.5"))?;
        Ok((number > 0.0).then_some((number, entry)))
    }

    /// Warns of those that are unknown or ignored, and fails on one that is refused. A refused one
    /// is fine when it is off, and so are those among `fine_if_off`.
    pub fn check(&self, keys: &[Key], fine_if_off: &str, warnings: &mut Vec<String>) -> Result<()> {
        let mut ignored = BTreeMap::<_, Vec<_>>::new();
        for (name, Entry { value, place }) in self.iter() {
            let is_off = parse_switch(value) == Some(false);
            match look_up(keys, name, place, warnings) {
                _ if is_off && fine_if_off.split_whitespace().any(|fine| fine == name) => {}
                Some(Support::Ignored(reason)) => ignored.entry(reason).or_default().push(place.as_str()),
                Some(support) if !is_off => _ = support.check(place, warnings)?,
                _ => {}
            }
        }
        warnings.extend(ignored.into_iter().map(|(reason, places)| {
            format!(
                "{} {} ignored: {reason}",
                places.join(", "),
                if places.len() == 1 { "is" } else { "are" }
            )
        }));
        Ok(())
    }
}

/// As a duration of ours.
pub fn seconds(number: f64) -> String {
    format!("{:.0}ns", number * 1e9)
}

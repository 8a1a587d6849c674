//! The options of one run: those of the command line, and those of its job in the input file.

use crate::Pattern;
use crate::dialects::Arguments;
use crate::values::Item;
use anyhow::{Result, anyhow, bail};

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub line: &'a Arguments,
    pub job: Option<&'a Arguments>,
}

/// With commas or spaces between them. Each comes once.
pub fn names_in<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut names = Vec::<String>::new();
    for name in
        texts.into_iter().flat_map(|text| text.split(|letter: char| letter == ',' || letter.is_whitespace()))
    {
        if !name.is_empty() && !names.iter().any(|earlier| earlier == name) {
            names.push(name.into());
        }
    }
    names
}

pub fn pattern(text: &str, option: &str) -> Result<Pattern> {
    Pattern::from_word(text.as_ref()).map_err(|hint| anyhow!("{option} cannot be {text:?}\nhint: {hint}"))
}

impl<'a> Options<'a> {
    /// As in rocprofv3, neither overrides the other.
    fn agreed<T: PartialEq>(self, name: &str, get: impl Fn(&'a Arguments) -> Option<T>) -> Result<Option<T>> {
        match (get(self.line), self.job.and_then(get)) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                bail!(
                    "{name} differs between the command line and the input file\nhint: give it in only one of them"
                )
            }
            (ours, theirs) => Ok(ours.or(theirs)),
        }
    }

    /// It is on if it is not given and `implied` is true.
    pub fn switch(self, name: &'static str, implied: bool) -> Result<bool> {
        Ok(self.agreed(name, |arguments| arguments.switch(name))?.unwrap_or(implied))
    }

    pub fn value(self, name: &'static str) -> Result<Option<&'a str>> {
        self.agreed(name, |arguments| arguments.value(name).filter(|value| !value.is_empty()))
    }

    /// Of all its uses.
    pub fn values(self, name: &'static str) -> Result<Vec<&'a str>> {
        let all = |arguments: &'a Arguments| {
            let values: Vec<_> = arguments
                .uses(name)
                .flatten()
                .map(String::as_str)
                .filter(|value| !value.is_empty())
                .collect();
            (!values.is_empty()).then_some(values)
        };
        Ok(self.agreed(name, all)?.unwrap_or_default())
    }

    pub fn choice<T: Copy>(
        self,
        name: &'static str,
        choices: &[(&'static str, T)],
    ) -> Result<Option<(&'static str, T)>> {
        self.value(name)?.map(|word| choose(name, word, choices)).transpose()
    }

    pub fn pattern(self, name: &'static str) -> Result<Option<Pattern>> {
        self.value(name)?.map(|text| pattern(text, name)).transpose()
    }
}

pub fn choose<T: Copy>(option: &str, word: &str, choices: &[(&'static str, T)]) -> Result<(&'static str, T)> {
    choices.iter().find(|(known, _)| known.eq_ignore_ascii_case(word.trim())).copied().ok_or_else(|| {
        let known: Vec<_> = choices.iter().map(|(known, _)| *known).collect();
        anyhow!("{option} cannot be {word:?}\nhint: it takes {}. Put -- before the program", known.join(", "))
    })
}

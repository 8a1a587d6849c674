//! Another tool's command line, read by a table of its flags.

use super::{Dialect, Support};
use crate::nearest;
use anyhow::{Result, anyhow, bail, ensure};
use std::collections::VecDeque;
use std::ffi::OsString;
use std::fmt::Write;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    /// On by itself, or followed by a word such as `true` or `off`. One that is off needs no support.
    Switch,
    One,
    /// One or more, up to the next flag or `--`.
    Several,
    /// The same, or none.
    Any,
}

pub struct Flag {
    /// With spaces between them, as in `-o --output-file`. Any of them finds it in [`Arguments`].
    pub names: &'static str,
    pub takes: Takes,
    pub support: Support,
}

pub const fn flag(names: &'static str, takes: Takes, support: Support) -> Flag {
    Flag { names, takes, support }
}

/// The name of a row that takes all long flags that have none of their own.
pub const ANY_OTHER: &str = "--SETTING";

/// Every dialect has these, unless its table says otherwise.
const COMMON: &[Flag] = &[
    flag("-h --help", Takes::Nothing, Support::Works("Prints this list")),
    flag("--version", Takes::Nothing, Support::Works("Prints Wakeline's version")),
];

impl Flag {
    fn has_name(&self, name: &str) -> bool {
        self.names.split_whitespace().any(|known| known == name)
    }
}

pub fn parse_switch(word: &str) -> Option<bool> {
    match word.trim().to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" | "y" | "t" => Some(true),
        "off" | "false" | "no" | "n" | "f" => Some(false),
        number => number.parse::<i64>().ok().map(|number| number != 0),
    }
}

/// A command line. It holds only the flags that work.
pub struct Arguments {
    /// The name that the tool was called by.
    pub tool: &'static str,
    /// The program and its arguments. It may be empty.
    pub command: Vec<OsString>,
    /// They are printed before the program starts.
    pub warnings: Vec<String>,
    flags: &'static [Flag],
    given: Vec<(&'static Flag, String, Vec<String>)>,
}

impl Arguments {
    /// The command begins after `--`, or at the first word that is neither a flag nor a flag's value.
    pub fn parse(tool: &'static str, dialect: &Dialect, words: Vec<OsString>) -> Result<Self> {
        let (command, warnings, given) = Default::default();
        let mut arguments = Self { tool, command, warnings, flags: dialect.flags, given };
        let mut words = VecDeque::from(words);
        while let Some(word) = words.front().is_some_and(is_flag).then(|| words.pop_front()).flatten() {
            let word = text_of(word)?;
            if word == "--" {
                break;
            }
            let (name, value) =
                word.split_once('=').map_or((&*word, None), |(name, value)| (name, Some(value)));
            if name.starts_with("--") || arguments.exactly(name).is_some() {
                arguments.take(arguments.find(name)?, name, value, &mut words)?;
            } else {
                arguments.take_letters(&word[1..], &mut words)?;
            }
        }
        arguments.command = words.into();
        Ok(arguments)
    }

    fn all(&self) -> impl Iterator<Item = &'static Flag> + use<> {
        self.flags.iter().chain(COMMON)
    }

    fn exactly(&self, name: &str) -> Option<&'static Flag> {
        self.all().find(|flag| flag.has_name(name))
    }

    /// A long name may be cut short, as long as no other begins so.
    fn find(&self, name: &str) -> Result<&'static Flag> {
        let begins_so = |flag: &&Flag| flag.names.split_whitespace().any(|known| known.starts_with(name));
        let mut longer = self.all().filter(begins_so).filter(|_| name.starts_with("--"));
        let any_other = self.exactly(ANY_OTHER).filter(|_| name.starts_with("--"));
        self.exactly(name).or(any_other).or(longer.next().filter(|_| longer.next().is_none())).ok_or_else(
            || {
                let guess = match nearest(name, self.all().flat_map(|flag| flag.names.split_whitespace())) {
                    (likely, true) => format!("did you mean {likely}? "),
                    _ => String::new(),
                };
                let tool = self.tool;
                anyhow!(
                    "{tool} has no option {}\nhint: {guess}`{tool} --help` lists them",
                    name.escape_debug()
                )
            },
        )
    }

    /// `-PT` is two flags, and `-f100` is a flag and its value.
    fn take_letters(&mut self, mut letters: &str, words: &mut VecDeque<OsString>) -> Result<()> {
        while let Some(letter) = letters.chars().next() {
            letters = &letters[letter.len_utf8()..];
            let name = format!("-{letter}");
            let flag = self.find(&name)?;
            let needs_value = matches!(flag.takes, Takes::One | Takes::Several);
            let is_next_a_flag = letters.starts_with(|next| self.exactly(&format!("-{next}")).is_some());
            if letters.is_empty() {
                return self.take(flag, &name, None, words);
            } else if needs_value || !(is_next_a_flag || flag.takes == Takes::Nothing) {
                return self.take(flag, &name, Some(letters.strip_prefix('=').unwrap_or(letters)), words);
            }
            self.take(flag, &name, None, &mut VecDeque::new())?;
        }
        Ok(())
    }

    fn take(
        &mut self,
        flag: &'static Flag,
        name: &str,
        attached: Option<&str>,
        words: &mut VecDeque<OsString>,
    ) -> Result<()> {
        let mut values: Vec<String> = attached.into_iter().map(Into::into).collect();
        let most = match flag.takes {
            Takes::Nothing => 0,
            Takes::Several | Takes::Any if attached.is_none() => usize::MAX,
            _ => 1,
        };
        // With no `--` to come, a word that is not a truth value is the program.
        let is_value = |word: &OsString, words: &VecDeque<OsString>| {
            !is_flag(word)
                && (flag.takes != Takes::Switch
                    || word.to_str().and_then(parse_switch).is_some()
                    || words.get(1).is_some_and(|next| next == "--"))
        };
        while values.len() < most && words.front().is_some_and(|word| is_value(word, words)) {
            values.extend(words.pop_front().map(text_of).transpose()?);
        }
        ensure!(values.len() <= most, "{name} takes no value\nhint: write it without the =");
        ensure!(
            !values.is_empty() || !matches!(flag.takes, Takes::One | Takes::Several),
            "{name} needs a value\nhint: write it after the option, or after a = if it begins with a dash"
        );
        let is_on = match values.first().filter(|_| flag.takes == Takes::Switch) {
            Some(word) => match parse_switch(word) {
                Some(is_on) => is_on,
                None => bail!(
                    "{name} cannot be {word:?}\nhint: write true or false, and put -- before the program"
                ),
            },
            None => true,
        };
        if !is_on || flag.support.check(name, &mut self.warnings)? {
            self.given.push((flag, name.into(), values));
        }
        Ok(())
    }

    /// Each flag that was used, as it was spelled, with its values.
    pub fn in_order(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.given.iter().map(|(_, name, values)| (name.as_str(), values.as_slice()))
    }

    /// The values of each use of a flag, in order.
    pub fn uses<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [String]> {
        debug_assert!(self.exactly(name).is_some(), "{name} is not in the table");
        self.given.iter().filter(move |(flag, ..)| flag.has_name(name)).map(|(.., values)| values.as_slice())
    }

    /// Those of its last use, or `None` if it was not used.
    pub fn values<'a>(&'a self, name: &'a str) -> Option<&'a [String]> {
        self.uses(name).last()
    }

    pub fn value<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.values(name)?.first().map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.values(name).is_some()
    }

    /// `None` if it was not used.
    pub fn switch(&self, name: &str) -> Option<bool> {
        self.values(name).map(|values| values.first().and_then(|word| parse_switch(word)).unwrap_or(true))
    }

    pub fn help(&self) -> String {
        let mut text = format!("Usage: {} [OPTIONS] -- PROGRAM [ARGUMENTS]\n", self.tool);
        let common = COMMON.iter().filter(|flag| {
            !self.flags.iter().any(|own| flag.names.split(' ').any(|name| own.has_name(name)))
        });
        let flags: Vec<&Flag> = self.flags.iter().chain(common).collect();
        for (group, heading) in
            ["These work", "These are ignored, with a warning", "These are refused"].iter().enumerate()
        {
            let mut heading = Some(heading);
            for flag in &flags {
                let ((0, Support::Works(note)) | (1, Support::Ignored(note)) | (2, Support::Refused(note))) =
                    (group, flag.support)
                else {
                    continue;
                };
                let value = match flag.takes {
                    Takes::Nothing => "",
                    Takes::Switch => " [true|false]",
                    Takes::One => " VALUE",
                    Takes::Several => " VALUE...",
                    Takes::Any => " [VALUE...]",
                };
                text.extend(heading.take().map(|heading| format!("\n{heading}:\n")));
                let _ = writeln!(text, "  {}{value}\n      {note}", flag.names.replace(' ', ", "));
            }
        }
        text
    }
}

/// A negative number is a value.
fn is_flag(word: &OsString) -> bool {
    matches!(word.as_encoded_bytes(), [b'-', next, ..] if !next.is_ascii_digit() && *next != b'.')
}

fn text_of(word: OsString) -> Result<String> {
    word.into_string()
        .map_err(|word| anyhow!("{word:?} is not UTF-8\nhint: write options and their values in UTF-8"))
}

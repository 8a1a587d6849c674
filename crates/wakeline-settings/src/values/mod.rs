//! The types of settings, and how each is written. An error says what to write instead.

mod choices;
mod derivations;
mod quantities;

pub use choices::{GpuApi, GpuCounterMode, Source, Switch};
pub use derivations::Derivations;
pub use quantities::{Period, Rate, Size, Span, Time};

use serde_json::Value as Json;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The whole value of a setting.
pub trait Value: Sized {
    const IS_LIST: bool = false;
    /// Whether every character counts, so that `007` is not `7`.
    const IS_NAME: bool = false;
    fn parse(words: &[OsString]) -> Result<Self, String>;
    /// Parsing this gives the value again.
    fn to_json(&self) -> Json;
}

/// One value, or one member of a list.
pub trait Item: Sized {
    const IS_NAME: bool = true;
    fn from_word(word: &OsStr) -> Result<Self, String>;
    fn to_json(&self) -> Json;

    /// The members of a list of these.
    fn split(text: &str) -> Vec<&str> {
        text.split([',', ';']).flat_map(split_at_spaces).collect()
    }
}

impl<T: Item> Value for T {
    fn parse(words: &[OsString]) -> Result<Self, String> {
        match words {
            [word] => T::from_word(word),
            _ => Err("give one value, not a list".into()),
        }
    }

    fn to_json(&self) -> Json {
        Item::to_json(self)
    }
}

/// Empty text is no value, so that a flag can undo a variable or a file.
impl<T: Item> Value for Option<T> {
    const IS_NAME: bool = <T as Item>::IS_NAME;

    fn parse(words: &[OsString]) -> Result<Self, String> {
        if words.iter().all(|word| word.is_empty()) { Ok(None) } else { T::parse(words).map(Some) }
    }

    fn to_json(&self) -> Json {
        self.as_ref().map_or(Json::Null, Item::to_json)
    }
}

impl<T: Item> Value for Vec<T> {
    const IS_LIST: bool = true;

    fn parse(words: &[OsString]) -> Result<Self, String> {
        let mut items = Vec::new();
        for word in words {
            for item in T::split(text_of(word)?) {
                items.push(T::from_word(item.as_ref())?);
            }
        }
        Ok(items)
    }

    fn to_json(&self) -> Json {
        self.iter().map(Item::to_json).collect()
    }
}

/// Spaces part the members of a list, unless they are within one, as in `1 s:2 s` or `0 .. 3`.
fn split_at_spaces(text: &str) -> Vec<&str> {
    let has_inner_spaces =
        text.contains(':') || [" .", ". ", " -", "- "].iter().any(|gap| text.contains(gap));
    if has_inner_spaces { vec![text] } else { text.split_whitespace().collect() }
}

pub fn text_of(word: &OsStr) -> Result<&str, String> {
    word.to_str().ok_or_else(|| "write it in UTF-8".into())
}

/// With `~` expanded: no shell has seen a path from a file, or one after `=`.
pub fn path_of(word: impl AsRef<Path>) -> PathBuf {
    let path = word.as_ref();
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| path.into())
}

macro_rules! written_as_text {
    ($($type:ty),*) => {$(
        impl Item for $type {
            const IS_NAME: bool = false;

            fn from_word(word: &OsStr) -> Result<Self, String> {
                text_of(word)?.trim().to_lowercase().parse()
            }

            fn to_json(&self) -> Json {
                self.to_string().into()
            }
        }
    )*};
}

written_as_text!(Switch, Rate, Time, Size, Period, Span, Source, GpuApi, GpuCounterMode);

impl Item for String {
    fn from_word(word: &OsStr) -> Result<Self, String> {
        text_of(word).map(Into::into)
    }

    fn to_json(&self) -> Json {
        self.as_str().into()
    }
}

impl Item for CounterName {
    fn from_word(word: &OsStr) -> Result<Self, String> {
        text_of(word).map(|name| Self(name.into()))
    }

    fn to_json(&self) -> Json {
        self.0.as_str().into()
    }

    /// Nothing parts the terms between the slashes of `cpu/event=0xc2,umask=1/`.
    fn split(text: &str) -> Vec<&str> {
        let mut in_slashes = false;
        let parts = text.split(|letter: char| {
            in_slashes ^= letter == '/';
            !in_slashes && (",;{}".contains(letter) || letter.is_whitespace())
        });
        parts.filter(|name| !name.is_empty()).collect()
    }
}

/// As it was typed. Whether it is known is for the counters crate to say.
#[derive(Clone, Debug)]
pub struct CounterName(pub String);

impl Item for PathBuf {
    fn from_word(word: &OsStr) -> Result<Self, String> {
        Ok(path_of(word))
    }

    fn to_json(&self) -> Json {
        self.to_string_lossy().into()
    }

    /// A path may have spaces in it.
    fn split(text: &str) -> Vec<&str> {
        text.split(',').map(str::trim).filter(|path| !path.is_empty()).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Pattern(regex::Regex);

impl Pattern {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn is_found_in(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl Item for Pattern {
    fn from_word(word: &OsStr) -> Result<Self, String> {
        regex::Regex::new(text_of(word)?).map(Self).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("write a regular expression, such as 'gemm|conv', with a backslash before a literal ( or * ({cause})")
        })
    }

    fn to_json(&self) -> Json {
        self.0.as_str().into()
    }
}

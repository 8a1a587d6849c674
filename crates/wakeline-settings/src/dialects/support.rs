//! What becomes of another tool's option. None is dropped in silence.

use crate::nearest;
use anyhow::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// With what it does.
    Works(&'static str),
    /// It is named in a warning, with this reason.
    Ignored(&'static str),
    /// The result would mislead, so it is an error, with this hint.
    Refused(&'static str),
}

impl Support {
    /// For an option that is in use, as the user spelled it. True if it works.
    pub fn check(self, option: &str, warnings: &mut Vec<String>) -> Result<bool> {
        match self {
            Self::Works(_) => return Ok(true),
            Self::Ignored(reason) => warnings.push(format!("{option} is ignored: {reason}")),
            Self::Refused(hint) => bail!("{option} is not supported\nhint: {hint}"),
        }
        Ok(false)
    }
}

/// Variables, or keys of a file, that fare alike.
pub struct Key {
    /// With spaces between them. One that ends in `*` stands for all that begin so.
    pub names: &'static str,
    pub support: Support,
}

pub const fn key(names: &'static str, support: Support) -> Key {
    Key { names, support }
}

/// The first row that has `name`. If there is none, a warning says so of `place`, which is the name as
/// the user knows it.
pub fn look_up(keys: &[Key], name: &str, place: &str, warnings: &mut Vec<String>) -> Option<Support> {
    let is_it = |known: &str| known.strip_suffix('*').map_or(known == name, |start| name.starts_with(start));
    let found = keys.iter().find(|key| key.names.split_whitespace().any(is_it));
    if found.is_none() {
        let guess = match nearest(name, keys.iter().flat_map(|key| key.names.split_whitespace())) {
            (likely, true) => format!("; did you mean {likely}?"),
            _ => String::new(),
        };
        warnings.push(format!("{} is unknown and is ignored{guess}", place.escape_debug()));
    }
    found.map(|key| key.support)
}

/// By their names without the prefix, in order. Empty is the same as unset.
pub fn variables_with(prefix: &str) -> Vec<(String, String)> {
    let each = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.to_string_lossy().strip_prefix(prefix)?.to_owned();
        Some((name, value.to_string_lossy().trim().to_owned())).filter(|(_, value)| !value.is_empty())
    });
    let mut variables: Vec<_> = each.collect();
    variables.sort();
    variables
}

use crate::values::{Value, path_of, text_of};
use globset::{Glob, GlobSet};
use serde_json::Value as Json;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

/// Patterns for absolute paths. `*` matches slashes too, a folder stands for all that is in it, and
/// a relative pattern may begin at any folder, unless it starts with `./` or `../`.
#[derive(Clone, Debug)]
pub struct PathGlobs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl PathGlobs {
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn is_match(&self, path: &str) -> bool {
        self.set.is_match(path)
    }
}

/// At commas that are not within `{}` or `[]`, nor after a backslash.
fn split(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut is_escaped) = (0usize, false);
    let is_separator = move |character| {
        let was_escaped = std::mem::replace(&mut is_escaped, false);
        match character {
            _ if was_escaped => {}
            '\\' => is_escaped = true,
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            _ => return character == ',' && depth == 0,
        }
        false
    };
    list.split(is_separator).map(str::trim).filter(|pattern| !pattern.is_empty())
}

fn anchored(pattern: &str) -> Result<String, String> {
    let path = path_of(pattern);
    let mut rest = path.as_path();
    if !rest.starts_with(".") && !rest.starts_with("..") {
        return Ok(rest.to_string_lossy().into_owned());
    }
    let mut folder = std::env::current_dir()
        .map_err(|error| format!("write an absolute path, as the current folder has none ({error})"))?;
    rest = rest.strip_prefix(".").unwrap_or(rest);
    while let Ok(inner) = rest.strip_prefix("..") {
        folder.pop();
        rest = inner;
    }
    Ok(PathBuf::from(literal(&folder)).join(rest).to_string_lossy().into_owned())
}

/// The pattern as a trace would spell its paths, and also with the links in its fixed start
/// resolved: a trace has whichever of the two the program or the kernel gave.
fn spellings(pattern: String) -> Vec<String> {
    if !pattern.starts_with('/') {
        return vec![pattern];
    }
    let mut tidy = PathBuf::new();
    for part in Path::new(&pattern).components() {
        if part == Component::ParentDir {
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    let resolved = tidy.ancestors().find_map(|start| {
        let real = PathBuf::from(literal(&start.canonicalize().ok()?));
        Some(real.components().chain(tidy.strip_prefix(start).ok()?.components()).collect())
    });
    [Some(tidy), resolved].iter().flatten().map(|path| path.to_string_lossy().into_owned()).collect()
}

pub(crate) fn literal(path: &Path) -> String {
    globset::escape(&path.to_string_lossy()).replace(',', "[,]")
}

impl Value for PathGlobs {
    const IS_NAME: bool = true;
    const IS_LIST: bool = true;

    fn parse(words: &[OsString]) -> Result<Self, String> {
        let invalid =
            |error: globset::Error| format!("write a pattern such as '/data/*.h5' ({})", error.kind());
        let (mut patterns, mut set) = (Vec::new(), GlobSet::builder());
        for word in words {
            for given in split(text_of(word)?) {
                if given.contains(":/") || given.contains(" /") || given.starts_with("[\"") {
                    return Err("put commas, and nothing else, between patterns".into());
                }
                for pattern in spellings(anchored(given)?) {
                    let start = if pattern.starts_with('/') { "" } else { "**/" };
                    for end in ["", "/**"] {
                        set.add(
                            Glob::new(&format!("{start}{}{end}", pattern.trim_end_matches('/')))
                                .map_err(invalid)?,
                        );
                    }
                    if !patterns.contains(&pattern) {
                        patterns.push(pattern);
                    }
                }
            }
        }
        Ok(Self { patterns, set: set.build().map_err(invalid)? })
    }

    fn to_json(&self) -> Json {
        self.patterns.clone().into()
    }
}

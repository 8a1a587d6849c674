//! The value of `--derive`: definitions, and files of them.

use super::{Value, text_of};
use serde_json::Value as Json;
use std::ffi::OsString;

/// Expressions hold commas and spaces, so nothing parts them but semicolons and line ends.
#[derive(Clone, Debug)]
pub struct Derivations(pub Vec<String>);

impl Value for Derivations {
    const IS_LIST: bool = true;

    fn parse(words: &[OsString]) -> Result<Self, String> {
        let texts = words.iter().map(|word| text_of(word)).collect::<Result<Vec<_>, _>>()?;
        let each = texts.into_iter().flat_map(split_definitions).map(str::trim);
        Ok(Self(each.filter(|text| !text.is_empty() && !text.starts_with("// ")).map(Into::into).collect()))
    }

    fn to_json(&self) -> Json {
        self.0.as_slice().into()
    }
}

/// Brackets, quotes and comments keep an expression together. Before any `=` it may be a path.
fn split_definitions(text: &str) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut depth, mut awaited, mut is_expression) = (0, None, false);
    for (at, letter) in text.char_indices() {
        if awaited.is_some() && letter != '\n' {
            awaited = awaited.filter(|end| *end != letter);
            continue;
        }
        awaited = None;
        match letter {
            '=' => is_expression = true,
            '"' | '\'' if is_expression => awaited = Some(letter),
            '(' if is_expression => depth += 1,
            ')' if is_expression => depth -= 1,
            // With no space before them, two slashes may be those of `msr/tsc//2` or of a path.
            '/' if text[at..].starts_with("//") && !text[..at].ends_with(|c: char| !c.is_whitespace()) => {
                awaited = Some('\n')
            }
            ';' | '\n' if depth <= 0 => {
                parts.push(&text[start..at]);
                (start, depth, is_expression) = (at + 1, 0, false);
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

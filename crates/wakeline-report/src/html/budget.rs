//! What keeps the page under 10 MB. Every list in it has a bound on its entries or one of these on its bytes.

use crate::names::printable;
use serde_json::Value;
use std::collections::HashMap;

pub const KB: usize = 1000;

/// JSON that can stand inside a `script` element: without `<`, nothing in it can end the element or begin a comment.
pub fn embedded(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}

/// The first of `entries`, as many as fit in `bytes`.
pub fn within(mut bytes: usize, entries: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let fits =
        |entry: &Value| bytes.checked_sub(embedded(entry).len() + 1).map(|left| bytes = left).is_some();
    entries.into_iter().take_while(fits).collect()
}

/// A program's text with its controls spelled out, and without its middle if it would take over `bytes`.
pub fn text(text: &str, bytes: usize) -> String {
    let text = printable(text);
    if text.chars().map(cost).sum::<usize>() <= bytes {
        return text.into();
    }
    let fitting = |characters: &mut dyn Iterator<Item = char>, mut left: usize| -> usize {
        let fits = |&character: &char| left.checked_sub(cost(character)).map(|rest| left = rest).is_some();
        characters.take_while(fits).map(char::len_utf8).sum()
    };
    let (head, tail) =
        (fitting(&mut text.chars(), bytes * 2 / 3), fitting(&mut text.chars().rev(), bytes / 4));
    format!("{}…{}", &text[..head], &text[text.len() - tail..])
}

fn cost(character: char) -> usize {
    match character {
        '<' => "\\u003c".len(),
        '"' | '\\' => 2,
        _ => character.len_utf8(),
    }
}

/// Names that the page holds once and refers to by number. Number 0 is for no name, and 1 for one that did not fit.
pub struct Names<'a> {
    pub list: Vec<String>,
    pub is_cut: bool,
    numbers: HashMap<&'a str, usize>,
    left: usize,
}

impl<'a> Names<'a> {
    pub fn new(bytes: usize) -> Self {
        Self { list: vec!["".into(), "…".into()], is_cut: false, numbers: HashMap::new(), left: bytes }
    }

    pub fn number(&mut self, name: Option<&'a str>, shown: impl FnOnce(&str) -> String) -> usize {
        let Some(name) = name else { return 0 };
        *self.numbers.entry(name).or_insert_with(|| {
            let shown = (!self.is_cut).then(|| text(&shown(name), 240));
            let size = shown.as_ref().map_or(usize::MAX, |shown| shown.chars().map(cost).sum::<usize>() + 3);
            self.is_cut = size > self.left;
            let Some(shown) = shown.filter(|_| !self.is_cut) else { return 1 };
            self.left -= size;
            self.list.push(shown);
            self.list.len() - 1
        })
    }
}

/// A character for each share, from 0 to 1 in 63 steps. Only nothing at all becomes 0.
pub fn shares(shares: &[f64]) -> String {
    const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let digit =
        |&share: &f64| if share > 1e-9 { (share * 63.0).round().clamp(1.0, 63.0) as usize } else { 0 };
    shares.iter().map(|share| char::from(DIGITS[digit(share)])).collect()
}

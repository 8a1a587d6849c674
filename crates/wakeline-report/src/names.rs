//! Text from a traced program, made fit for a terminal.

use std::borrow::Cow;
use std::fmt::Write;
use std::path::Path;

/// Controls, and the characters that reorder or break the line around them.
pub fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out every character that a terminal would obey.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return text.into();
    }
    let mut shown = String::new();
    for character in text.chars() {
        if steers_terminal(character) {
            let _ = write!(shown, "{}", character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown.into()
}

/// At most `width` characters, cut at the end.
pub fn name(text: &Option<String>, width: usize) -> String {
    shorten(text, width, 0)
}

/// At most `width` characters, cut in the middle, since a path's end says the most.
pub fn path(text: &Option<String>, width: usize) -> String {
    shorten(text, width, width * 3 / 4)
}

/// A demangled kernel's name can run to kilobytes. Without its return type and namespaces, what
/// tells it from its siblings comes early enough to be seen.
pub fn kernel(text: &Option<String>, width: usize) -> String {
    let unqualified = text.as_deref().map(|text| {
        let (qualifiers, last) = text.rsplit_once("::").unwrap_or(("", text));
        let kept = qualifiers.split("::").map(|piece| {
            let piece = piece.trim_end_matches("(anonymous namespace)");
            piece.trim_end_matches(|character: char| character.is_alphanumeric() || character == '_')
        });
        kept.chain([last]).collect::<String>().trim_start_matches("void ").into()
    });
    name(&unqualified, width)
}

fn shorten(text: &Option<String>, width: usize, tail: usize) -> String {
    let characters: Vec<char> = printable(text.as_deref().unwrap_or("(unknown)")).chars().collect();
    if characters.len() <= width {
        return characters.into_iter().collect();
    }
    characters[..width - tail - 1]
        .iter()
        .chain(&['…'])
        .chain(&characters[characters.len() - tail..])
        .collect()
}

/// As one word of a shell command.
pub fn word(text: &str) -> String {
    let text = printable(text);
    shlex::try_quote(&text).expect("a printable text has no NUL").into_owned()
}

pub fn argument(path: &Path) -> String {
    word(&path.to_string_lossy())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_kernel_loses_its_namespaces() {
        let short = |text: &str| super::kernel(&Some(text.into()), 24);
        assert_eq!(
            short("void at::(anonymous namespace)::map<4, at::Add<float>>(int)"),
            "map<4, Add<float>>(int)"
        );
        assert_eq!(short("ampere_sgemm_128x64_nn_and_more"), "ampere_sgemm_128x64_nn_…");
    }
}

//! Text from a traced program, kept from steering a terminal.

use std::borrow::Cow;
use std::fmt::Write;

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

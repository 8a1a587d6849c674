//! Text from a traced program, kept from running in a spreadsheet.

use std::borrow::Cow;

/// East Asian editions of Excel take the full-width signs too.
pub fn is_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// Also if apostrophes stand before the sign, so that the one that [`inert`] adds can be told.
fn needs_guard(text: &str) -> bool {
    is_formula(text.trim_start_matches(|first: char| first.is_whitespace() || matches!(first, '\'' | '"')))
}

/// Where the comma is the decimal sign, a spreadsheet also starts a cell at these, quoted or not.
const CELL_STARTS: [char; 3] = [';', '\n', '\r'];

/// Puts an apostrophe before whatever a spreadsheet would run.
pub fn inert(text: &str) -> Cow<'_, str> {
    let parts = text.split_inclusive(CELL_STARTS);
    if !parts.clone().any(needs_guard) {
        return text.into();
    }
    parts.flat_map(|part| [if needs_guard(part) { "'" } else { "" }, part]).collect()
}

/// The text as it was before an export kept it from being a formula.
pub fn undo_inert(text: &str) -> Cow<'_, str> {
    if !text.contains('\'') {
        return text.into();
    }
    let parts = text.split_inclusive(CELL_STARTS);
    parts.map(|part| part.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(part)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn inert_text_comes_back(text in "['\"=+@; \na-]{0,12}") {
            let written = inert(&text);
            assert!(!written.split(CELL_STARTS).any(|part| part.trim_start().starts_with(['=', '+', '-', '@'])));
            assert_eq!(undo_inert(&written), text);
        }
    }
}

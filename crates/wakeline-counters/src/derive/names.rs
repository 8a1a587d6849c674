//! Where a name ends, given that names may hold `-` and `/`.

pub const MAX_NAME_BYTES: usize = 256;

pub trait Names {
    fn knows(&self, name: &str) -> bool;
    fn nearest(&self, name: &str) -> Option<String>;
}

pub fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The starts of `text` that could be a whole name, the shortest first.
fn candidates(text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for (end, next) in text.char_indices().chain([(text.len(), ' ')]) {
        if is_word(next) || ":.=".contains(next) {
            if end < MAX_NAME_BYTES {
                continue;
            }
            break;
        }
        found.push(&text[..end]);
        if !"-/".contains(next) || end >= MAX_NAME_BYTES {
            break;
        }
    }
    found
}

pub fn longest_known<'a>(text: &'a str, names: &dyn Names) -> Option<&'a str> {
    candidates(text).into_iter().rev().find(|name| !name.is_empty() && names.knows(name))
}

/// The start of `text` that was most likely meant as a name, and the name that is most like it.
pub fn misspelled<'a>(text: &'a str, names: &dyn Names) -> (&'a str, Option<String>) {
    let mut all = candidates(text);
    // Only the form PMU/EVENT/ holds slashes.
    let with_slashes = all.iter().find(|name| name.ends_with('/') && name.matches('/').count() == 2);
    match with_slashes.filter(|name| !name.ends_with("//")) {
        Some(&name) => all = vec![name],
        None => all.retain(|name| !name.contains('/') && !name.ends_with('-')),
    }
    let guesses = all.into_iter().take(8).map(|name| (name, names.nearest(name)));
    let score =
        |(name, near): &(&str, Option<String>)| near.as_ref().map_or(0.0, |near| likeness(name, near));
    guesses.max_by(|a, b| score(a).total_cmp(&score(b))).unwrap_or_else(|| (start_of(text), None))
}

pub fn likeness(a: &str, b: &str) -> f64 {
    strsim::normalized_damerau_levenshtein(&a.to_ascii_lowercase(), &b.to_ascii_lowercase())
}

/// As much of a text as a message should quote.
pub fn start_of(text: &str) -> &str {
    text.char_indices().nth(60).map_or(text, |(end, _)| &text[..end])
}

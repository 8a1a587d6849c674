//! Text from a traced program, made fit for a terminal.

use std::path::Path;
use wakeline_trace::file_name;
pub use wakeline_trace::{printable, steers_terminal};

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

/// A function, with as much of its place as is known.
pub fn located(function: &Option<String>, width: usize, file: &Option<String>, line: Option<i64>) -> String {
    let function = name(function, width);
    let Some(file) = file else { return function };
    let file = path(&Some(file_name(file).into()), 28);
    match line {
        Some(line) => format!("{function} ({file}:{line})"),
        None => format!("{function} ({file})"),
    }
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

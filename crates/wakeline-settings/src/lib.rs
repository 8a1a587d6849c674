//! The settings of a recording. Each is declared once, in `table.rs`, and that gives its flag, its
//! variable, its key in a file, its help and its row in the docs.

#![forbid(unsafe_code)]

pub mod dialects;
mod file;
mod output_name;
mod path_globs;
mod resolve;
mod table;
mod values;

pub use output_name::OutputName;
pub use path_globs::PathGlobs;
pub use resolve::{CONFIG_VARIABLE, Origin, Resolved, resolve};
pub use table::{SETTINGS, Setting, Settings};
pub use values::{GpuApi, GpuCounterMode, Pattern, Period, Size, Source, Span, Switch, Time};

/// The candidate that `word` is most like, and whether it is close enough to be a slip for it.
fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> (&'a str, bool) {
    let likeness = |candidate: &str| {
        let is_part = word.len() > 3
            && (candidate.starts_with(word) || candidate.ends_with(word) || word.starts_with(candidate));
        strsim::normalized_damerau_levenshtein(word, candidate).max(if is_part { 0.6 } else { 0.0 })
    };
    let best = candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
    (best, likeness(best) >= 0.6)
}

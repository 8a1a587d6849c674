//! Every name that can be listed. Raw codes, fields and modifiers make endless others.

use super::sysfs::Source;
use super::{Core, Kernel, Refusal, definition, libpfm, perf_names, presets};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Perf,
    Preset,
    Native,
}

pub struct Entry {
    pub name: String,
    pub aliases: Vec<String>,
    pub family: Family,
    pub description: String,
}

pub fn catalogue() -> Vec<Entry> {
    let entry = |family, name, description| Entry { name, aliases: Vec::new(), family, description };
    let generic = perf_names::GENERIC.iter().map(|generic| {
        let in_libpfm = generic
            .names
            .iter()
            .chain([&generic.constant])
            .map(|name| format!("perf::{}", name.to_uppercase()));
        let aliases = generic.names[1..].iter().map(ToString::to_string).chain(in_libpfm).collect();
        Entry { aliases, ..entry(Family::Perf, generic.names[0].into(), generic.description.into()) }
    });
    let caches = perf_names::cache_events().map(|(name, description, _)| Entry {
        aliases: vec![format!("perf::{}", name.to_uppercase())],
        ..entry(Family::Perf, name, description)
    });
    let published = Source::all().flat_map(|source| {
        source.events().into_iter().map(move |event| {
            entry(Family::Perf, format!("{}/{event}/", source.name), format!("From the {} PMU", source.name))
        })
    });
    let presets =
        presets::all().into_iter().map(|(name, text)| entry(Family::Preset, format!("PAPI_{name}"), text));
    let natives = libpfm::events().into_iter().map(|(name, text)| entry(Family::Native, name, text));
    generic.chain(caches).chain(published).chain(presets).chain(natives).collect()
}

/// Those of the catalogue, with their aliases. Letter case does not matter in any.
pub fn names() -> impl Iterator<Item = String> {
    catalogue().into_iter().flat_map(|entry| std::iter::once(entry.name).chain(entry.aliases))
}

/// The known name that `name` is most like, if any is close.
pub fn nearest(name: &str) -> Option<String> {
    let plain = |name: &str| name.to_lowercase().replace('_', "-");
    let typed = plain(name);
    let likeness = |known: &str| {
        let known = plain(known);
        let is_part =
            typed.len() > 3 && known.contains(&typed) || known.len() > 3 && typed.starts_with(&known);
        let likeness = strsim::normalized_damerau_levenshtein(&typed, &known);
        if is_part { 0.5 + likeness / 2.0 } else { likeness }
    };
    let scored = names().map(|known| (likeness(&known), known)).filter(|(likeness, _)| *likeness >= 0.5);
    // Of equals, the first is the better known.
    scored.min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, known)| known)
}

/// Tries to count `name` alone. Gives its unit, and whether the kernel had to be left out.
pub fn check(name: &str) -> Result<(Option<String>, bool), Refusal> {
    let resolved = definition::resolve(name, Core::here(), &Kernel).map_err(|error| {
        let message = error.to_string();
        let (cause, hint) = message.split_once("\nhint: ").unwrap_or((&message, ""));
        Refusal::new(cause, hint)
    });
    resolved?.map(|definition| (definition.unit, definition.is_user_only))
}

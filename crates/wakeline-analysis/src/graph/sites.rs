//! Gives rows the user's own function as their site, where they have a runtime's.

use super::timeline::{ActorId, IoClass, Sample, SiteId, Timeline};
use crate::runtime::Owner;
use foldhash::{HashMap, HashSet};
use std::hash::Hash;
use wakeline_trace::stack::Frame;

/// A runtime's function is no culprit. Such a site is replaced by the user's own, where the thread
/// was seen in a like call, and is otherwise unknown. Without samples there is nothing better.
pub(super) fn mend(timeline: &mut Timeline) {
    let Timeline { sites, actors, texts, samples, waits, io, .. } = timeline;
    if samples.is_empty() {
        return;
    }
    let is_script =
        |sample: &Sample| sites[sample.site as usize].file.as_ref().is_some_and(|file| file.ends_with(".py"));
    // A sample whose Python frames could not be read in time names a function of the interpreter.
    let is_interpreter =
        |actor: ActorId| texts[actors[actor as usize].program as usize].starts_with("python");
    let in_python: HashSet<_> = samples
        .iter()
        .filter(|sample| is_interpreter(sample.actor) && is_script(sample))
        .map(|sample| sample.actor)
        .collect();
    let is_in_c = |sample: &Sample| {
        sites[sample.site as usize]
            .file
            .as_ref()
            .is_none_or(|file| file.ends_with(".c") || file.ends_with(".h"))
    };
    samples
        .iter_mut()
        .filter(|sample| in_python.contains(&sample.actor) && is_in_c(sample))
        .for_each(|sample| sample.site = 0);
    let sampled: HashSet<_> = samples.iter().map(|sample| &sites[sample.site as usize].function).collect();
    let is_sampled: Vec<_> =
        sites.iter().map(|site| site.function.is_some() && sampled.contains(&site.function)).collect();
    let is_own = |name: &String| Owner::of(&Frame { name, file: None, line: None }) != Owner::NativeRuntime;
    let is_native: Vec<_> = sites.iter().map(|site| site.function.as_ref().is_some_and(is_own)).collect();
    let scripts: HashSet<_> = samples
        .iter()
        .filter(|sample| is_script(sample))
        .map(|sample| actors[sample.actor as usize].program)
        .collect();
    let is_good = |actor: ActorId, site: SiteId| {
        let is_python = scripts.contains(&actors[actor as usize].program) || is_interpreter(actor);
        is_sampled[site as usize] || (is_native[site as usize] && !is_python)
    };

    waits.sort_by_key(|wait| (wait.actor, wait.start));
    inherit(waits.iter_mut().map(|wait| ((wait.actor, wait.call), &mut wait.site)).collect(), is_good);
    io.sort_by_key(|run| (run.actor, run.start));
    let saves = |class| matches!(class, IoClass::Write | IoClass::Sync | IoClass::Rename);
    let saved: HashSet<_> =
        io.iter().filter(|run| saves(run.class)).map(|run| (run.actor, run.path)).collect();
    // Saving a file is one function's business, and has nothing to do with whoever opened others.
    let (mut saving, others): (Vec<_>, Vec<_>) = io.iter_mut().partition(|run| {
        (saves(run.class) || matches!(run.class, IoClass::Open | IoClass::Metadata))
            && saved.contains(&(run.actor, run.path))
    });
    inherit(others.into_iter().map(|run| ((run.actor, run.class), &mut run.site)).collect(), is_good);
    inherit(saving.iter_mut().map(|run| ((run.actor, run.path), &mut run.site)).collect(), is_good);
    inherit(saving.into_iter().map(|run| ((run.actor, run.class), &mut run.site)).collect(), is_good);
}

/// Gives each bad site the nearest good one of its kind: the last before it, or else the next.
fn inherit<K: Copy + Eq + Hash>(
    mut rows: Vec<((ActorId, K), &mut SiteId)>,
    is_good: impl Fn(ActorId, SiteId) -> bool,
) {
    rows.iter_mut().filter(|(kind, site)| !is_good(kind.0, **site)).for_each(|(_, site)| **site = 0);
    for _ in 0..2 {
        let mut known = HashMap::default();
        for (kind, site) in &mut rows {
            match **site {
                0 => **site = known.get(kind).copied().unwrap_or(0),
                good => _ = known.insert(*kind, good),
            }
        }
        rows.reverse();
    }
}

//! From time by site to the one function to change.

use super::{Activity, Inquiry};
use crate::graph::{Profile, SiteId};
use crate::groups::Site;
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Blame<'a> {
    pub function: Option<&'a str>,
    /// Its heaviest line.
    pub site: Site,
    pub activity: Option<Activity>,
    pub ns: f64,
}

/// A Python function's comprehensions and lambdas are part of it. One of C++ has its parameters only without `-g`.
pub(super) fn whole_function(name: &str) -> &str {
    let mut name = without_parameters(name).unwrap_or(name);
    while let Some((outer, inner)) = name.rsplit_once(".<locals>.")
        && inner.starts_with('<')
    {
        name = outer;
    }
    name
}

fn without_parameters(name: &str) -> Option<&str> {
    let inside = name.trim_end_matches(" const").strip_suffix(')')?;
    let mut depth = 1;
    let (opening, _) = inside.char_indices().rfind(|(_, character)| {
        depth += i32::from(*character == ')') - i32::from(*character == '(');
        depth == 0
    })?;
    Some(&name[..opening]).filter(|stem| !stem.is_empty() && !stem.ends_with("operator"))
}

/// The key with the largest sum. Of equals, the last.
pub(super) fn heaviest<K: Ord>(weights: impl IntoIterator<Item = (K, f64)>) -> Option<(K, f64)> {
    let mut sums = BTreeMap::new();
    weights.into_iter().for_each(|(key, weight)| *sums.entry(key).or_insert(0.0) += weight);
    sums.into_iter().max_by(|one, other| one.1.total_cmp(&other.1))
}

pub(super) fn median(mut values: Vec<i64>) -> i64 {
    let middle = values.len() / 2;
    if values.is_empty() { 0 } else { *values.select_nth_unstable(middle).1 }
}

impl<'a> Inquiry<'a> {
    pub(super) fn function(&self, site: SiteId) -> Option<&'a str> {
        self.graph.function(site).map(whole_function)
    }

    /// Time without a CPU is nobody's fault, and time with no site is nobody's.
    pub(super) fn blame(&self, profile: &Profile) -> Blame<'a> {
        let work =
            || profile.0.iter().filter(|((site, activity), _)| *site != 0 && *activity != Activity::Runnable);
        let Some((function, ns)) = heaviest(work().map(|((site, _), ns)| (self.function(*site), *ns))) else {
            return Blame::default();
        };
        let own = || work().filter(|((site, _), _)| self.function(*site) == function);
        let line = heaviest(own().map(|((site, _), ns)| (*site, *ns))).map_or(0, |line| line.0);
        Blame {
            function,
            site: Site { function: function.map(String::from), ..self.site(line) },
            activity: heaviest(own().map(|((_, activity), ns)| (*activity, *ns))).map(|most| most.0),
            ns,
        }
    }

    /// The same for rows that have their own sites.
    pub(super) fn blame_sites(&self, sites: impl IntoIterator<Item = (SiteId, i64)>) -> Blame<'a> {
        let mut profile = Profile::default();
        for (site, ns) in sites {
            *profile.0.entry((site, Activity::Blocked)).or_default() += ns as f64;
        }
        self.blame(&profile)
    }

    /// The function that waits longest in those pauses.
    pub(super) fn blame_waits(&self, places: &[usize]) -> Blame<'a> {
        let waits = places.iter().map(|&place| &self.graph.pauses[place].wait);
        self.blame_sites(waits.map(|wait| (wait.site, wait.length())))
    }
}

impl Profile {
    pub(super) fn ns_of(&self, is_wanted: impl Fn(SiteId, Activity) -> bool) -> f64 {
        self.0.iter().filter(|((site, activity), _)| is_wanted(*site, *activity)).map(|(_, ns)| ns).sum()
    }

    pub(super) fn work_ns(&self) -> f64 {
        self.ns_of(|_, activity| activity != Activity::Runnable)
    }

    /// What is left of each site's time once `factor` times the other's is taken off. It may be negative.
    pub(super) fn beyond(&self, other: &Profile, factor: f64) -> Profile {
        let mut left = self.0.clone();
        for (doing, ns) in &other.0 {
            *left.entry(*doing).or_default() -= ns * factor;
        }
        Profile(left)
    }
}

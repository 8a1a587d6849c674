//! Which names of one run stand for which of the other. Equal names pair first, and those that are
//! left try ever looser patterns.

use super::patterns::{shape, without_host, without_numbers};
use super::sums::{Subject, Sums};
use foldhash::HashSet;
use std::collections::BTreeMap;

/// More names than this that differ only in their numbers are one thing, such as a data set.
const MANY: usize = 16;

pub(super) struct Pair {
    pub label: String,
    /// Places in each run's [`Sums`].
    pub members: [Vec<usize>; 2],
}

/// Makes a pattern of a name in the run of that index.
type Rule<'a> = &'a dyn Fn(usize, &str) -> String;

pub(super) fn pair(subject: Subject, sums: &[Sums; 2], hosts: &[Vec<&str>; 2]) -> Vec<Pair> {
    let left = sums.each_ref().map(|sums| (0..sums.entries.len()).collect());
    let mut pairing = Pairing { sums, left, pairs: Vec::new() };
    let known = sums.each_ref().map(|sums| {
        let folders = sums.entries.iter().flat_map(|(path, _)| split(path).0.split('/'));
        folders.collect::<HashSet<_>>()
    });
    // A folder whose name the other run never met is a temporary one, or that run's own.
    let folder = |run: usize, path: &str| {
        let names = split(path).0.split('/').map(|name| match name {
            _ if name.is_empty() || known[1 - run].contains(name) => name,
            _ => "*",
        });
        names.collect::<Vec<_>>().join("/")
    };
    let general = |run: usize, name: &str| {
        let named = hosts[run].iter().filter(|&&host| name.contains(host));
        without_numbers(&named.fold(name.into(), |name: String, host| without_host(&name, host)))
    };

    let exact: Rule = &|_, name| name.into();
    let numbered: Rule = &|_, name| without_numbers(name);
    let moved: Rule = &|run, path| folder(run, path) + split(path).1;
    let family: Rule = &|run, path| without_numbers(&moved(run, path));
    let renumbered: Rule = &|run, path| folder(run, path) + &general(run, split(path).1);
    let anywhere: Rule = &|run, path| format!("*/{}", general(run, split(path).1));
    let random: Rule = &|run, path| folder(run, path) + &shape(split(path).1);
    let (families, rules, crowds) = match subject {
        Subject::File => {
            (vec![family], vec![exact, moved, renumbered, &general, anywhere, random], vec![numbered, random])
        }
        Subject::Region => (vec![numbered], vec![exact, &general], vec![numbered]),
        Subject::Function | Subject::Wait | Subject::Kernel => (vec![], vec![exact], vec![]),
    };
    for rule in families {
        pairing.take(rule, |[before, after]| before.min(after) > 0 && before.max(after) > MANY);
    }
    for rule in rules {
        pairing.take(rule, |[before, after]| before.min(after) > 0);
    }
    for rule in crowds {
        pairing.take(rule, |[before, after]| before.max(after) > MANY);
    }
    pairing.take(exact, |_| true);
    pairing.pairs
}

/// The folder with its last slash, and the file.
fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |at| at + 1))
}

/// `pattern`, with those parts of a path put back that all the `names` share.
fn narrowed<'a>(pattern: &str, names: impl Iterator<Item = &'a str> + Clone) -> String {
    let parts = pattern.rsplit('/').enumerate().map(|(height, part)| {
        let mut own = names.clone().map(|name| name.rsplit('/').nth(height));
        let first = own.next().flatten().filter(|first| !first.is_empty());
        first.filter(|&first| own.all(|other| other == Some(first))).unwrap_or(part)
    });
    parts.collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join("/")
}

struct Pairing<'a> {
    sums: &'a [Sums; 2],
    left: [Vec<usize>; 2],
    pairs: Vec<Pair>,
}

impl Pairing<'_> {
    /// Groups the names that are left, and keeps the groups whose sizes in the two runs are wanted.
    fn take(&mut self, rule: Rule, is_wanted: impl Fn([usize; 2]) -> bool) {
        let sums = self.sums;
        let name = move |run: usize, place: usize| sums[run].entries[place].0.as_str();
        let mut groups: BTreeMap<String, [Vec<usize>; 2]> = BTreeMap::new();
        for run in 0..2 {
            for place in self.left[run].drain(..) {
                groups.entry(rule(run, name(run, place))).or_default()[run].push(place);
            }
        }
        for (pattern, members) in groups {
            if is_wanted(members.each_ref().map(Vec::len)) {
                let names = (0..2).flat_map(|run| members[run].iter().map(move |&place| name(run, place)));
                self.pairs.push(Pair { label: narrowed(&pattern, names), members });
            } else {
                self.left.iter_mut().zip(members).for_each(|(left, places)| left.extend(places));
            }
        }
    }
}

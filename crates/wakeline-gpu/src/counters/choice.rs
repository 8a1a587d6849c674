//! Which launches kernel mode counts.

use super::Refusal;
use crate::Request;
use regex::Regex;
use std::collections::HashMap;
use std::ops::RangeInclusive;

/// In the names of kernels that wait for one on another GPU. Run alone or twice, they would hang.
const COLLECTIVES: [&str; 5] = ["nccl", "rccl", "nvshmem", "rocshmem", "mscclpp"];

pub struct Choice {
    pattern: Option<Regex>,
    wanted: RangeInclusive<u64>,
    matched: u64,
    /// By symbol, since demangling takes longer than a launch.
    matches: HashMap<Box<str>, bool>,
}

impl Choice {
    pub fn new(request: &Request) -> Self {
        let [first, last] = request.kernel_launches.unwrap_or([1, u64::MAX]);
        // The collector has compiled the same pattern.
        let pattern = request.kernels.as_deref().and_then(|pattern| Regex::new(pattern).ok());
        Self { pattern, wanted: first..=last, matched: 0, matches: HashMap::new() }
    }

    /// Whether `--kernels` keeps it.
    pub fn matches(&mut self, symbol: &str) -> bool {
        let Some(pattern) = &self.pattern else { return true };
        self.matches.get(symbol).copied().unwrap_or_else(|| {
            let is_match = pattern.is_match(&wakeline_demangle::demangle(symbol));
            self.matches.insert(symbol.into(), is_match);
            is_match
        })
    }

    /// Numbers a launch that matches, and says whether `--kernel-launches` includes it.
    pub fn takes_next(&mut self) -> bool {
        self.matched += 1;
        self.wanted.contains(&self.matched)
    }

    /// No later launch will be taken.
    pub fn is_spent(&self) -> bool {
        self.matched >= *self.wanted.end()
    }

    /// For the end. `None` also if there was nothing to choose from, or `--kernels` kept nothing.
    pub fn why_none_was_taken(&self) -> Option<Refusal> {
        let (matched, first) = (self.matched, *self.wanted.start());
        let cause = format!("--kernel-launches begins at {first}, and this process made {matched}");
        (1..first).contains(&matched).then(|| Refusal::new(cause, "choose earlier ones"))
    }

    pub fn is_collective(symbol: &str) -> bool {
        let starts_word = |(at, _): (usize, &str)| !symbol[..at].ends_with(char::is_alphabetic);
        COLLECTIVES.iter().any(|library| symbol.match_indices(library).any(starts_word))
    }
}

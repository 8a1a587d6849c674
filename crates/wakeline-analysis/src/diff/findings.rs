//! The findings of two runs, matched by their kind and their culprit's name.

use super::patterns::symbol;
use crate::findings::{Finding, Findings};
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub struct FindingChange<'a> {
    /// The later run's, if it is notable there.
    pub finding: &'a Finding,
    /// `None` in a run that does not have it, even as a harmless one.
    pub savings_ns: [Option<i64>; 2],
    /// Whether each run's report leads with it.
    pub is_reported: [bool; 2],
    /// More than a finding near the threshold, or a saving that wavers.
    pub is_notable: bool,
}

/// Those that either run reports, the largest change first. `rescaling` turns the later run's times
/// into those of as many steps as the earlier one's.
pub(super) fn compare(findings: [&Findings; 2], rescaling: f64) -> Vec<FindingChange<'_>> {
    let key = |finding: &Finding| (finding.kind, finding.culprit.function.as_deref().map(symbol));
    let mut changes = BTreeMap::new();
    for run in [1, 0] {
        for finding in &findings[run].notable {
            let new =
                FindingChange { finding, savings_ns: [None; 2], is_reported: [false; 2], is_notable: false };
            changes.entry(key(finding)).or_insert(new).is_reported[run] = true;
        }
    }
    for (run, findings) in findings.into_iter().enumerate() {
        for finding in findings.notable.iter().chain(&findings.harmless) {
            if let Some(change) = changes.get_mut(&key(finding)) {
                let saving_ns = change.savings_ns[run].get_or_insert(0);
                *saving_ns = saving_ns.saturating_add(finding.saving_ns);
            }
        }
    }
    let mut changes: Vec<_> = changes.into_values().collect();
    for change in &mut changes {
        change.is_notable = match change.savings_ns {
            [Some(before), Some(after)] => {
                let (before, after) = (before as f64, after as f64 * rescaling);
                (after - before).abs() > before.max(after) / 3.0
            }
            _ => true,
        };
    }
    changes.sort_by_key(|change| {
        let [before, after] = change.savings_ns.map(Option::unwrap_or_default);
        Reverse(after.abs_diff(before))
    });
    changes
}

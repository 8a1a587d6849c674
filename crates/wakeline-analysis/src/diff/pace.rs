//! The steps of two runs, if they are steps of one kind.

use super::change::Change;
use super::patterns::without_numbers;
use super::series::Series;
use crate::findings::{StepSource, Steps};

/// With fewer, their variation says nothing.
pub const LEAST_STEPS: usize = 5;
/// Past this many, neighbouring steps are summed.
const MOST_SLOTS: usize = 4096;

pub struct Pace {
    pub counts: [usize; 2],
    /// The median step.
    pub step: Change,
    /// The program marks its steps and made more in one run, so totals are compared as if it had not.
    /// More of the steps that were merely detected are more work, and count.
    pub is_rescaled: bool,
    pub(super) slots: [Slots; 2],
    pub(super) durations: [Series; 2],
}

/// Why there is no [`Pace`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unpaced {
    NoSteps,
    /// Only the run of this index has any.
    OnlyIn(usize),
    TooFew,
    Unlike,
}

impl Pace {
    pub(super) fn of(steps: [Option<&Steps>; 2]) -> Result<Self, Unpaced> {
        let steps = match steps {
            [Some(before), Some(after)] => [before, after],
            [None, None] => return Err(Unpaced::NoSteps),
            [_, after] => return Err(Unpaced::OnlyIn(after.is_some().into())),
        };
        let is_marked = match steps.map(|steps| &steps.source) {
            [StepSource::Marks, StepSource::Marks] => true,
            [StepSource::Region(before), StepSource::Region(after)]
            | [StepSource::Period(before), StepSource::Period(after)]
                if without_numbers(before) == without_numbers(after) =>
            {
                false
            }
            _ => return Err(Unpaced::Unlike),
        };
        let counts = steps.map(|steps| steps.spans.len());
        if counts.iter().any(|&count| count < LEAST_STEPS) {
            return Err(Unpaced::TooFew);
        }
        // The first step loads, compiles and fills caches, and so belongs with the start-up.
        let warm = steps.map(|steps| &steps.spans[1..]);
        let durations = warm.map(|spans| {
            Series::of(
                &spans.iter().map(|(start, end)| end.saturating_sub(*start) as f64).collect::<Vec<_>>(),
                1,
            )
        });
        Ok(Self {
            counts,
            step: Change::of_medians(durations),
            is_rescaled: is_marked && counts[0] != counts[1],
            slots: warm.map(Slots::of),
            durations,
        })
    }

    /// Turns what grows with the later run's steps into what is comparable with the earlier run's.
    pub(super) fn rescaling(&self) -> f64 {
        if self.is_rescaled { self.counts[0] as f64 / self.counts[1] as f64 } else { 1.0 }
    }

    /// Whether a step is known to be the same work in both runs.
    pub fn is_like_for_like(&self) -> bool {
        self.is_rescaled || self.counts[0] == self.counts[1]
    }
}

/// Stretches of a run that have equally many steps.
pub(super) struct Slots {
    spans: Vec<(i64, i64)>,
    width: usize,
}

impl Slots {
    fn of(steps: &[(i64, i64)]) -> Self {
        let width = steps.len().div_ceil(MOST_SLOTS);
        let mut spans: Vec<_> =
            steps.chunks_exact(width).map(|some| (some[0].0, some[width - 1].1)).collect();
        // What happens between two steps belongs to the earlier one, unless whole steps are missing there.
        for at in 1..spans.len() {
            let ((start, end), next) = (spans[at - 1], spans[at].0);
            if next.saturating_sub(end) < end.saturating_sub(start) {
                spans[at - 1].1 = next;
            }
        }
        Self { spans, width }
    }

    pub fn zeros(&self) -> Vec<f64> {
        vec![0.0; self.spans.len()]
    }

    /// Gives each slot its part of a span.
    pub fn share_out(&self, start: i64, end: i64, sums: &mut [f64]) {
        let first = self.spans.partition_point(|slot| slot.1 <= start);
        for (slot, sum) in self.spans[first..].iter().take_while(|slot| slot.0 < end).zip(&mut sums[first..])
        {
            *sum += end.min(slot.1).saturating_sub(start.max(slot.0)) as f64;
        }
    }

    pub fn series(&self, sums: &[f64]) -> Series {
        Series::of(sums, self.width)
    }
}

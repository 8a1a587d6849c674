//! One time in two runs, and whether they differ by more than noise.

use super::series::Series;
use serde::Serialize;

/// The noise is this many standard errors wide.
pub(super) const ERRORS: f64 = 3.0;
/// However steady their steps, two runs differ by about this share.
const LEAST_NOISE: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Noise {
    Beyond,
    Within,
    /// There are no steps, or most of the change is outside them.
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Change {
    pub before_ns: i64,
    pub after_ns: i64,
    /// Less what further steps took, if the runs are compared [per step](super::Pace::is_rescaled).
    pub change_ns: i64,
    /// The mean in each run.
    pub per_step_ns: Option<[i64; 2]>,
    pub noise: Noise,
    /// How large a change would be noise, if that is known.
    pub noise_ns: Option<i64>,
}

impl Change {
    /// `None` if there was no time before.
    pub fn share(&self) -> Option<f64> {
        (self.before_ns > 0).then(|| self.change_ns as f64 / self.before_ns as f64)
    }

    pub(super) fn unjudged([before_ns, after_ns]: [i64; 2]) -> Self {
        let change_ns = after_ns.saturating_sub(before_ns);
        Self { before_ns, after_ns, change_ns, per_step_ns: None, noise: Noise::Unknown, noise_ns: None }
    }

    /// Of the median step.
    pub(super) fn of_medians(series: [Series; 2]) -> Self {
        let [before, after] = series;
        let margin = margin(series, before.median_error, after.median_error).max(LEAST_NOISE * before.median);
        let is_beyond = (after.median - before.median).abs() > margin;
        Self {
            noise: if is_beyond { Noise::Beyond } else { Noise::Within },
            noise_ns: Some(margin as i64),
            ..Self::unjudged(series.map(|series| series.median.round() as i64))
        }
    }

    /// Of `totals`, a part of which was spent in the steps.
    pub(super) fn of_totals(totals: [i64; 2], series: [Series; 2], is_rescaled: bool) -> Self {
        let [before, after] = series;
        let steps = if is_rescaled { before.steps } else { after.steps };
        let change = totals[1] as f64 - totals[0] as f64 - (after.steps - steps) * after.mean;
        let inside = after.mean * steps - before.mean * before.steps;
        let whole = |error: fn(Series) -> f64| {
            margin(series, error(before) * before.steps, error(after) * steps)
                .max(LEAST_NOISE * totals[0] as f64)
        };
        let (with_stalls, without_stalls) = (whole(|run| run.mean_error), whole(|run| run.median_error));

        // A stall widens the noise of a total, and must not hide that every step has changed.
        let medians = Self::of_medians(series);
        let shift = (after.median - before.median) * steps.min(before.steps);
        let is_shifted = medians.noise == Noise::Beyond && shift / change >= 0.5;
        let is_outside = (change - inside).abs() > inside.abs();
        let margin = if is_shifted || is_outside { without_stalls.min(with_stalls) } else { with_stalls };
        let noise = match change.abs() > margin {
            false => Noise::Within,
            true if is_outside => Noise::Unknown,
            true => Noise::Beyond,
        };
        Self {
            change_ns: change.round() as i64,
            per_step_ns: Some(series.map(|series| series.mean.round() as i64)),
            noise,
            noise_ns: (noise != Noise::Unknown).then_some(margin as i64),
            ..Self::unjudged(totals)
        }
    }

    /// Takes in a source of noise that needs no steps to be known.
    pub(super) fn with_noise_of(self, noise_ns: i64) -> Self {
        match self.noise_ns {
            _ if self.change_ns.saturating_abs() < noise_ns => {
                Self { noise: Noise::Within, noise_ns: self.noise_ns.max(Some(noise_ns)), ..self }
            }
            known => Self { noise_ns: known.map(|known| known.max(noise_ns)), ..self },
        }
    }
}

/// Errors that rest on few steps are themselves unsure, so the margin widens as Student's t does.
fn margin([before, after]: [Series; 2], before_error: f64, after_error: f64) -> f64 {
    ERRORS * (1.0 + 2.0 / before.steps.min(after.steps)) * before_error.hypot(after_error)
}

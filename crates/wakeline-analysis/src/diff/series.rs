//! What one run's steps say of a time that is measured in each of them.

/// Turns a median absolute deviation into the standard deviation of a normal distribution.
const MAD_TO_SIGMA: f64 = 1.4826;
/// How much less precise the median of normal values is than their mean.
const MEDIAN_TO_MEAN_ERROR: f64 = 1.2533;
/// A step this many deviations above the median is a long one.
const LONG: f64 = 5.0;
/// Neighbouring steps share the machine's mood, so a run counts as at most this many independent parts.
const STRETCHES: usize = 8;

/// Times are nanoseconds a step, and errors are standard errors.
#[derive(Clone, Copy)]
pub(super) struct Series {
    pub steps: f64,
    pub mean: f64,
    pub median: f64,
    /// Each stall counts as a thing that might not have happened.
    pub mean_error: f64,
    /// Stalls do not move it.
    pub median_error: f64,
}

impl Series {
    /// Each of the `sums`, of which there is at least one, is over `width` steps in a row.
    pub fn of(sums: &[f64], width: usize) -> Self {
        let values: Vec<_> = sums.iter().map(|sum| sum / width as f64).collect();
        let count = values.len() as f64;
        let sorted = sorted(values.iter().copied());
        let (median, sigma) = (quantile(&sorted, 0.5), sigma(&values));

        // If steps are of two kinds, the median can leap from one to the other.
        let reach = 0.5 / count.sqrt();
        let leap = (quantile(&sorted, 0.5 + reach) - quantile(&sorted, 0.5 - reach)) / 2.0;
        let median_error = (MEDIAN_TO_MEAN_ERROR * sigma / count.sqrt()).max(leap).max(drift(&values));

        let mut expected = vec![median; values.len()];
        let recurring = recurring(&values, median, sigma);
        if !recurring.is_empty() {
            let level = median_of(recurring.iter().map(|&at| values[at]));
            recurring.into_iter().for_each(|at| expected[at] = level);
        }
        let squares: f64 = values.iter().zip(expected).map(|(value, usual)| (value - usual).powi(2)).sum();
        Self {
            steps: count * width as f64,
            mean: values.iter().sum::<f64>() / count,
            median,
            mean_error: (squares.sqrt() / count).max(drift(&values)),
            median_error,
        }
    }

    pub fn scaled(self, factor: f64) -> Self {
        let [mean, median, mean_error, median_error] =
            [self.mean, self.median, self.mean_error, self.median_error].map(|time| time * factor);
        Self { steps: self.steps, mean, median, mean_error, median_error }
    }
}

/// The error that follows from how the stretches of a run differ.
fn drift(values: &[f64]) -> f64 {
    let stretches = values.chunks_exact((values.len() / STRETCHES).max(1));
    let medians: Vec<_> = stretches.map(|stretch| median_of(stretch.iter().copied())).collect();
    sigma(&medians) / (medians.len() as f64).sqrt()
}

/// The places of the longest steps if they come evenly all through the run, as checkpoints do and stalls do not.
fn recurring(values: &[f64], median: f64, sigma: f64) -> Vec<usize> {
    let [.., third, _, _] = sorted(values.iter().map(|value| value - median))[..] else { return Vec::new() };
    let least = (third / 3.0).max(LONG * sigma);
    let places: Vec<_> = (0..values.len()).filter(|&at| values[at] - median > least).collect();
    if places.len() < 3 {
        return Vec::new();
    }
    let gaps: Vec<_> = places.windows(2).map(|pair| (pair[1] - pair[0]) as f64).collect();
    let usual = median_of(gaps.iter().copied());
    let even = gaps.iter().filter(|&gap| (gap - usual).abs() <= usual / 8.0).count();
    let spans_run = usual * (places.len() + 1) as f64 >= 0.75 * values.len() as f64;
    if spans_run && 3 * even >= 2 * gaps.len() { places } else { Vec::new() }
}

fn sigma(values: &[f64]) -> f64 {
    let median = median_of(values.iter().copied());
    MAD_TO_SIGMA * median_of(values.iter().map(|value| (value - median).abs()))
}

fn median_of(values: impl Iterator<Item = f64>) -> f64 {
    quantile(&sorted(values), 0.5)
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    let place = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

//! A quantity over a job's time, in equal parts.

pub(super) struct Bins {
    /// Bins in a nanosecond.
    scale: f64,
    /// What spans add to the bins in which they begin and end.
    edges: Vec<f64>,
    /// The change, at each bin, in what the spans that cover it whole add. So a long span costs no more than a short one.
    steps: Vec<f64>,
}

impl Bins {
    pub fn new(count: usize, length_ns: i64) -> Self {
        Self { scale: count as f64 / length_ns as f64, edges: vec![0.0; count], steps: vec![0.0; count] }
    }

    /// The times lie between 0 and the length.
    pub fn add(&mut self, start_ns: i64, end_ns: i64, height: f64) {
        let (start, end) = (start_ns as f64 * self.scale, end_ns as f64 * self.scale);
        let [first, last] = [start, end].map(|at| (at as usize).min(self.edges.len() - 1));
        if first == last {
            self.edges[first] += (end - start) * height;
        } else {
            self.edges[first] += ((first + 1) as f64 - start) * height;
            self.edges[last] += (end - last as f64) * height;
            self.steps[first + 1] += height;
            self.steps[last] -= height;
        }
    }

    /// The mean height in each bin.
    pub fn finish(self) -> Vec<f64> {
        let mut whole = 0.0;
        let mean = |(edge, step): (f64, f64)| {
            whole += step;
            edge + whole
        };
        self.edges.into_iter().zip(self.steps).map(mean).collect()
    }
}

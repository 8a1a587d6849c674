//! The smoothest offsets that satisfy a network's links.

use super::bounds::{Network, Rates};
use wakeline_trace::clocks::Knot;

/// How far a rate may stray from its trend. The least that fits is taken.
const WANDERS: [f64; 12] = [0.0, 1e-8, 4e-8, 16e-8, 64e-8, 25e-7, 1e-5, 4e-5, 16e-5, 64e-5, 25e-4, 1e-2];
/// Each pass finds the trends more exactly, so that the next needs less wander.
const PASSES: usize = 5;
/// The error allows for clocks that wander this much more than they were seen to: a rate, and an
/// amount over the whole job, which hides in the latency of messages.
const UNSEEN: (f64, f64) = (1e-6, 20_000.0);

/// The knots and the error of each line, or `None` if the links contradict each other.
pub(super) fn fit(network: &Network) -> Option<Vec<(Vec<Knot>, i64)>> {
    let mut trends = vec![0.0; network.lines().len()];
    let mut best: Option<(Vec<f64>, f64, Vec<Vec<Knot>>)> = None;
    for _ in 0..PASSES {
        let fits = |wander| network.allows(Rates { trends: &trends, wander });
        let least = if fits(0.0) { 0 } else { WANDERS.partition_point(|&wander| !fits(wander)) };
        let is_no_worse = |wander: &&f64| best.as_ref().is_none_or(|best| **wander <= best.1);
        let Some(&wander) = WANDERS.get(least).filter(is_no_worse) else { break };
        let bounds = network.bounds(Rates { trends: &trends, wander })?;
        let middle = |node: usize| Knot {
            time_ns: network.time_ns(node),
            offset_ns: (bounds[node].0 + bounds[node].1) >> 1,
        };
        let knots: Vec<Vec<_>> =
            network.lines().iter().map(|nodes| nodes.clone().map(middle).collect()).collect();
        let next = knots.iter().map(|knots| slope(knots)).collect();
        best = Some((std::mem::replace(&mut trends, next), wander, knots));
        if least == 0 {
            break;
        }
    }
    let (trends, wander, knots) = best?;
    let length_ns = knots[0].last()?.time_ns.saturating_sub(knots[0].first()?.time_ns).max(1) as f64;
    let wander = 4.0 * wander + UNSEEN.0 + (UNSEEN.1 / length_ns).min(1e-3);
    let bounds = network.bounds(Rates { trends: &trends, wander })?;
    let with_error = |(knots, nodes): (Vec<Knot>, &std::ops::Range<usize>)| {
        let errors = knots.iter().zip(&bounds[nodes.clone()]);
        let error_ns =
            errors.map(|(knot, (low, high))| (knot.offset_ns - low).max(high - knot.offset_ns)).max();
        (knots, error_ns.unwrap_or(0))
    };
    Some(knots.into_iter().zip(network.lines()).map(with_error).collect())
}

/// By least squares.
fn slope(knots: &[Knot]) -> f64 {
    let points = knots.iter().map(|knot| {
        (knot.time_ns.saturating_sub(knots[0].time_ns) as f64, (knot.offset_ns - knots[0].offset_ns) as f64)
    });
    let mean = points.clone().map(|(time, _)| time).sum::<f64>() / knots.len() as f64;
    let spread: f64 = points.clone().map(|(time, _)| (time - mean) * (time - mean)).sum();
    points.map(|(time, offset)| (time - mean) * offset).sum::<f64>() / spread.max(1.0)
}

/// Few knots that stay within `tolerance_ns` of all, and how far they really stray.
pub(super) fn simplify(knots: &[Knot], tolerance_ns: i64) -> (Vec<Knot>, i64) {
    if knots.iter().all(|knot| knot.offset_ns == knots[0].offset_ns) {
        return (knots.iter().take(1).copied().collect(), 0);
    }
    let (mut kept, mut strayed_ns, mut stretches) = (vec![knots[0]], 0, vec![(0, knots.len() - 1)]);
    while let Some((from, to)) = stretches.pop() {
        let stray =
            |at: usize| (knots[from].towards(knots[to], knots[at].time_ns) - knots[at].offset_ns).abs();
        match (from + 1..to).map(|at| (stray(at), at)).max() {
            Some((ns, at)) if ns > tolerance_ns => stretches.extend([(at, to), (from, at)]),
            farthest => {
                strayed_ns = strayed_ns.max(farthest.map_or(0, |(ns, _)| ns));
                kept.push(knots[to]);
            }
        }
    }
    (kept, strayed_ns)
}

//! The highest and lowest offsets that some links allow, as shortest paths.
//!
//! Each moment of a line has an offset of its own. A link bounds the difference between two of them,
//! and so does the time between neighbours on one line, since a clock's rate cannot be just anything.

use super::{Link, Moment};
use std::collections::VecDeque;
use std::ops::Range;

const NONE: usize = usize::MAX;

/// The lines are numbered from 0, which is the reference. All must be linked to it both ways.
pub(super) struct Network {
    /// Sorted. A node is an index into this.
    moments: Vec<Moment>,
    lines: Vec<Range<usize>>,
    /// From, to and slack, sorted; for the upper bounds, and reversed for the lower.
    edges: [Vec<(usize, usize, i64)>; 2],
}

/// How fast each line's offset may grow: its trend, give or take `wander`.
#[derive(Clone, Copy)]
pub(super) struct Rates<'a> {
    pub trends: &'a [f64],
    pub wander: f64,
}

impl Network {
    pub fn new(links: &[Link], further: impl Iterator<Item = Moment>) -> Self {
        let mut moments: Vec<_> =
            links.iter().flat_map(|link| [link.earlier, link.later]).chain(further).collect();
        moments.sort_unstable();
        moments.dedup();
        let first = |line| moments.partition_point(|moment| moment.line < line);
        let count = moments.last().map_or(0, |moment| moment.line + 1);
        let lines = (0..count).map(|line| first(line)..first(line + 1)).collect();
        let node = |moment| moments.partition_point(|known| *known < moment);
        let slack = |link: &Link| link.later.time_ns.saturating_sub(link.earlier.time_ns);
        let upper: Vec<_> =
            links.iter().map(|link| (node(link.later), node(link.earlier), slack(link))).collect();
        let lower = upper.iter().map(|&(from, to, slack)| (to, from, slack)).collect();
        let mut edges = [upper, lower];
        edges.iter_mut().for_each(|edges| edges.sort_unstable());
        Self { moments, lines, edges }
    }

    pub fn lines(&self) -> &[Range<usize>] {
        &self.lines
    }

    pub fn time_ns(&self, node: usize) -> i64 {
        self.moments[node].time_ns
    }

    pub fn allows(&self, rates: Rates) -> bool {
        self.distances(rates, 0).is_some()
    }

    /// The lowest and highest offset of each node. Each of the two satisfies every link, and so does
    /// their middle. `None` if no offsets do.
    pub fn bounds(&self, rates: Rates) -> Option<Vec<(i64, i64)>> {
        let (upper, lower) = (self.distances(rates, 0)?, self.distances(rates, 1)?);
        Some(lower.into_iter().map(i64::saturating_neg).zip(upper).collect())
    }

    /// Bellman and Ford's method, a line at a time: two sweeps settle a line.
    fn distances(&self, rates: Rates, direction: usize) -> Option<Vec<i64>> {
        let (edges, count) = (&self.edges[direction], self.moments.len());
        let (mut distances, mut parents) = (vec![i64::MAX; count], vec![NONE; count]);
        distances[0] = 0;
        let (mut queue, mut is_queued) = (VecDeque::from([0]), vec![false; self.lines.len()]);
        let mut work = 0;
        while let Some(line) = queue.pop_front() {
            is_queued[line] = false;
            let mut relax = |from: usize, to: usize, slack: i64| {
                let offered = distances[from].saturating_add(slack);
                let is_shorter = distances[from] != i64::MAX && offered < distances[to];
                if is_shorter {
                    (distances[to], parents[to]) = (offered, from);
                }
                is_shorter
            };
            let trend = rates.trends[line] * [1.0, -1.0][direction];
            let wander = if line == 0 { 0.0 } else { rates.wander };
            let nodes = self.lines[line].clone();
            let steps = (nodes.start + 1..nodes.end).map(|node| (node - 1, node));
            for (from, to) in steps.clone().chain(steps.rev().map(|(from, to)| (to, from))) {
                let elapsed = self.time_ns(to).saturating_sub(self.time_ns(from)) as f64;
                relax(from, to, (trend * elapsed + wander * elapsed.abs()).ceil() as i64);
            }
            let first = |node| edges.partition_point(|edge| edge.0 < node);
            let leaving = &edges[first(nodes.start)..first(nodes.end)];
            for &(from, to, slack) in leaving {
                let line = self.moments[to].line;
                if relax(from, to, slack) && !std::mem::replace(&mut is_queued[line], true) {
                    queue.push_back(line);
                }
            }
            work += nodes.len() + leaving.len();
            if work > 2 * count {
                work = 0;
                if has_cycle(&parents) {
                    return None;
                }
            }
        }
        // Only times at the ends of their range get here.
        distances.iter().all(|distance| distance.unsigned_abs() < 1 << 62).then_some(distances)
    }
}

/// A cycle of shortest paths has a negative length: its links contradict each other.
fn has_cycle(parents: &[usize]) -> bool {
    let mut walks = vec![NONE; parents.len()];
    (0..parents.len()).any(|walk| {
        let mut node = walk;
        while node != NONE && walks[node] == NONE {
            walks[node] = walk;
            node = parents[node];
        }
        node != NONE && walks[node] == walk
    })
}

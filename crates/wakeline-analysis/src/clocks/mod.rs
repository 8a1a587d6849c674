//! The offsets between hosts' clocks, from the fact that nothing arrives before it was sent.
//!
//! `evidence` is gathered for each host apart. Matching it gives links between lines: a line is a
//! host's clock, or a collective, which has only the moment at which all members were inside.
//! Lines that are linked both ways, directly or not, form a group, which `fit` solves.

mod bounds;
mod evidence;
mod fit;

pub use evidence::Evidence;

use bounds::Network;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use wakeline_trace::clocks::{Clocks, HostClock, Knot};
use wakeline_trace::{Result, Trace};

/// Tightening moves rows, so it looks this far beyond a window.
const MARGIN_NS: i64 = 1_000_000_000;
/// After this many rounds of adding the messages that arrive too early, all are added.
const ROUNDS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Moment {
    /// Hosts come first, by name.
    line: usize,
    time_ns: i64,
}

#[derive(Clone, Copy)]
struct Link {
    earlier: Moment,
    later: Moment,
}

impl Link {
    /// By how much `clocks` put it in the wrong order. `None` for a collective's.
    fn reversal_ns(&self, clocks: &[HostClock]) -> Option<i64> {
        let aligned = |moment: Moment| Some(clocks.get(moment.line)?.align(moment.time_ns));
        Some(aligned(self.earlier)?.saturating_sub(aligned(self.later)?))
    }
}

impl Evidence {
    /// With few knots, so that they can be recorded.
    pub fn finish(&self) -> Clocks {
        if self.hosts.len() < 2 {
            return Clocks::default();
        }
        let mut clocks = self.solve(&self.links());
        for clock in &mut clocks.hosts {
            let strayed_ns;
            (clock.knots, strayed_ns) = fit::simplify(&clock.knots, clock.error_ns.map_or(1000, |ns| ns / 8));
            clock.error_ns = clock.error_ns.map(|error_ns| error_ns.saturating_add(strayed_ns));
        }
        clocks
    }

    /// Moves `clocks` until no message in `window` arrives before it was sent, sampled or not. Also
    /// gives how many still do, since the evidence contradicts itself.
    pub fn tighten(
        &self,
        trace: &Trace,
        mut clocks: Clocks,
        window: RangeInclusive<i64>,
    ) -> Result<(Clocks, usize)> {
        let window = window.start().saturating_sub(MARGIN_NS)..=window.end().saturating_add(MARGIN_NS);
        let (all, mut links) = (Self::within(trace, &clocks, &window)?.links(), self.links());
        let between_hosts = |link: &Link| link.earlier.line.max(link.later.line) < self.hosts.len();
        let all: Vec<_> = all.into_iter().filter(between_hosts).collect();
        let reversed = |clocks: &Clocks| -> Vec<Link> {
            all.iter().filter(|link| link.reversal_ns(&clocks.hosts) > Some(0)).copied().collect()
        };
        for round in 0..=ROUNDS {
            let wrong = reversed(&clocks);
            if wrong.is_empty() {
                break;
            }
            links.extend(if round < ROUNDS { &wrong } else { &all });
            let tighter = self.solve(&links);
            if tighter.is_contradicted {
                break;
            }
            clocks = tighter;
        }
        let left = reversed(&clocks).len();
        Ok((clocks, left))
    }

    fn links(&self) -> Vec<Link> {
        let hosts = self.hosts.values().enumerate();
        let mut events: Vec<_> =
            hosts.flat_map(|(line, host)| host.events().map(move |event| (line, event))).collect();
        events.sort_unstable_by_key(|(line, event)| (event.id, *line));
        let (mut links, mut next_line) = (Vec::new(), self.hosts.len());
        for ends in events.chunk_by(|a, b| a.1.id == b.1.id) {
            if ends.len() < 2 || ends.iter().any(|(_, event)| event.is_ambiguous) {
                continue;
            }
            let mut earlier =
                ends.iter().filter_map(|&(line, event)| Some(Moment { line, time_ns: event.after_ns? }));
            let mut later =
                ends.iter().filter_map(|&(line, event)| Some(Moment { line, time_ns: event.before_ns? }));
            if ends[0].1.is_collective {
                let inside = Moment { line: next_line, time_ns: ends[0].1.after_ns.unwrap_or(0) };
                next_line += 1;
                links.extend(earlier.map(|earlier| Link { earlier, later: inside }));
                links.extend(later.map(|later| Link { earlier: inside, later }));
            } else if let (2, Some(earlier), Some(later)) = (ends.len(), earlier.next(), later.next()) {
                links.push(Link { earlier, later });
            }
        }
        links
    }

    fn solve(&self, links: &[Link]) -> Clocks {
        let clocks = self.solve_with(links);
        if !clocks.is_contradicted {
            return clocks;
        }
        // A collective between two groups of ranks, or one that failed, synchronises less than it seems to.
        let messages = links.iter().filter(|link| link.reversal_ns(&clocks.hosts).is_some());
        self.solve_with(&messages.copied().collect::<Vec<_>>())
    }

    fn solve_with(&self, links: &[Link]) -> Clocks {
        let hosts: Vec<_> = self.hosts.values().collect();
        let mut order: Vec<_> = (0..hosts.len()).collect();
        order.sort_by_key(|&host| hosts[host].lowest_rank.unwrap_or(i64::MAX));
        let (groups, places) = groups(links, &order);
        let count_hosts = |group: &[usize]| group.iter().filter(|&&line| line < hosts.len()).count();
        let main = (0..groups.len()).min_by_key(|&group| Reverse(count_hosts(&groups[group]))).unwrap_or(0);

        let (mut inner, mut one_way) = (vec![Vec::new(); groups.len()], Vec::new());
        let renumbered = |moment: Moment| Moment { line: places[moment.line].1, ..moment };
        for link in links {
            match (places[link.earlier.line].0, places[link.later.line].0) {
                (from, to) if from != to => one_way.push((from, to, link)),
                (group, _) => inner[group]
                    .push(Link { earlier: renumbered(link.earlier), later: renumbered(link.later) }),
            }
        }
        let unknown = |host: &String| HostClock { host: host.clone(), ..HostClock::default() };
        let mut clocks = Clocks { hosts: self.hosts.keys().map(unknown).collect(), ..Clocks::default() };
        for (number, (group, links)) in
            groups.iter().zip(inner).enumerate().filter(|(_, group)| group.0.len() > 1)
        {
            let spans =
                group.iter().enumerate().filter_map(|(line, &host)| Some((line, hosts.get(host)?.span?)));
            let ends =
                spans.flat_map(|(line, span)| [span.0, span.1].map(|time_ns| Moment { line, time_ns }));
            let fitted = fit::fit(&Network::new(&links, ends));
            clocks.is_contradicted |= fitted.is_none();
            for (&line, (knots, error_ns)) in group.iter().zip(fitted.into_iter().flatten()) {
                if let Some(clock) = clocks.hosts.get_mut(line) {
                    (clock.knots, clock.error_ns) = (knots, (number == main).then_some(error_ns));
                }
            }
        }
        order_groups(&mut clocks.hosts, &one_way, &groups, main);
        // The leader of another group has not been found to be right; it has only not been moved.
        for clock in clocks.hosts.iter_mut().filter(|clock| clock.error_ns.is_none()) {
            if clock.knots.iter().all(|knot| knot.offset_ns == 0) {
                clock.knots.clear();
            }
        }
        let reference = groups.get(main).map(|group| &clocks.hosts[group[0]]);
        clocks.reference = reference.map(|clock| clock.host.clone());
        clocks
    }
}

/// Links that run only one way bound an offset on one side. Each group moves as little as they demand.
fn order_groups(
    clocks: &mut [HostClock],
    links: &[(usize, usize, &Link)],
    groups: &[Vec<usize>],
    main: usize,
) {
    let needs: Vec<_> =
        links.iter().filter_map(|&(from, to, link)| Some((from, to, link.reversal_ns(clocks)?))).collect();
    let (mut shifts, mut has_moved) = (vec![0i64; groups.len()], true);
    // This ends, since a cycle would have made its groups one.
    while std::mem::take(&mut has_moved) {
        for &(from, to, reversal_ns) in &needs {
            let least = shifts[from].saturating_add(reversal_ns);
            has_moved |= least > shifts[to];
            shifts[to] = shifts[to].max(least);
        }
    }
    for group in needs.iter().flat_map(|need| [need.0, need.1]).collect::<BTreeSet<_>>() {
        let shift = shifts[group].saturating_sub(shifts[main]);
        for &line in groups[group].iter().filter(|_| shift != 0) {
            let Some(HostClock { knots, .. }) = clocks.get_mut(line) else { continue };
            if knots.is_empty() {
                knots.push(Knot { time_ns: 0, offset_ns: 0 });
            }
            knots.iter_mut().for_each(|knot| knot.offset_ns = knot.offset_ns.saturating_add(shift));
        }
    }
}

/// The sets of lines that reach each other, each led by its first host in `order`; and for each line,
/// its group and its place there.
fn groups(links: &[Link], order: &[usize]) -> (Vec<Vec<usize>>, Vec<(usize, usize)>) {
    let pairs: BTreeSet<_> = links.iter().map(|link| (link.earlier.line, link.later.line)).collect();
    let reversed: BTreeSet<_> = pairs.iter().map(|&(from, to)| (to, from)).collect();
    let count = pairs.iter().map(|pair| pair.0.max(pair.1) + 1).fold(order.len(), usize::max);
    let (mut groups, mut places) = (Vec::new(), vec![None; count]);
    for &leader in order {
        if places[leader].is_some() {
            continue;
        }
        let [ahead, behind] = [&pairs, &reversed].map(|pairs| {
            let (mut reached, mut open) = (BTreeSet::from([leader]), vec![leader]);
            while let Some(line) = open.pop() {
                let next = pairs.range((line, 0)..(line + 1, 0)).map(|pair| pair.1);
                open.extend(next.filter(|&next| places[next].is_none() && reached.insert(next)));
            }
            reached
        });
        let others = ahead.intersection(&behind).copied().filter(|&line| line != leader);
        let group: Vec<_> = [leader].into_iter().chain(others).collect();
        group.iter().enumerate().for_each(|(place, &line)| places[line] = Some((groups.len(), place)));
        groups.push(group);
    }
    (groups, places.into_iter().map(Option::unwrap_or_default).collect())
}

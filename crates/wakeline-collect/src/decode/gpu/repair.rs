//! Fits the work of one stream between its launches and the syncs that saw it end.
//!
//! The window comes first, then the order of the stream, and then moving as little as possible. Work
//! that starts too soon pushes what follows it, and work that ends too late pushes what came before.

use super::store::saved_as_tuple;

/// If neighbours do not fit one after the other, the distance between their starts is divided by
/// the first of these that makes them fit. The last leaves a nanosecond.
const SQUEEZES: [i64; 4] = [1, 2, 16, i64::MAX];

saved_as_tuple! {
    /// `start` is by the device's clock, and the window by the host's.
    Timing {
        tid: u32,
        start: i64,
        dur: i64,
        launched: Option<i64>,
        observed: Option<i64>,
    }
}

saved_as_tuple! {
    Placed {
        timing: Timing,
        start: i64,
    }
}

impl Timing {
    fn earliest(&self) -> i64 {
        self.launched.unwrap_or(i64::MIN)
    }

    fn latest(&self) -> i64 {
        self.observed.map_or(i64::MAX, |observed| observed.saturating_sub(self.dur)).max(self.earliest())
    }

    pub fn outlasts_window(&self) -> bool {
        self.launched.zip(self.observed).is_some_and(|(from, to)| from.saturating_add(self.dur) > to)
    }

    /// How long after this one `next` may start, or `None` if the device did not have it later. Work
    /// that overlapped on the device may go on doing so.
    fn distance_to(&self, next: &Self, squeeze: i64) -> Option<i64> {
        let apart = Some(next.start.saturating_sub(self.start)).filter(|apart| *apart >= 0)?;
        Some((apart.min(self.dur) / squeeze).max(apart.min(1)))
    }
}

/// The device's own order, except where its clock has stepped back: a thread's work runs as launched.
pub fn sort_as_run<T>(work: &mut [T], timing: impl Fn(&T) -> Timing) {
    work.sort_by_key(|work| (timing(work).launched.unwrap_or(timing(work).start), timing(work).start));
    let is_steady = |a: &T, b: &T| timing(a).tid != timing(b).tid || timing(a).start <= timing(b).start;
    work.chunk_by_mut(is_steady).for_each(|run| run.sort_by_key(|work| timing(work).start));
}

/// `work` is sorted as it ran, and follows `before`, which can no longer move.
pub fn place(mut before: Option<Placed>, work: &[Timing]) -> Vec<Placed> {
    // For each squeeze, the latest start that leaves room for all that follows.
    let mut latest: Vec<_> = work.iter().map(|timing| SQUEEZES.map(|_| timing.latest())).collect();
    for (at, pair) in work.windows(2).enumerate().rev() {
        for (level, squeeze) in SQUEEZES.into_iter().enumerate() {
            if let Some(distance) = pair[0].distance_to(&pair[1], squeeze) {
                let next = latest[at + 1][level].max(pair[1].earliest());
                latest[at][level] = latest[at][level].min(next.saturating_sub(distance));
            }
        }
    }
    let place_one = |(&timing, latest): (&Timing, [i64; SQUEEZES.len()])| {
        let earliest = |squeeze| {
            let after = |before: Placed| {
                Some(before.start.saturating_add(before.timing.distance_to(&timing, squeeze)?))
            };
            before.and_then(after).unwrap_or(i64::MIN).max(timing.earliest())
        };
        let mut choices = SQUEEZES.into_iter().zip(latest).chain([(i64::MAX, timing.latest())]);
        let floor = choices.find_map(|(squeeze, latest)| Some(earliest(squeeze)).filter(|at| *at <= latest));
        let start = timing.start.min(latest[0]).max(floor.unwrap_or(timing.earliest()));
        *before.insert(Placed { timing, start })
    };
    work.iter().zip(latest).map(place_one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// A stream as it really ran, with a sync after some of its work.
    fn true_stream() -> impl Strategy<Value = Vec<Timing>> {
        let step = (1..20_000i64, 0..5_000i64, 1..100_000i64, prop::bool::weighted(0.1), 1..3u32);
        prop::collection::vec(step, 1..200).prop_map(|steps| {
            let (mut host, mut device, mut work) = (1_000_000_000, 0, Vec::<Timing>::new());
            let last = steps.len() - 1;
            for (at, (pause, latency, dur, is_synced, tid)) in steps.into_iter().enumerate() {
                host += pause;
                let start = (host + latency).max(device);
                device = start + dur;
                work.push(Timing { tid, start, dur, launched: Some(host), observed: None });
                if is_synced || at == last {
                    host = device + latency;
                    work.iter_mut().for_each(|timing| timing.observed = timing.observed.or(Some(host)));
                }
            }
            work
        })
    }

    /// An offset, and a drift in parts per million.
    fn skew() -> impl Strategy<Value = (i64, i64)> {
        (prop_oneof![-50_000_000..50_000_000i64, -50_000..50_000i64], -1000..1000i64)
    }

    fn skewed(work: &[Timing], (offset, drift): (i64, i64)) -> Vec<Timing> {
        let read = |time: i64| time + offset + (time - work[0].start) * drift / 1_000_000;
        work.iter().map(|timing| Timing { start: read(timing.start), ..*timing }).collect()
    }

    fn is_inside(Placed { timing, start }: &Placed) -> bool {
        timing.launched.is_none_or(|launched| launched <= *start)
            && timing.observed.is_none_or(|observed| start.saturating_add(timing.dur) <= observed)
    }

    fn repaired(mut work: Vec<Timing>) -> Vec<Placed> {
        sort_as_run(&mut work, |timing| *timing);
        place(None, &work)
    }

    proptest! {
        #[test]
        fn sound_work_is_untouched(work in true_stream().prop_shuffle()) {
            prop_assert!(repaired(work).iter().all(|placed| placed.start == placed.timing.start));
        }

        #[test]
        fn skewed_work_is_inside_and_in_order(work in true_stream(), skew in skew()) {
            let placed = repaired(skewed(&work, skew).into_iter().rev().collect());
            prop_assert!(placed.iter().all(is_inside));
            for pair in placed.windows(2) {
                let (first, second) = (pair[0], pair[1]);
                prop_assert!(first.timing.launched < second.timing.launched && first.start < second.start);
                let overlap = (first.timing.start + first.timing.dur - second.timing.start).max(0);
                prop_assert!(first.start + first.timing.dur - second.start <= overlap + 1);
            }
        }

        #[test]
        fn no_move_could_be_smaller(work in true_stream(), (offset, _) in skew()) {
            let placed = repaired(skewed(&work, (offset, 0)));
            for (at, &Placed { timing, start }) in placed.iter().enumerate() {
                let (shift, end) = (start - timing.start, start + timing.dur);
                let follows = at > 0 && placed[at - 1].start + placed[at - 1].timing.dur == start;
                let precedes = placed.get(at + 1).is_some_and(|next| next.start == end);
                prop_assert!(shift <= 0 || follows || Some(start) == timing.launched);
                prop_assert!(shift >= 0 || precedes || Some(end) == timing.observed);
                prop_assert!(shift.abs() <= offset.abs());
            }
        }

        #[test]
        fn a_step_of_the_clock_spares_the_work_long_before_it(work in true_stream(), (step, _) in skew()) {
            let later = |timing: &Timing| Timing {
                start: timing.start + 30_000_000 + step,
                launched: timing.launched.map(|time| time + 30_000_000),
                observed: timing.observed.map(|time| time + 30_000_000),
                ..*timing
            };
            let both = work.iter().copied().chain(work.iter().map(later));
            let placed = repaired(both.map(|timing| Timing { tid: 1, ..timing }).collect());
            prop_assert!(placed.iter().all(is_inside));
            prop_assert!(placed.iter().zip(&work).all(|(placed, timing)| placed.start == timing.start));
        }

        #[test]
        fn any_times_end_inside_or_at_the_launch(times in prop::collection::vec(any::<(i64, u32, Option<i64>, Option<i32>)>(), 0..20)) {
            let timing = |(start, dur, launched, window): (i64, u32, Option<i64>, Option<i32>)| {
                let observed = window.map(|window| launched.unwrap_or(0).saturating_add(window.into()));
                Timing { tid: 1, start, dur: dur.into(), launched, observed }
            };
            for placed in repaired(times.into_iter().map(timing).collect()) {
                let is_at_launch = Some(placed.start) == placed.timing.launched;
                let is_right = if placed.timing.outlasts_window() { is_at_launch } else { is_inside(&placed) };
                prop_assert!(is_right);
            }
        }
    }

    #[test]
    fn work_with_too_little_room_overlaps_but_keeps_its_order() {
        let timing = |start| Timing { tid: 1, start, dur: 100, launched: Some(0), observed: Some(1500) };
        let work: Vec<_> = (1..=6).map(|number| timing(1000 + 100 * number)).collect();
        let placed = place(Some(Placed { timing: timing(1000), start: 1000 }), &work);
        let starts: Vec<_> = placed.iter().map(|placed| placed.start).collect();
        assert_eq!(starts, [1050, 1100, 1150, 1200, 1300, 1400]);
    }
}

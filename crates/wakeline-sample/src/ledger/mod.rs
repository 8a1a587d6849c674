//! Sharing out one thread's life among its samples.
//!
//! How long the thread was on a CPU, waiting for one and blocked is known from its switches, and
//! samples only say where. So the weights add up to its life, however few samples there are.

mod missed_waits;

use crate::stack::Stack;
use crate::windows::Windows;
use missed_waits::MissedWaits;
use std::cmp::Reverse;
use std::sync::Arc;
pub use wakeline_trace::stack::State;

/// Time that waits this many periods for a stack is written without one.
const PATIENCE_PERIODS: u64 = 20;
/// How far the kernel's total of a thread's running may be from ours for no reason but timing.
const SLACK_NS: u64 = 50_000_000;
/// The kernel counts a switch as running, and its record falls in the middle.
const SWITCH_NS: u64 = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    OnCpu,
    Preempted,
    Blocked,
}

/// A part of a thread's life. Times are those of the monotonic clock.
pub struct Share {
    pub time_ns: u64,
    pub weight_ns: u64,
    pub state: State,
    pub stack: Option<Arc<Stack>>,
    /// It is one overflow of the trigger's counter.
    pub is_overflow: bool,
}

impl Share {
    fn new(time_ns: u64, weight_ns: u64, state: State, stack: Option<Arc<Stack>>) -> Self {
        Self { time_ns, weight_ns, state, stack, is_overflow: false }
    }
}

/// The kernel's own totals for a thread.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub run_ns: u64,
    pub kernel_ns: u64,
    /// Runnable, whether preempted or just woken.
    pub delay_ns: u64,
    /// When they were read, which may be well after the last switch that is known.
    pub read_at: u64,
}

/// What the source of samples and switches is like.
#[derive(Clone, Copy)]
pub struct Method {
    pub period_ns: u64,
    /// Samples fall in the kernel as often as anywhere.
    pub samples_kernel: bool,
    /// Without this, `Phase::OnCpu` only means runnable.
    pub sees_switches: bool,
    /// Samples on a CPU come from a counter, and not from the clock.
    pub has_trigger: bool,
}

pub struct Ledger {
    method: Method,
    phase: Phase,
    /// When the phase began, and how far it has been booked.
    since: u64,
    booked: u64,
    /// When it was last settled.
    settled: u64,
    /// Where it is blocked now, and when that had been read.
    blocked_in: Option<(Arc<Stack>, u64)>,
    last_stack: Option<Arc<Stack>>,
    /// Those of samples on a CPU have no weight yet. Each has whether a wake-up ended it.
    shares: Vec<(Share, bool)>,
    /// Time that is in no share yet.
    on_cpu: u64,
    runnable: u64,
    missed: MissedWaits,
    kernel: u64,
    /// The kernel's totals, as far as they are accounted for.
    usage: Usage,
    /// Since it was last settled.
    switches: u64,
    /// It has run without a switch being seen.
    pub is_astray: bool,
}

impl Ledger {
    pub fn new(method: Method, phase: Phase, at: u64) -> Self {
        Self {
            method,
            phase,
            since: at,
            booked: at,
            settled: at,
            blocked_in: None,
            last_stack: None,
            shares: Vec::new(),
            on_cpu: 0,
            runnable: 0,
            missed: MissedWaits::new(4 * method.period_ns),
            kernel: 0,
            usage: Usage::default(),
            switches: 0,
            is_astray: false,
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn since(&self) -> u64 {
        self.since
    }

    pub fn settled(&self) -> u64 {
        self.settled
    }

    /// Whether it has been blocked ever since it was last settled.
    pub fn is_idle(&self) -> bool {
        self.phase == Phase::Blocked && self.since <= self.settled && !self.is_astray
    }

    pub fn wants_blocked_stack(&self) -> bool {
        self.phase == Phase::Blocked && self.blocked_in.is_none()
    }

    pub fn saw_blocked(&mut self, stack: Arc<Stack>, read_by: u64) {
        self.blocked_in = Some((stack, read_by));
    }

    pub fn saw_on_cpu(&mut self, time_ns: u64, state: State, stack: Option<Arc<Stack>>) {
        self.last_stack.clone_from(&stack);
        self.shares.push((
            Share { is_overflow: self.method.has_trigger, ..Share::new(time_ns, 0, state, stack) },
            false,
        ));
    }

    pub fn enter(&mut self, phase: Phase, at: u64, windows: &Windows) {
        // It woke while its stack was being read.
        self.blocked_in.take_if(|(_, read_by)| at < *read_by);
        self.book(at, true, windows);
        self.switches += 1;
        (self.phase, self.since, self.blocked_in) = (phase, self.booked, None);
    }

    fn book(&mut self, until: u64, is_over: bool, windows: &Windows) {
        let (from, until, period) = (self.booked, until.max(self.booked), self.method.period_ns);
        let (time_ns, open) = windows.overlap(from..until);
        self.booked = until;
        match (self.phase, &self.blocked_in) {
            (Phase::OnCpu, _) => {
                (self.on_cpu, self.usage.run_ns) = (self.on_cpu + open, self.usage.run_ns + until - from)
            }
            (Phase::Preempted, _) => {
                self.usage.delay_ns += until - from;
                self.runnable += open;
                if self.runnable >= period && open > 0 {
                    self.share_runnable(time_ns);
                }
            }
            (Phase::Blocked, Some((stack, _))) if open > 0 => {
                if is_over {
                    self.missed.caught(until - self.since, stack, until);
                }
                let share = Share::new(time_ns, open, State::Blocked, Some(stack.clone()));
                self.shares.push((share, is_over));
            }
            (Phase::Blocked, _) if open >= self.missed.longest_ns => {
                self.shares.push((Share::new(time_ns, open, State::Blocked, None), is_over));
            }
            (Phase::Blocked, _) => self.missed.missed(until - self.since, open),
        }
    }

    fn share_runnable(&mut self, time_ns: u64) {
        let (weight_ns, stack) = (std::mem::take(&mut self.runnable), self.last_stack.clone());
        self.shares.push((Share::new(time_ns, weight_ns, State::Runnable, stack), false));
    }

    /// Gives the shares up to `now`. Unless it `is_last`, a little may be held over.
    pub fn settle(&mut self, now: u64, usage: Option<Usage>, is_last: bool, windows: &Windows) -> Vec<Share> {
        self.blocked_in.take_if(|(_, read_by)| now < *read_by);
        self.book(now, is_last, windows);
        let ((first_open, open), whole) =
            (windows.overlap(self.settled..self.booked), self.booked - self.settled);
        let while_open = |ns: u64| (u128::from(ns) * u128::from(open) / u128::from(whole.max(1))) as u64;
        if let Some(usage) = usage {
            self.kernel += while_open(usage.kernel_ns.saturating_sub(self.usage.kernel_ns));
            let delay = usage.delay_ns.saturating_sub(self.usage.delay_ns);
            (self.usage.kernel_ns, self.usage.delay_ns) = (usage.kernel_ns, self.usage.delay_ns + delay);
            if self.method.sees_switches {
                // Switches do not show when a thread is woken, only when it then gets a CPU.
                self.runnable += self.take_from_blocked(while_open(delay), true);
            } else {
                let waited = while_open(delay).min(self.on_cpu);
                (self.on_cpu, self.runnable) = (self.on_cpu - waited, self.runnable + waited);
                self.usage.run_ns = self.usage.run_ns.saturating_sub(delay);
            }
            self.reconcile(usage.run_ns, usage.read_at.saturating_sub(now), while_open);
        }
        let mut shares: Vec<Share> = self.shares.drain(..).map(|(share, _)| share).collect();
        let mut unplaced = self.weigh_samples(&mut shares, usage.is_some(), is_last);
        let period = self.method.period_ns;
        if is_last || self.runnable >= period || open == 0 {
            unplaced.push((State::Runnable, std::mem::take(&mut self.runnable), self.last_stack.clone()));
        }
        let missed =
            self.missed.take(now, if is_last { [0; 2] } else { [period, 10 * PATIENCE_PERIODS * period] });
        unplaced.extend(missed.map(|(weight, stack)| (State::Blocked, weight, stack)));
        shares.retain(|share| share.weight_ns > 0 || share.is_overflow);
        for (state, weight_ns, stack) in unplaced.into_iter().filter(|(_, weight, _)| *weight > 0) {
            let time_ns = widest_gap(&mut shares, first_open, self.booked);
            shares.push(Share::new(time_ns, weight_ns, state, stack));
        }
        self.settled = self.booked;
        shares
    }

    /// Believes the kernel where it has the thread running for much longer or shorter than we saw.
    fn reconcile(&mut self, run_ns: u64, lag_ns: u64, while_open: impl Fn(u64) -> u64) {
        let (seen, switching) = (self.usage.run_ns, std::mem::take(&mut self.switches) * SWITCH_NS);
        if run_ns > seen + SLACK_NS + switching + lag_ns || self.is_astray && run_ns > seen {
            self.on_cpu += self.take_from_blocked(while_open(run_ns - seen), false);
            (self.usage.run_ns, self.is_astray) = (run_ns, self.method.sees_switches);
        } else if run_ns > 0 && seen > run_ns + SLACK_NS && !self.method.sees_switches {
            // It was stopped, and so were we.
            let weight_ns = while_open(seen - run_ns).min(self.on_cpu);
            self.shares.push((Share::new(self.settled, weight_ns, State::Blocked, None), false));
            (self.on_cpu, self.usage.run_ns) = (self.on_cpu - weight_ns, run_ns);
        } else if self.method.sees_switches {
            self.usage.run_ns = run_ns;
        }
    }

    /// Takes equal parts from the waits, as far as each has that much, and says how much that was.
    fn take_from_blocked(&mut self, wanted: u64, only_ended: bool) -> u64 {
        let is_source =
            |share: &Share, is_woken: bool| is_woken || !only_ended && share.state != State::Running;
        let waits = self.shares.iter_mut().filter(|(share, is_woken)| is_source(share, *is_woken));
        let mut sources: Vec<&mut u64> =
            waits.map(|(share, _)| &mut share.weight_ns).chain(self.missed.times()).collect();
        sources.sort_unstable();
        let mut left = wanted;
        for (others, source) in (1..=sources.len() as u64).rev().zip(sources) {
            let taken = (left / others).min(*source);
            (*source, left) = (*source - taken, left - taken);
        }
        wanted - left
    }

    /// Shares the time on a CPU among the samples, and gives what is left without one.
    fn weigh_samples(&mut self, shares: &mut [Share], knows_usage: bool, is_last: bool) -> Vec<Unplaced> {
        let Method { period_ns, samples_kernel, sees_switches, has_trigger } = self.method;
        let count = |state| shares.iter().filter(|share| share.state == state).count() as u64;
        let (in_program, in_kernel) = (count(State::Running), count(State::Kernel));
        let kernel = match () {
            _ if samples_kernel => self.on_cpu * in_kernel / (in_kernel + in_program).max(1),
            // Its totals have gone with the thread. The samples that did not come fell in the kernel.
            _ if !knows_usage && sees_switches && !has_trigger => {
                self.on_cpu.saturating_sub((in_program + 1) * period_ns)
            }
            _ => self.kernel.min(self.on_cpu),
        };
        self.kernel = self.kernel.saturating_sub(kernel);
        let mut left = Vec::new();
        for (state, mut samples, mut time) in
            [(State::Kernel, in_kernel, kernel), (State::Running, in_program, self.on_cpu - kernel)]
        {
            if samples == 0 && state == State::Running && !is_last && time < PATIENCE_PERIODS * period_ns {
                continue;
            }
            self.on_cpu -= time;
            for share in shares.iter_mut().filter(|share| share.state == state) {
                share.weight_ns = time / samples;
                (time, samples) = (time - share.weight_ns, samples - 1);
            }
            // A remnant goes to the last sample, which was within a period of it.
            let is_remnant = state == State::Running && time <= period_ns && !has_trigger;
            left.push((state, time, self.last_stack.clone().filter(|_| is_remnant)));
        }
        left
    }
}

/// A share whose moment is not known.
type Unplaced = (State, u64, Option<Arc<Stack>>);

/// Where the longest stretch begins that no share covers.
fn widest_gap(shares: &mut [Share], from: u64, until: u64) -> u64 {
    shares.sort_by_key(|share| share.time_ns);
    let ends = [from].into_iter().chain(shares.iter().map(|share| share.time_ns + share.weight_ns));
    let starts = shares.iter().map(|share| share.time_ns).chain([until]);
    ends.zip(starts)
        .min_by_key(|(end, next)| Reverse(next.saturating_sub(*end)))
        .map_or(from, |(end, _)| end.min(until))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const MS: u64 = 1_000_000;
    const METHOD: Method =
        Method { period_ns: 5 * MS, samples_kernel: false, sees_switches: true, has_trigger: false };

    fn open_from(time: u64) -> Windows {
        let mut windows = Windows::default();
        windows.note(time, true);
        windows
    }

    fn totals(shares: &[Share]) -> [u64; 4] {
        State::ALL.map(|state| {
            shares.iter().filter(|share| share.state == state).map(|share| share.weight_ns).sum()
        })
    }

    #[test]
    fn the_kernels_totals_tell_what_switches_cannot() {
        let (windows, mut ledger) = (open_from(0), Ledger::new(METHOD, Phase::OnCpu, 0));
        ledger.saw_on_cpu(5 * MS, State::Running, None);
        ledger.enter(Phase::Preempted, 30 * MS, &windows);
        ledger.enter(Phase::OnCpu, 40 * MS, &windows);
        ledger.enter(Phase::Blocked, 50 * MS, &windows);
        ledger.saw_blocked(Arc::default(), 51 * MS);
        ledger.enter(Phase::OnCpu, 100 * MS, &windows);
        let usage = Usage { run_ns: 40 * MS, kernel_ns: 30 * MS, delay_ns: 18 * MS, read_at: 100 * MS };
        assert_eq!(
            totals(&ledger.settle(100 * MS, Some(usage), true, &windows)),
            [10, 30, 18, 42].map(|ms| ms * MS)
        );
    }

    #[test]
    fn a_thread_is_astray_only_if_it_ran_before_the_last_known_switch() {
        for (read_at, is_astray) in [(100 * MS, true), (300 * MS, false)] {
            let mut ledger = Ledger::new(METHOD, Phase::Blocked, 0);
            ledger.settle(
                100 * MS,
                Some(Usage { run_ns: 90 * MS, read_at, ..Usage::default() }),
                false,
                &open_from(0),
            );
            assert_eq!(ledger.is_astray, is_astray);
        }
    }

    #[test]
    fn missed_waits_go_to_one_of_their_length_and_a_torn_stack_to_none() {
        let (windows, mut ledger) = (open_from(0), Ledger::new(METHOD, Phase::OnCpu, 0));
        let stacks: [Arc<Stack>; 3] = Default::default();
        for (start, end, seen) in [
            (0, 2, None),
            (2, 4, Some((0, 5))),
            (4, 90, Some((1, 9))),
            (90, 92, Some((2, 90))),
            (92, 93, None),
        ] {
            ledger.enter(Phase::Blocked, start * MS, &windows);
            seen.into_iter().for_each(|(stack, at)| ledger.saw_blocked(stacks[stack].clone(), at * MS));
            ledger.enter(Phase::OnCpu, end * MS, &windows);
        }
        let shares = ledger.settle(93 * MS, None, true, &windows);
        let which = |share: &Share| {
            stacks.iter().position(|stack| share.stack.as_ref().is_some_and(|seen| Arc::ptr_eq(stack, seen)))
        };
        let mut weights: Vec<_> = shares.iter().map(|share| (which(share), share.weight_ns / MS)).collect();
        weights.sort();
        assert_eq!(weights, [(None, 1), (Some(1), 86), (Some(2), 2), (Some(2), 4)]);
    }

    proptest! {
        #[test]
        fn weights_add_up_to_the_life_within_the_gate(
            steps in prop::collection::vec((0..7u8, 0..30 * MS), 0..200),
            (opens, samples_kernel, sees_switches) in (0..1000 * MS, any::<bool>(), any::<bool>()),
        ) {
            let method = Method { samples_kernel, sees_switches, ..METHOD };
            let (windows, mut ledger) = (open_from(opens), Ledger::new(method, Phase::OnCpu, 0));
            let (mut now, mut shares) = (0, Vec::new());
            for (kind, elapsed) in steps {
                now += elapsed;
                match kind {
                    0..3 => ledger.enter([Phase::OnCpu, Phase::Preempted, Phase::Blocked][kind as usize], now, &windows),
                    3 | 4 => ledger.saw_on_cpu(now, State::ALL[kind as usize - 3], None),
                    5 => ledger.saw_blocked(Arc::default(), now),
                    _ => {
                        let usage = Usage { run_ns: now / 4, kernel_ns: now / 7, delay_ns: now / 3, read_at: now };
                        shares.extend(ledger.settle(now, Some(usage), false, &windows));
                    }
                }
            }
            shares.extend(ledger.settle(now, None, true, &windows));
            prop_assert_eq!(totals(&shares).iter().sum::<u64>(), now.saturating_sub(opens));
        }
    }
}

//! Hosts' timelines become one, on the graph's own clock.

use super::timeline::Timeline;
use crate::merge::Merge;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::hash::Hash;
use wakeline_trace::clocks::Clocks;

/// They stay apart until the hosts' clocks are known.
#[derive(Serialize, Deserialize)]
pub(crate) struct Timelines(pub Vec<Timeline>);

impl Merge for Timelines {
    fn merge(&mut self, later: Self) {
        self.0.extend(later.0);
    }
}

/// Numbers values in the order in which they come.
pub(super) struct Numbering<T>(HashMap<T, u32>);

impl<T: Clone + Eq + Hash> Numbering<T> {
    pub fn of(known: &[T]) -> Self {
        Self(known.iter().cloned().zip(0..).collect())
    }

    pub fn number(&mut self, list: &mut Vec<T>, value: T) -> u32 {
        *self.0.entry(value).or_insert_with_key(|value| {
            list.push(value.clone());
            list.len() as u32 - 1
        })
    }
}

impl Timelines {
    pub(super) fn join(self, clocks: &Clocks) -> Timeline {
        let windows = self.0.iter().map(|host| host.windows).reduce(|one, other| one.narrower(other));
        let mut all = Timeline::new(windows.expect("a trace has a view"));
        let (mut sites, mut texts) = (Numbering::of(&all.sites), Numbering::of(&all.texts));
        for mut host in self.0 {
            // One whose rows have no times was never seen.
            host.actors.iter_mut().for_each(|actor| actor.start = actor.start.min(actor.end));
            host.align(clocks);
            host.keep_only(all.windows);
            host.squeeze();
            let sites: Vec<_> = host.sites.drain(..).map(|site| sites.number(&mut all.sites, site)).collect();
            let texts: Vec<_> = host.texts.drain(..).map(|text| texts.number(&mut all.texts, text)).collect();
            all.append(host, &sites, &texts);
        }
        all
    }
}

impl Timeline {
    fn for_each_time(&mut self, mut change: impl FnMut(u32, &mut i64)) {
        let mut both = |actor, times: [&mut i64; 2]| times.into_iter().for_each(|time| change(actor, time));
        (0..).zip(&mut self.actors).for_each(|(id, actor)| both(id, [&mut actor.start, &mut actor.end]));
        self.waits.iter_mut().for_each(|wait| both(wait.actor, [&mut wait.start, &mut wait.end]));
        self.aliases.iter_mut().for_each(|alias| both(alias.actor, [&mut alias.start, &mut alias.end]));
        self.io.iter_mut().for_each(|run| both(run.actor, [&mut run.start, &mut run.end]));
        self.kernels.iter_mut().for_each(|work| both(work.actor, [&mut work.start, &mut work.end]));
        self.signals.iter_mut().for_each(|signal| change(signal.actor, &mut signal.at));
        self.samples.iter_mut().for_each(|sample| change(sample.actor, &mut sample.at));
    }

    fn align(&mut self, clocks: &Clocks) {
        if clocks.hosts.is_empty() {
            return;
        }
        let hosts: Vec<_> = self.actors.iter().map(|actor| actor.party.host.clone()).collect();
        let align = |actor: u32, time: i64| clocks.align(&hosts[actor as usize], time);
        self.for_each_time(|actor, time| *time = align(actor, *time));
        for repeats in &mut self.repeats {
            for (start, end) in &mut repeats.spans {
                (*start, *end) = (align(repeats.actor, *start), align(repeats.actor, *end));
            }
        }
    }

    fn squeeze(&mut self) {
        let windows = self.windows;
        let length = |start, end| windows.squeeze(end) - windows.squeeze(start);
        for run in self.io.iter_mut().filter(|run| run.end > run.start) {
            let share = length(run.start, run.end) as f64 / run.end.saturating_sub(run.start) as f64;
            for sum in [&mut run.busy_ns, &mut run.calls, &mut run.bytes] {
                *sum = (*sum as f64 * share).round() as i64;
            }
        }
        for sample in self.samples.iter_mut().filter(|sample| sample.is_blocked()) {
            sample.weight_ns = length(sample.at, sample.end());
        }
        // A damaged length must not overflow the sums that follow.
        let longest = length(i64::MIN, i64::MAX);
        self.samples.iter_mut().for_each(|sample| sample.weight_ns = sample.weight_ns.min(longest));
        self.io.iter_mut().for_each(|run| run.busy_ns = run.busy_ns.min(longest));
        self.for_each_time(|_, time| *time = windows.squeeze(*time));
    }

    fn append(&mut self, mut host: Self, sites: &[u32], texts: &[u32]) {
        let first = self.actors.len() as u32;
        let renumber = |actor: &mut u32, own_sites: &mut [&mut u32], own_texts: &mut [&mut u32]| {
            *actor += first;
            own_sites.iter_mut().for_each(|site| **site = sites[**site as usize]);
            own_texts.iter_mut().for_each(|text| **text = texts[**text as usize]);
        };
        macro_rules! append {
            ($($list:ident [$($site:ident)*] [$($text:ident)*])*) => {$(
                for row in &mut host.$list {
                    renumber(&mut row.actor, &mut [$(&mut row.$site),*], &mut [$(&mut row.$text),*]);
                }
                match self.$list.is_empty() {
                    true => self.$list = host.$list,
                    false => self.$list.append(&mut host.$list),
                }
            )*};
        }
        append! {
            waits [site] [call object]
            signals [] []
            aliases [] []
            io [site] [path]
            samples [site] []
            kernels [site] [name]
            repeats [] [name]
        }
        host.actors.iter_mut().for_each(|actor| actor.program = texts[actor.program as usize]);
        self.actors.append(&mut host.actors);
        self.hosts.append(&mut host.hosts);
        self.sockets.append(&mut host.sockets);
    }
}

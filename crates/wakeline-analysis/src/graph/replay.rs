//! Plays the job again with some time taken out. Each pause still waits for all its sources, so a
//! saving ends where another path becomes the longest.

use super::timeline::{ActorId, Need};
use super::{Actor, Doing, Graph, Pause, Source, overlap};
use foldhash::HashMap;
use std::ops::Range;

/// How long a thread may take to wake when it has a CPU.
const WAKING_NS: i64 = 200_000;
/// How many threads, and stretches of each, are looked at for what kept one from its CPU.
const NEAREST: usize = 8;
/// A lock has no fixed order: a thread that came much earlier would be first, and not wait for the
/// same holder. So a wait for one grows by at most this many times its length.
const LOCK_GROWTH: i64 = 4;

/// A change to the job. Each list has an entry for each pause.
pub(crate) struct Fix<'a> {
    graph: &'a Graph,
    /// What is taken out of the actor's own time before it.
    relief: Vec<i64>,
    changes: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    None,
    /// It ends as soon as its sources allow.
    NoLag,
    /// It does not wait at all.
    Cut,
}

impl<'a> Fix<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self { graph, relief: vec![0; graph.pauses.len()], changes: vec![Change::None; graph.pauses.len()] }
    }

    pub fn cut(&mut self, place: usize) {
        self.changes[place] = Change::Cut;
    }

    pub fn remove_lag(&mut self, place: usize) {
        self.changes[place] = Change::NoLag;
    }

    /// Takes `ns` out of the actor's own time during that span, evenly.
    pub fn shorten(&mut self, actor: ActorId, during: Range<i64>, ns: i64) {
        let graph = self.graph;
        let share = ns as f64 / graph.own_ns(actor, during.clone()).max(1) as f64;
        for place in graph.place_at(actor, during.start)..graph.places_of(actor).end {
            let stretch = graph.stretch_before(place);
            if stretch.start >= during.end {
                break;
            }
            self.relieve(place, (overlap(&stretch, &during) as f64 * share.min(1.0)) as i64);
        }
    }

    /// Takes out the time before a sample that it stands for.
    pub fn remove(&mut self, doing: &Doing) {
        let mut ns = doing.ns;
        let places = self.graph.places_of(doing.actor).start..=self.graph.place_at(doing.actor, doing.end);
        let mut reach = 4 * ns;
        for place in places.rev() {
            let stretch = self.graph.stretch_before(place);
            ns -= self.relieve(place, ns);
            reach -= stretch.end - stretch.start + 1_000;
            if ns <= 0 || reach <= 0 {
                break;
            }
        }
    }

    /// Gives how much there was left to take.
    fn relieve(&mut self, place: usize, ns: i64) -> i64 {
        let stretch = self.graph.stretch_before(place);
        let taken = ns.min(stretch.end - stretch.start - self.relief[place]).max(0);
        self.relief[place] += taken;
        taken
    }
}

/// How much earlier than in the trace an actor goes on after a pause.
#[derive(Clone, Copy, Default)]
struct Lead {
    ns: i64,
    /// It has idled since it last waited for someone, so it could be any amount earlier.
    is_loose: bool,
}

impl Graph {
    fn stretch_before(&self, place: usize) -> Range<i64> {
        let wait = &self.pauses[place].wait;
        let start = if wait.need == Need::Birth { wait.start } else { self.pauses[place - 1].wait.end };
        start.min(wait.start)..wait.start
    }

    /// How much sooner the job would end, in the graph's time.
    pub fn saving(&self, fix: &Fix) -> i64 {
        let mut leads = vec![Lead::default(); self.pauses.len()];
        let mut meetings = HashMap::default();
        for place in self.order.iter().map(|&place| place as usize) {
            let (pause, wait) = (&self.pauses[place], &self.pauses[place].wait);
            if wait.need == Need::Birth {
                let parent = self.sources_of(pause).first();
                leads[place].ns = parent.map_or(0, |&parent| self.lead_at(parent, fix, &leads).ns);
                continue;
            }
            let before = leads[place - 1];
            let arrival = Lead { ns: before.ns + fix.relief[place], ..before };
            let sources = self.sources_of(pause);
            let Some(last) = sources.last().filter(|_| fix.changes[place] != Change::Cut) else {
                let gained = if fix.changes[place] == Change::Cut { wait.length() } else { 0 };
                let idles = sources.is_empty() && wait.need != Need::Moment;
                leads[place] = Lead { ns: arrival.ns + gained, is_loose: arrival.is_loose || idles };
                continue;
            };
            let latest = |sources: &[Source]| {
                let leads = sources.iter().map(|&source| (source.at, self.lead_at(source, fix, &leads)));
                leads.filter(|(_, lead)| !lead.is_loose).map(|(at, lead)| at - lead.ns).max()
            };
            let released = match sources.len() {
                ..8 => latest(sources),
                // Those who leave a meeting later have seen the same arrivals, and maybe more.
                count => {
                    let (seen, known) = meetings.entry(pause.sources.start).or_insert((0, None));
                    (*known, *seen) = (latest(&sources[count.min(*seen)..]).max(*known), count.max(*seen));
                    *known
                }
            };
            let ready = wait.start.max(last.at);
            leads[place] = match released {
                None => Lead { is_loose: self.is_idle(wait.actor), ..arrival },
                // It may have been slow to notice, but no slower than it would be again.
                Some(released) if arrival.is_loose => Lead { ns: last.at - released, is_loose: false },
                Some(released) => Lead { ns: ready - released.max(wait.start - arrival.ns), is_loose: false },
            };
            if wait.need.is_lock() && !arrival.is_loose {
                leads[place].ns = leads[place].ns.max(arrival.ns - LOCK_GROWTH * wait.length());
            }
            if fix.changes[place] == Change::NoLag {
                leads[place].ns += wait.end - ready.min(wait.end);
            } else if wait.end - ready > WAKING_NS && !wait.need.is_communication() {
                leads[place].ns += self.relief_of_kin(pause, ready..wait.end, fix);
            }
        }

        // Any other thread ends with its process, or is joined.
        let mains = (0..).zip(&self.actors).filter(|(_, actor)| actor.is_main_thread());
        let ends = mains.map(|(id, actor)| (actor.end, leads[self.places_of(id).end - 1]));
        let ends: Vec<_> =
            ends.filter(|(_, lead)| !lead.is_loose).map(|(end, lead)| (end, end - lead.ns)).collect();
        let last = |end: fn(&(i64, i64)) -> i64| ends.iter().map(end).max().unwrap_or(0);
        (last(|end| end.0) - last(|end| end.1)).max(0)
    }

    /// A thread that is slow to wake is mostly behind one of its own process on the CPU. It gains what that one does.
    fn relief_of_kin(&self, pause: &Pause, lag: Range<i64>, fix: &Fix) -> i64 {
        let waiter = self.actor(pause.wait.actor);
        let is_kin = |actor: &Actor| !actor.is_device() && actor.party.process == waiter.party.process;
        let relief = |source: &Source| {
            let places = self.place_at(source.actor, lag.start)..=self.place_at(source.actor, lag.end);
            let within = |place: usize| {
                let stretch = self.stretch_before(place);
                fix.relief[place] as f64 * overlap(&stretch, &lag) as f64
                    / (stretch.end - stretch.start).max(1) as f64
            };
            places.take(NEAREST).map(within).sum::<f64>() as i64
        };
        let sources = self.sources_of(pause).iter().rev().take(NEAREST);
        let kin = sources.filter(|source| !waiter.is_device() && is_kin(self.actor(source.actor)));
        kin.map(relief).max().unwrap_or(0)
    }

    fn lead_at(&self, source: Source, fix: &Fix, leads: &[Lead]) -> Lead {
        let place = self.place_at(source.actor, source.at);
        if self.pauses[place].wait.need == Need::Birth {
            return leads[place];
        }
        let stretch = self.stretch_before(place);
        let passed = (source.at - stretch.start) as f64 / (stretch.end - stretch.start).max(1) as f64;
        Lead {
            ns: leads[place - 1].ns + (fix.relief[place] as f64 * passed.min(1.0)) as i64,
            ..leads[place - 1]
        }
    }
}

//! Who waited for whom: one graph over threads, processes, ranks and devices.
//!
//! An actor's life is a row of **pauses**, with its own time between them. A pause has **sources**:
//! the moments of other actors without which it could not have ended. Two things are done with it.
//! [`Graph::follow`] goes back through the pauses to the work that they waited for, and
//! [`Graph::saving`] replays the job with some work or some waiting taken out.
//!
//! ```text
//! trainer  ──────┤ pause ╎lag├──────┤ pause  ╎├───
//!                        ↑                   ↑
//! worker   ── decode ────●──── decode ───────●────
//! ```

mod doings;
mod follow;
mod join;
mod keys;
mod link;
mod load;
mod pace;
mod replay;
mod sites;
mod timeline;
mod windows;

pub(crate) use doings::{Doing, Profile};
pub(crate) use follow::Leg;
pub(crate) use join::Timelines;
pub(crate) use link::Unfinished;
pub(crate) use load::cost::LAUNCH as LAUNCH_COST_NS;
pub(crate) use pace::LEAST_FEEDS;
pub(crate) use replay::Fix;
pub(crate) use timeline::{
    Actor, ActorId, Host, IoClass, IoRun, Kernel, Need, Repeats, SiteId, TextId, Wait,
};
pub use windows::Windows;

use crate::groups::Site;
use std::ops::Range;
use wakeline_trace::clocks::Clocks;

/// A moment of an actor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Source {
    pub at: i64,
    pub actor: ActorId,
}

pub(crate) struct Pause {
    pub wait: Wait,
    /// In [`Graph::sources`], in order of time. Those who meet at a barrier share theirs.
    /// With none it is elastic: a launcher's idling, which ends whenever the rest does.
    pub sources: Range<u32>,
}

pub(crate) struct Graph {
    pub windows: Windows,
    pub hosts: Vec<Host>,
    pub sites: Vec<Site>,
    pub texts: Vec<String>,
    pub actors: Vec<Actor>,
    /// By actor and then by time. Each actor's begin with its birth and end with its death.
    pub pauses: Vec<Pause>,
    first_pauses: Vec<usize>,
    /// The sum of the lengths of the pauses before each place.
    paused_before: Vec<i64>,
    sources: Vec<Source>,
    /// The places of the pauses, by the time of their ends.
    order: Vec<u32>,
    /// What actors did in their own time, by actor and then by end.
    pub doings: Vec<Doing>,
    first_doings: Vec<usize>,
    /// By actor and then by start.
    pub io: Vec<IoRun>,
    pub kernels: Vec<Kernel>,
    pub repeats: Vec<Repeats>,
    pub unfinished: Vec<Unfinished>,
    /// Those that only wait for others to finish, or for nothing.
    is_idle: Vec<bool>,
    /// The largest error of a host's clock.
    pub clock_error_ns: i64,
}

impl Graph {
    pub fn new(timelines: Timelines, clocks: &Clocks) -> Self {
        let mut timeline = timelines.join(clocks);
        sites::mend(&mut timeline);
        let link::Linked { pauses, sources, unlinked, unfinished, is_idle } = link::link(&mut timeline);
        let mut order: Vec<u32> = (0..pauses.len() as u32).collect();
        order.sort_by_key(|&place| pauses[place as usize].wait.end);
        let timeline::Timeline {
            windows, hosts, sites, texts, actors, io, samples, kernels, repeats, ..
        } = timeline;
        let sums = pauses.iter().scan(0, |sum, pause| {
            let before = *sum;
            *sum = i64::wrapping_add(before, pause.wait.length());
            Some(before)
        });
        let mut graph = Self {
            paused_before: sums.collect(),
            first_pauses: firsts(&pauses, actors.len(), |pause| pause.wait.actor),
            clock_error_ns: clocks.hosts.iter().filter_map(|clock| clock.error_ns).max().unwrap_or(0),
            windows,
            hosts,
            sites,
            texts,
            actors,
            pauses,
            sources,
            order,
            doings: Vec::new(),
            first_doings: Vec::new(),
            io,
            kernels,
            repeats,
            unfinished,
            is_idle,
        };
        graph.gather_doings(&unlinked, &samples);
        graph
    }

    pub fn actor(&self, id: ActorId) -> &Actor {
        &self.actors[id as usize]
    }

    pub fn text(&self, id: TextId) -> Option<&str> {
        (id != 0).then(|| &*self.texts[id as usize])
    }

    pub fn function(&self, site: SiteId) -> Option<&str> {
        self.sites[site as usize].function.as_deref()
    }

    pub fn host_of(&self, actor: ActorId) -> &Host {
        let name = &self.actor(actor).party.host;
        self.hosts.iter().find(|host| host.name == *name).unwrap_or(&self.hosts[0])
    }

    pub fn is_idle(&self, actor: ActorId) -> bool {
        self.is_idle[actor as usize]
    }

    pub fn is_rank(&self, actor: ActorId) -> bool {
        self.pauses_of(actor).iter().any(|pause| pause.wait.need.is_communication())
    }

    pub fn extent(&self) -> Range<i64> {
        let start = self.actors.iter().map(|actor| actor.start).min().unwrap_or(0);
        start..self.actors.iter().map(|actor| actor.end).max().unwrap_or(0)
    }

    pub fn extent_of(&self, actor: ActorId) -> Range<i64> {
        self.actor(actor).start..self.actor(actor).end
    }

    pub fn places_of(&self, actor: ActorId) -> Range<usize> {
        self.first_pauses[actor as usize]..self.first_pauses[actor as usize + 1]
    }

    pub fn pauses_of(&self, actor: ActorId) -> &[Pause] {
        &self.pauses[self.places_of(actor)]
    }

    /// The place of the actor's first pause that has not ended before `time`, or else of its death.
    fn place_at(&self, actor: ActorId, time: i64) -> usize {
        let places = self.places_of(actor);
        (places.start + self.pauses_of(actor).partition_point(|pause| pause.wait.end < time))
            .min(places.end - 1)
    }

    pub fn sources_of(&self, pause: &Pause) -> &[Source] {
        &self.sources[pause.sources.start as usize..pause.sources.end as usize]
    }

    /// The last source, if it came after the pause began: the one that was really waited for.
    pub fn release(&self, pause: &Pause) -> Option<Source> {
        self.sources_of(pause).last().copied().filter(|source| source.at > pause.wait.start)
    }

    /// The time that the actor spent outside its pauses.
    pub fn own_ns(&self, actor: ActorId, during: Range<i64>) -> i64 {
        let life = self.extent_of(actor);
        let own_until = |time: i64| {
            let time = time.min(life.end).max(life.start);
            let place = self.place_at(actor, time);
            time.min(self.pauses[place].wait.start).wrapping_sub(self.paused_before[place])
        };
        own_until(during.end).wrapping_sub(own_until(during.start)).max(0)
    }
}

impl Wait {
    pub fn span(&self) -> Range<i64> {
        self.start..self.end
    }

    pub fn length(&self) -> i64 {
        self.end - self.start
    }

    /// Whether ranks meet here, and not one process's threads. The end of MPI is a barrier without an object.
    pub fn is_of_ranks(&self) -> bool {
        self.need == Need::Collective || self.object == 0
    }
}

pub(crate) fn overlap(one: &Range<i64>, other: &Range<i64>) -> i64 {
    (one.end.min(other.end) - one.start.max(other.start)).max(0)
}

/// Where each actor's rows begin, and one past the last.
fn firsts<T>(rows: &[T], actors: usize, actor: impl Fn(&T) -> ActorId) -> Vec<usize> {
    (0..=actors as ActorId).map(|id| rows.partition_point(|row| actor(row) < id)).collect()
}

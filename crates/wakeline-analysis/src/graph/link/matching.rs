//! Finds the sources of one wait.

use crate::graph::keys::{self, Flow};
use crate::graph::timeline::{ActorId, Alias, Need, Signal, Timeline, Wait};
use crate::graph::{Pause, Source};
use foldhash::HashMap;
use std::ops::Range;

/// How far back a search passes over the waiter's own signals.
const MOST_SKIPPED: usize = 16;
/// A call that completes many requests keeps so many of its latest sources.
const MOST_COMPLETIONS: usize = 6;

pub(super) struct Matcher<'a> {
    pub timeline: &'a Timeline,
    pub sources: Vec<Source>,
    /// By key and then by time.
    signals: Vec<Signal>,
    aliases: HashMap<u64, Alias>,
    /// Where the arrivals of each meeting lie in `sources`.
    meetings: HashMap<u64, u32>,
    /// The other end of each socket.
    peers: HashMap<u64, u64>,
    threads: HashMap<(&'a str, i64), Vec<ActorId>>,
    main_threads: HashMap<(&'a str, Option<i64>), ActorId>,
    /// The ends of each process's work on its devices, in order.
    work_ends: HashMap<(&'a str, Option<i64>), Vec<Source>>,
    copies: HashMap<u64, Source>,
}

impl<'a> Matcher<'a> {
    pub fn new(timeline: &'a mut Timeline, waits: &[Wait]) -> Self {
        let mut signals = std::mem::take(&mut timeline.signals);
        let is_openmp =
            |wait: &&Wait| wait.need == Need::Lock && !timeline.texts[wait.call as usize].contains('_');
        // With no row for a holder, the thread that got the lock last stands in for it.
        let taken = |wait: &Wait| Signal { key: wait.key, at: wait.end, actor: wait.actor, is_held: false };
        signals.extend(waits.iter().filter(is_openmp).map(taken));
        signals.sort_unstable_by_key(|signal| (signal.key, signal.at, signal.actor));
        let aliases = timeline.aliases.drain(..).map(|alias| (alias.request, alias)).collect();

        let timeline = &*timeline;
        let (mut threads, mut main_threads) = (HashMap::<_, Vec<_>>::default(), HashMap::default());
        for (id, actor) in (0..).zip(&timeline.actors) {
            let party = &actor.party;
            party.tid.into_iter().for_each(|tid| threads.entry((&*party.host, tid)).or_default().push(id));
            if actor.is_main_thread() {
                main_threads.insert((&*party.host, party.process), id);
            }
        }
        let copied: foldhash::HashSet<_> =
            waits.iter().filter(|wait| wait.need == Need::Copy).map(|wait| wait.key).collect();
        let (mut work_ends, mut copies) = (HashMap::<_, Vec<_>>::default(), HashMap::default());
        for kernel in &timeline.kernels {
            let (party, end) = (
                &timeline.actors[kernel.actor as usize].party,
                Source { at: kernel.end, actor: kernel.actor },
            );
            work_ends.entry((&*party.host, party.process)).or_default().push(end);
            if copied.contains(&kernel.key) {
                copies.insert(kernel.key, end);
            }
        }
        work_ends.values_mut().for_each(|ends| ends.sort_unstable());
        let (sources, meetings, peers) = Default::default();
        let mut matcher = Self {
            timeline,
            sources,
            signals,
            aliases,
            meetings,
            peers,
            threads,
            main_threads,
            work_ends,
            copies,
        };
        matcher.pair_sockets(waits);
        matcher
    }

    /// The two ends of a socket have different names. The other end is the one that was most often
    /// the last to be written before this one's reader woke.
    fn pair_sockets(&mut self, waits: &[Wait]) {
        let is_socket = |wait: &&Wait| self.timeline.texts[wait.object as usize].starts_with("socket:");
        let host = |actor: ActorId| &self.timeline.actors[actor as usize].party.host;
        let is_write =
            |signal: &&Signal| self.timeline.sockets.contains(&keys::flowing(signal.key, Flow::Written));
        let mut writes: Vec<_> = self.signals.iter().filter(is_write).collect();
        writes.sort_by_key(|signal| (host(signal.actor), signal.at));

        let (mut votes, mut polls) = (HashMap::<_, usize>::default(), HashMap::<_, usize>::default());
        for wait in waits.iter().filter(is_socket).filter(|wait| wait.need != Need::Room) {
            let before =
                writes.partition_point(|write| (host(write.actor), write.at) <= (host(wait.actor), wait.end));
            let last =
                writes[..before].iter().rev().take(MOST_SKIPPED).find(|write| write.actor != wait.actor);
            *polls.entry(wait.key).or_default() += 1;
            if let Some(write) =
                last.filter(|write| write.at >= wait.start && host(write.actor) == host(wait.actor))
            {
                *votes.entry((wait.key, keys::flowing(write.key, Flow::Written))).or_default() += 1;
            }
        }
        let mut pairs: Vec<_> =
            votes.into_iter().filter(|((own, _), votes)| votes * 2 > polls[own]).collect();
        pairs.sort_unstable_by_key(|&(pair, votes)| (votes, pair));
        self.peers = pairs.into_iter().flat_map(|((own, other), _)| [(own, other), (other, own)]).collect();
        let accepts =
            waits.iter().filter(|wait| self.timeline.texts[wait.call as usize].starts_with("accept"));
        self.peers
            .extend(accepts.map(|wait| (wait.key, keys::connections(keys::host(Some(host(wait.actor)))))));
    }

    pub fn signals_of(&self, key: u64) -> &[Signal] {
        let first = self.signals.partition_point(|signal| signal.key < key);
        &self.signals[first..][..self.signals[first..].partition_point(|signal| signal.key == key)]
    }

    /// The last signal from another actor, from `since` to the wait's end.
    fn last_signal(&self, key: u64, wait: &Wait, since: i64) -> Option<Source> {
        let before = self.signals.partition_point(|signal| (signal.key, signal.at) <= (key, wait.end));
        let earlier = self.signals[..before].iter().rev().take(MOST_SKIPPED);
        let mut earlier = earlier.take_while(|signal| signal.key == key && signal.at >= since);
        earlier
            .find(|signal| signal.actor != wait.actor)
            .map(|signal| Source { at: signal.at, actor: signal.actor })
    }

    /// The last moment from `since` on at which another actor gave what the wait is for.
    pub fn last_source(&self, wait: &Wait, since: i64) -> Option<Source> {
        let other_end = self.peers.get(&wait.key).copied().unwrap_or(wait.key);
        let flowed = |flow| self.last_signal(keys::flowing(other_end, flow), wait, since);
        match wait.need {
            _ if wait.key == 0 && wait.need != Need::Device => None,
            Need::Lock | Need::Gil | Need::Condition | Need::Semaphore | Need::Receiver => {
                self.last_signal(wait.key, wait, since)
            }
            Need::Data => flowed(Flow::Written),
            Need::Room => flowed(Flow::Read),
            Need::Readiness => flowed(Flow::Written).or_else(|| flowed(Flow::Read)),
            Need::Message | Need::Launch => self.last_signal(wait.key, wait, i64::MIN),
            Need::Thread | Need::Child => self.ending(wait),
            Need::Copy => self.copies.get(&wait.key).copied().filter(|end| end.at <= wait.end),
            Need::Device => {
                let party = &self.timeline.actors[wait.actor as usize].party;
                let ends = self.work_ends.get(&(&*party.host, party.process))?;
                ends[..ends.partition_point(|end| end.at <= wait.end)].last().copied()
            }
            _ => None,
        }
    }

    /// A process may have run several programs, and an id may have been used again.
    fn ending(&self, wait: &Wait) -> Option<Source> {
        let actors = &self.timeline.actors;
        let named = self.threads.get(&(&*actors[wait.actor as usize].party.host, wait.key as i64))?;
        let begun = named.iter().filter(|&&id| id != wait.actor && actors[id as usize].start < wait.end);
        let &actor = begun.max_by_key(|&&id| actors[id as usize].start)?;
        Some(Source { at: actors[actor as usize].end.min(wait.end), actor })
    }

    /// Who started a thread is not recorded, so its process's main thread stands in.
    pub fn parent_of(&self, id: ActorId) -> Option<ActorId> {
        let actor = &self.timeline.actors[id as usize];
        let process = if actor.is_main_thread() { Some(actor.parent?) } else { actor.party.process };
        self.main_threads.get(&(&*actor.party.host, process)).copied().filter(|&parent| parent != id)
    }

    pub fn store(&mut self, sources: impl IntoIterator<Item = Source>) -> Range<u32> {
        let first = self.sources.len() as u32;
        self.sources.extend(sources);
        first..self.sources.len() as u32
    }

    pub fn resolve(&self, wait: &mut Wait) {
        if let Some(alias) = self.aliases.get(&wait.key).filter(|_| wait.need == Need::Request) {
            (wait.need, wait.key) = (alias.need, alias.key);
        }
    }

    pub fn sources(&mut self, wait: &mut Wait) -> Range<u32> {
        self.resolve(wait);
        if !wait.is_finished {
            return 0..0;
        }
        if !matches!(wait.need, Need::Collective | Need::Barrier) {
            return self.store(self.last_source(wait, wait.start));
        }
        // The root of a broadcast, for one, may leave before the others come.
        let arrivals = self.signals_of(wait.key);
        let count = arrivals.partition_point(|arrival| arrival.at <= wait.end) as u32;
        if !self.meetings.contains_key(&wait.key) {
            let arrivals: Vec<_> =
                arrivals.iter().map(|signal| Source { at: signal.at, actor: signal.actor }).collect();
            let first = self.store(arrivals).start;
            self.meetings.insert(wait.key, first);
        }
        self.meetings[&wait.key]..self.meetings[&wait.key] + count
    }

    /// Makes a pause wait for one more request.
    pub fn add_completion(&mut self, pause: &mut Pause, mut wait: Wait) {
        (wait.start, wait.end) = (pause.wait.start, pause.wait.end);
        let more = self.sources(&mut wait);
        let last = |range: &Range<u32>| range.clone().last().map(|place| self.sources[place as usize]);
        let Some(added) = last(&more) else { return };
        if Some(added) > last(&pause.sources) {
            pause.wait = Wait { bytes: pause.wait.bytes, site: pause.wait.site, ..wait };
        }
        let known = &self.sources[pause.sources.start as usize..pause.sources.end as usize];
        let mut all: Vec<_> = known.iter().rev().take(MOST_COMPLETIONS).copied().chain([added]).collect();
        all.sort_unstable();
        pause.sources = self.store(all);
    }
}

//! The records that go inside the region of an MPI call, and the communicators that they name.

use super::abi::{COLLECTIVES, Role};
use super::archive::{Archive, Collective, Event, Message};
use crate::Result;
use crate::spans::Span;
use foldhash::HashMap;
use std::collections::BTreeSet;

/// Each rank below the highest needs a location, and their list must fit in one definition.
const MOST_RANKS: u32 = 1 << 20;

#[derive(Default)]
pub struct Mpi {
    numbers: HashMap<String, u32>,
    /// Each communicator's name, and the ranks that were seen in it.
    communicators: Vec<(String, BTreeSet<u32>)>,
    /// What completes each open request, by image and correlation.
    requests: HashMap<(Option<i64>, u64), Event>,
}

pub fn rank(rank: Option<i64>) -> Option<u32> {
    u32::try_from(rank?).ok().filter(|&rank| rank < MOST_RANKS)
}

/// The operation and role of `MPI_Bcast`, `MPI_Ibcast`, `MPI_Bcast_c` and their like.
pub fn collective(name: &str) -> Option<(u8, Role)> {
    let name = name.strip_prefix("MPI_")?;
    let name = name.strip_suffix("_c").unwrap_or(name);
    let name = name.strip_prefix('I').unwrap_or(name);
    let operation = COLLECTIVES.iter().position(|(known, _)| known.eq_ignore_ascii_case(name))?;
    Some((operation as u8, COLLECTIVES[operation].1))
}

impl Mpi {
    /// The records at the call's start and at its end. A call that lacks what they need has none.
    pub fn records(&mut self, span: &Span) -> Option<(Option<Event>, Option<Event>)> {
        let request = span.integer("correlation").map(|correlation| correlation as u64);
        if span.is_call("wait") {
            return Some((None, self.requests.remove(&(span.origin.process, request?))));
        }
        let peer = rank(span.integer("peer"));
        let communicator = self.communicator(span.text("object")?, rank(span.rank)?, peer)?;
        let bytes = span.integer("bytes").map(|bytes| bytes.max(0) as u64);
        let message = || {
            Some(Message {
                peer: peer?,
                communicator,
                tag: span.integer("tag")?.try_into().ok()?,
                bytes: bytes?,
            })
        };
        let whole = || {
            let (operation, _) = collective(span.name?)?;
            Some(Collective { operation, communicator, root: peer, bytes: bytes.unwrap_or(0) })
        };
        let (first, last) = match (span.text("op")?, request) {
            ("send", None) => (Some(Event::Send(message()?)), None),
            ("send", Some(id)) => (Some(Event::Isend(message()?, id)), Some(Event::IsendComplete(id))),
            ("receive", None) => (None, Some(Event::Receive(message()?))),
            ("receive", Some(id)) => {
                (Some(Event::IreceiveRequest(id)), Some(Event::Ireceive(message()?, id)))
            }
            ("collective", None) => (Some(Event::CollectiveBegin), Some(Event::CollectiveEnd(whole()?))),
            ("collective", Some(id)) => {
                (Some(Event::CollectiveRequest(id)), Some(Event::CollectiveComplete(whole()?, id)))
            }
            _ => return None,
        };
        let Some(request) = request else { return Some((first, last)) };
        self.requests.extend(last.map(|last| ((span.origin.process, request), last)));
        Some((first, None))
    }

    /// Windows are left out: one-sided calls are only regions.
    fn communicator(&mut self, object: &str, own: u32, peer: Option<u32>) -> Option<u32> {
        object.strip_prefix("comm:")?;
        let number = self.numbers.get(object).copied().unwrap_or_else(|| {
            self.communicators.push((object.into(), BTreeSet::new()));
            *self.numbers.entry(object.into()).or_insert(self.communicators.len() as u32 - 1)
        });
        self.communicators[number as usize].1.extend([own].into_iter().chain(peer));
        Some(number)
    }

    pub fn world_size(&self) -> u32 {
        self.communicators.iter().filter_map(|(_, ranks)| Some(ranks.last()? + 1)).max().unwrap_or(0)
    }

    /// `world` has the location of each rank.
    pub fn define(&self, archive: &mut Archive, world: &[u64]) -> Result<()> {
        if !world.is_empty() {
            archive.world(world)?;
        }
        (0..).zip(&self.communicators).try_for_each(|(number, (name, ranks))| {
            archive.communicator(number, name, &ranks.iter().map(|&rank| rank.into()).collect::<Vec<_>>())
        })
    }
}

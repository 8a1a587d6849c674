//! Communicators and windows, and the identity that all of their members work out alike.
//!
//! Members make a communicator's children in the same order, so a child is named by its parent, its
//! number there and its first member. One that only its own members make is named by them all, and
//! by how many such they have made.

use super::Mpi;
use super::abi::Handle;
use super::api::World;
use super::kinds::{Creation, Form};
use super::map::{Count, Entry, Map};
use super::rows::{Identity, Open, Row};
use super::sequences::{self, Undecided};
use crate::environment;
use crate::foreign::Then;
use crate::record::{Complaint, identity_of};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use wakeline_spool::record::{Address, UNKNOWN};
use wakeline_spool::{Op, Trouble};

pub struct Members {
    pub identity: Identity,
    pub rank: i32,
    pub size: i32,
    /// How many a call can name: those of the other group, in an intercommunicator.
    pub peers: i32,
    pub is_inter: bool,
    /// The peers' group. `None` if their ranks are the world's.
    group: Option<Handle>,
    pub collectives: Count,
    children: Count,
    pub undecided: Undecided,
    /// The program, and the receives that may outlast its handle.
    holders: Count,
}

pub type Communicator = Entry<Members>;

static COMMUNICATORS: Map<Members> = Map::new();

impl Members {
    fn of(world: &World, handle: Handle, has_world_ranks: bool) -> Option<Self> {
        let queries = &world.api.queries;
        let is_inter = queries.is_inter.ask::<i32>(&[handle])? != 0;
        let (rank, size) = (queries.rank.ask(&[handle])?, queries.size.ask(&[handle])?);
        let query = if is_inter { queries.remote_group } else { queries.group };
        let group = if has_world_ranks { None } else { Some(query.ask(&[handle])?) };
        Some(Self {
            identity: Identity(0),
            rank,
            size,
            peers: group.and_then(|group| queries.group_size.ask(&[group])).unwrap_or(size),
            is_inter,
            group,
            collectives: Count::new(0),
            children: Count::new(0),
            undecided: Undecided::default(),
            holders: Count::new(1),
        })
    }

    /// Negative for a wildcard, and for a process of another world.
    #[inline(always)]
    pub fn world_rank(&self, world: &World, rank: i32) -> i32 {
        match self.group {
            _ if !(0..self.peers).contains(&rank) => -1,
            None => rank,
            Some(group) => self.translate(world, group, rank),
        }
    }

    /// Open MPI searches the whole world for each answer, so they are kept.
    #[inline(never)]
    fn translate(&self, world: &World, group: Handle, rank: i32) -> i32 {
        const RANK_BITS: u64 = (1 << 24) - 1;
        /// The upper bits of a key, and one more than its answer.
        static KNOWN: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];
        let key = identity_of([self.identity.0, rank as u64]);
        let place = &KNOWN[key as usize % KNOWN.len()];
        let known = place.load(Relaxed);
        if (known ^ key) & !RANK_BITS == 0 {
            return (known & RANK_BITS) as i32 - 1;
        }
        let answer = world.world_rank(group, rank).max(-1);
        if i64::from(answer) < RANK_BITS as i64 {
            place.store(key & !RANK_BITS | (answer + 1) as u64, Relaxed);
        }
        answer
    }

    /// Stands for the first `limit` members of each group, and is the same from either side.
    fn fingerprint(&self, world: &World, handle: Handle, limit: i32) -> u64 {
        let hash = |group: Option<Handle>, size: i32| {
            let ranks = 0..size.min(limit);
            identity_of(ranks.map(|rank| group.map_or(rank, |group| world.world_rank(group, rank)) as u64))
        };
        let own = self.is_inter.then(|| world.api.queries.group.ask(&[handle])).flatten();
        let sum = hash(self.group, self.peers).wrapping_add(own.map_or(0, |_| hash(own, self.size)));
        own.inspect(|group| world.free_group(*group));
        sum
    }
}

impl Communicator {
    #[inline(always)]
    pub fn hold(self) {
        self.holders.add(1);
    }

    #[inline(always)]
    pub fn let_go(self, world: &World) {
        if self.holders.add(-1) == 1 {
            self.group.inspect(|group| world.free_group(*group));
            self.remove();
        }
    }
}

pub fn add_predefined(world: &World) {
    // It tells apart the jobs of one trace, where the launcher uses PMIx.
    let job = environment::initial(b"PMIX_NAMESPACE").map_or(&[][..], |name| name.to_bytes());
    let job = identity_of(job.iter().map(|byte| u64::from(*byte)));
    for (handle, owner) in [(world.comm_world, -1), (world.comm_self, world.rank)] {
        if let Some(members) = Members::of(world, handle, handle == world.comm_world) {
            let identity = Identity::new(identity_of([job, owner as u64]), false);
            COMMUNICATORS.insert(handle as u64, Members { identity, ..members });
        }
    }
}

/// A library that is built for debugging would report them as the program's leaks.
pub fn free_groups(world: &World) {
    let groups = COMMUNICATORS.all().filter_map(|communicator| communicator.group);
    groups.chain([world.group]).for_each(|group| world.free_group(group));
}

impl Mpi<'_> {
    #[inline(always)]
    pub(super) fn communicator(&self, index: usize) -> Option<Communicator> {
        COMMUNICATORS.find(self.handle(index) as u64)
    }

    /// The row of a call on a communicator or window. `rank` counts among its peers.
    #[inline(always)]
    pub(super) fn row_on(&self, op: Op, communicator: Option<Communicator>, rank: i32, tag: i32) -> Row {
        let (object, peer) = match communicator {
            Some(known) => (known.identity, known.world_rank(self.world, rank)),
            None => (Identity(0), -1),
        };
        Row { object, address: Address { peer, tag }, ..Row::of(op) }
    }

    pub(super) fn create(self, how: Creation, parent: usize, made: usize) -> Then {
        let (handle, parent) = (self.handle(parent), self.communicator(parent));
        let is_by_all = matches!(how, Creation::Part | Creation::Copy(_) | Creation::Window);
        let number = parent.filter(|_| is_by_all).map_or(0, |parent| parent.children.add(1));
        let open = self.rows().begin(self.row_on(Op::Other, parent, -1, -1));
        self.then((open, how, (handle, parent, number), made), |mpi, (open, how, parent, made)| {
            let object = mpi.add_made(how, parent, made).unwrap_or(open.row.object);
            let mut row = Row { object, ..open.row };
            if matches!(how, Creation::Copy(Form::Immediate)) && mpi.has_succeeded() {
                row = row.correlated();
                mpi.expect(made + 1, &Open { row, ..open }, None);
            }
            mpi.rows().end(&open, row, UNKNOWN);
        })
    }

    fn add_made(
        &self,
        how: Creation,
        (parent_handle, parent, number): (Handle, Option<Communicator>, i64),
        made: usize,
    ) -> Option<Identity> {
        static NAMELESS: Complaint = Complaint::new(
            Trouble::MpiUnmatched,
            "A communicator has no identity, as it comes from a session or reaches into another job",
        );
        let world = self.world;
        self.has_succeeded().then_some(())?;
        let handle = self.handle_behind(made).filter(|handle| *handle != world.comm_null)?;
        let Some(parent) = parent.filter(|_| !matches!(how, Creation::Foreign)) else {
            NAMELESS.make(self.thread);
            return None;
        };
        // The copy that `MPI_Comm_idup` makes may not be asked about yet.
        let is_like_parent = matches!(how, Creation::Copy(_) | Creation::Window);
        let model = if is_like_parent { parent_handle } else { handle };
        let members = Members::of(world, model, is_like_parent && parent.group.is_none())?;
        let counted = |key: u64| identity_of([key, sequences::next(self.thread, key) as u64]);
        let all = || members.fingerprint(world, model, i32::MAX);
        let hash = match how {
            Creation::OfGroup => counted(identity_of([parent.identity.0, self.int(2) as u64, all()])),
            Creation::Bridge => {
                counted(identity_of([COMMUNICATORS.find(world.comm_world as u64)?.identity.0, all()]))
            }
            _ => identity_of([parent.identity.0, number as u64, members.fingerprint(world, model, 1)]),
        };
        let identity = Identity::new(hash, matches!(how, Creation::Window));
        COMMUNICATORS.insert(handle as u64, Members { identity, ..members }).map(|_| identity)
    }

    /// Before the call, since another thread may get the same handle as soon as it is free.
    pub(super) fn forget_communicator(&self) -> Option<Identity> {
        let predefined = [self.world.comm_world, self.world.comm_self];
        let key = self.handle_behind(0).filter(|handle| !predefined.contains(handle))? as u64;
        let communicator = COMMUNICATORS.find(key)?;
        let identity = communicator.identity;
        communicator.hide(key);
        communicator.let_go(self.world);
        Some(identity)
    }

    pub(super) fn free(self) -> Then {
        let object = self.forget_communicator().unwrap_or_default();
        self.plain(Row { object, ..Row::of(Op::Other) })
    }

    pub(super) fn synchronise(self, target: Option<u8>, window: u8) -> Then {
        let target = target.map_or(-1, |index| self.int(index.into()));
        let row = self.row_on(Op::Wait, self.communicator(window.into()), target, -1);
        self.plain(row)
    }
}

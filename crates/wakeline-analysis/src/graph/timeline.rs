//! One host's waits, wake-ups and work, in a form that can be sent to another machine.

use super::windows::Windows;
use crate::findings::Party;
use crate::groups::Site;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// Places in [`Timeline::actors`], `sites` and `texts`. The last two have an unknown one at 0.
pub(crate) type ActorId = u32;
pub(crate) type SiteId = u32;
pub(crate) type TextId = u32;

/// A thread, or a device.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Actor {
    pub party: Party,
    /// The file name of its process's program.
    pub program: TextId,
    /// The image that forked, spawned or was replaced by its own.
    pub parent: Option<i64>,
    pub start: i64,
    pub end: i64,
    /// Its process exited with 0.
    pub has_succeeded: bool,
    /// An estimate of what tracing added to it.
    pub overhead_ns: i64,
}

impl Actor {
    pub fn is_main_thread(&self) -> bool {
        self.party.tid.is_some() && self.party.tid == self.party.pid
    }

    pub fn is_device(&self) -> bool {
        self.party.device.is_some()
    }

    /// Without starting up and ending, which keep even a launcher busy.
    pub fn midlife(&self) -> std::ops::Range<i64> {
        self.start + self.life() / 8..self.end - self.life() / 8
    }

    pub fn life(&self) -> i64 {
        self.end - self.start
    }
}

/// What a wait is for, which says how to find who ended it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Need {
    Lock,
    Gil,
    Condition,
    /// Or a futex. Either may serve as a lock.
    Semaphore,
    /// Of a pipe or socket: data, room, or either.
    Data,
    Room,
    Readiness,
    Thread,
    Child,
    /// A collective of MPI or NCCL.
    Collective,
    /// Of threads, or the end of MPI.
    Barrier,
    Message,
    /// A send's wait for its receive.
    Receiver,
    /// One of MPI's, which an [`Alias`] turns into a collective, a message or a receiver.
    Request,
    Device,
    /// The same, if the copy that the call launched ends within it.
    Copy,
    /// A device's wait for its next work.
    Launch,
    Sleep,
    /// A runtime's own business, such as starting MPI. It hides the rows within it.
    Runtime,
    /// The time before an actor began.
    Birth,
    /// No wait, but a moment that the replay must place.
    Moment,
}

impl Need {
    /// Whether another thread hands over something to work on, or makes room for it.
    pub fn is_feed(self) -> bool {
        matches!(self, Self::Condition | Self::Semaphore | Self::Data | Self::Room | Self::Readiness)
    }

    pub fn is_lock(self) -> bool {
        matches!(self, Self::Lock | Self::Gil)
    }

    pub fn is_communication(self) -> bool {
        matches!(self, Self::Collective | Self::Message | Self::Receiver | Self::Request)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Wait {
    pub actor: ActorId,
    pub start: i64,
    pub end: i64,
    pub need: Need,
    /// That of the signals that can end it; or the tid or pid that it waits for.
    pub key: u64,
    pub site: SiteId,
    pub call: TextId,
    pub object: TextId,
    /// The rank at the other end, or -1.
    pub peer: i32,
    pub bytes: u32,
    pub is_finished: bool,
    /// It stands for many polls, whose durations are summed.
    pub is_folded: bool,
}

/// Something that may end another's wait: an unlock, a write, a send, an arrival or a launch.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Signal {
    pub key: u64,
    pub at: i64,
    pub actor: ActorId,
    /// It is a lock's hold that never ended.
    pub is_held: bool,
}

/// The key that a request stands for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Alias {
    pub request: u64,
    pub key: u64,
    pub need: Need,
    pub actor: ActorId,
    pub start: i64,
    pub end: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum IoClass {
    SmallRead,
    SmallWrite,
    Read,
    Write,
    /// Of `stdio`, and too quick to have reached the kernel.
    BufferedRead,
    BufferedWrite,
    Sync,
    Rename,
    Open,
    /// Any other call that names a file and moves nothing, such as `stat` and `close`.
    Metadata,
    FailedLookup,
    Seek,
}

/// Calls of one class and site that follow each other closely.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct IoRun {
    pub actor: ActorId,
    pub start: i64,
    pub end: i64,
    pub busy_ns: i64,
    pub calls: i64,
    pub bytes: i64,
    pub class: IoClass,
    pub site: SiteId,
    /// Of the first.
    pub path: TextId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Seen {
    Running,
    Kernel,
    Runnable,
    Blocked,
    /// In something that a language builds from a semaphore or futex, and that is no lock.
    BlockedOnCondition,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub actor: ActorId,
    pub at: i64,
    pub weight_ns: i64,
    pub seen: Seen,
    pub site: SiteId,
}

/// A kernel, copy or fill.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Kernel {
    pub actor: ActorId,
    pub start: i64,
    pub end: i64,
    /// That of its launch's signal.
    pub key: u64,
    pub site: SiteId,
    pub name: TextId,
}

/// The marks or ranges of one name on one thread, which may be a job's steps. They are not windowed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Repeats {
    pub actor: ActorId,
    pub name: TextId,
    pub is_mark: bool,
    pub spans: Vec<(i64, i64)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Host {
    pub name: String,
    pub cpus: Option<u32>,
    pub collector_cpu_ns: i64,
    pub network_mounts: Vec<String>,
    pub throttled_ns: i64,
    /// Distinct paths that were opened or looked up, as far as they are counted.
    pub files: i64,
    pub callers: Vec<Edge>,
}

/// The time that was sampled in a function of the user's, under one caller.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Edge {
    pub caller: String,
    pub callee: String,
    pub ns: i64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Timeline {
    pub windows: Windows,
    pub hosts: Vec<Host>,
    pub sites: Vec<Site>,
    pub texts: Vec<String>,
    pub actors: Vec<Actor>,
    pub waits: Vec<Wait>,
    pub signals: Vec<Signal>,
    pub aliases: Vec<Alias>,
    pub io: Vec<IoRun>,
    pub samples: Vec<Sample>,
    pub kernels: Vec<Kernel>,
    pub repeats: Vec<Repeats>,
    /// The keys of the sockets that were written to.
    pub sockets: BTreeSet<u64>,
}

impl Timeline {
    pub fn new(windows: Windows) -> Self {
        Self {
            windows,
            hosts: Vec::new(),
            sites: vec![Site::default()],
            texts: vec![String::new()],
            actors: Vec::new(),
            waits: Vec::new(),
            signals: Vec::new(),
            aliases: Vec::new(),
            io: Vec::new(),
            samples: Vec::new(),
            kernels: Vec::new(),
            repeats: Vec::new(),
            sockets: BTreeSet::new(),
        }
    }

    pub fn rows(&self) -> usize {
        let events = self.waits.len() + self.signals.len() + self.aliases.len();
        events + self.io.len() + self.samples.len() + self.kernels.len()
    }

    pub fn keep_only(&mut self, windows: Windows) {
        self.windows = windows;
        self.waits.retain(|wait| !wait.is_finished || windows.touches(wait.start, wait.end));
        self.signals.retain(|signal| signal.is_held || windows.touches(signal.at, signal.at));
        self.aliases.retain(|alias| windows.touches(alias.start, alias.end));
        self.io.retain(|run| windows.touches(run.start, run.end));
        self.samples.retain(|sample| windows.touches(sample.at, sample.end()));
        self.kernels.retain(|kernel| windows.touches(kernel.start, kernel.end));
    }
}

impl Sample {
    pub fn is_blocked(&self) -> bool {
        matches!(self.seen, Seen::Blocked | Seen::BlockedOnCondition)
    }

    /// A blocked one begins at its time. The others are moments.
    pub fn end(&self) -> i64 {
        if self.is_blocked() { self.at.saturating_add(self.weight_ns) } else { self.at }
    }
}

//! What the analysis of waits concludes. All times are on the common time line.

use crate::groups::Site;
use serde::{Deserialize, Serialize};

/// How many files a host tells apart.
pub const MOST_FILES: usize = 20_000;

pub struct Findings {
    /// Largest saving first.
    pub notable: Vec<Finding>,
    /// What was looked at, and would save too little.
    pub harmless: Vec<Finding>,
    /// The work that ended each wait, from the job's start to its end.
    pub critical_path: Vec<Stint>,
    pub steps: Option<Steps>,
    /// An estimate of what tracing added to the wall time.
    pub overhead_ns: i64,
    /// The share of the wall time that was looked at. Savings are scaled up from it.
    pub examined: f64,
}

pub struct Finding {
    pub kind: FindingKind,
    pub saving_ns: i64,
    /// The function to change.
    pub culprit: Site,
    pub cause: Cause,
    /// Some of the longest places where it happened, longest first.
    pub examples: Vec<Stint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    InputStarvation,
    Straggler,
    BlockingCheckpoint,
    SmallIo,
    MetadataStorm,
    LockContention,
    HostBoundGpu,
    NeedlessSync,
    ExposedCommunication,
    CpuStarvation,
    SlowSteps,
    Stuck,
}

/// What the culprit was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Computing,
    Sleeping,
    Io,
    /// On something outside the job.
    Blocked,
    Runnable,
}

/// The facts of each kind of finding. Counts and sums are of the whole job.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Cause {
    Starved {
        waiter: Party,
        waits_in: Site,
        waits: i64,
        waited_ns: i64,
        producer: Party,
        producers: usize,
        /// How many would keep up, if they worked as fast.
        producers_needed: Option<usize>,
        activity: Option<Activity>,
        /// The culprit's share of what was waited for.
        share: f64,
        /// The waiter is the one that hands over, and waits for room.
        is_backed_up: bool,
    },
    Late {
        waiter: Party,
        call: Option<String>,
        late: Party,
        /// The share of the lateness that is this party's.
        share: f64,
        times: i64,
        excess_ns: i64,
        activity: Option<Activity>,
    },
    Checkpoint {
        writer: Party,
        bursts: i64,
        period_ns: Option<i64>,
        bytes: i64,
        busy_ns: i64,
        sync_ns: i64,
        path: Option<String>,
    },
    SmallIo {
        is_write: bool,
        calls: i64,
        bytes: i64,
        /// With a `*` where the files' names differ.
        path: Option<String>,
    },
    Metadata {
        calls: i64,
        opens: i64,
        failed: i64,
        /// At least so many, and no more than [`MOST_FILES`].
        files: i64,
        folder: Option<String>,
        network_mount: Option<String>,
    },
    Lock {
        object: Option<String>,
        threads: usize,
        waits: i64,
        activity: Option<Activity>,
    },
    HostBound {
        device: Party,
        idle_share: f64,
        launches: i64,
        mean_kernel_ns: i64,
        mean_gap_ns: i64,
    },
    Sync {
        call: Option<String>,
        syncs: i64,
    },
    Exposed {
        call: Option<String>,
        calls: i64,
        bytes: i64,
        transfer_ns: i64,
        slowest: Party,
    },
    Cpu {
        threads: usize,
        cpus: Option<u32>,
        runnable_share: f64,
        /// How many CPUs the job kept busy, on average.
        cpus_used: f64,
        throttled_ns: i64,
    },
    SlowSteps {
        slow: usize,
        steps: usize,
        median_ns: i64,
        longest_ns: i64,
        activity: Option<Activity>,
    },
    Stuck {
        /// Each waits for the next.
        chain: Vec<Stall>,
        /// The last waits for the first.
        is_cycle: bool,
        /// Some threads that wait as the last does, if it is not known for whom.
        beside: Vec<Stall>,
    },
}

/// Where a thread was at the end.
#[derive(Serialize)]
pub struct Stall {
    pub party: Party,
    pub site: Site,
    /// None if it was not waiting.
    pub call: Option<String>,
    pub object: Option<String>,
    pub since_ns: i64,
    /// It ended, and left the others waiting.
    pub has_ended: bool,
}

/// A thread, or one device as a process sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Party {
    pub host: String,
    pub process: Option<i64>,
    pub pid: Option<i64>,
    pub rank: Option<i64>,
    pub tid: Option<i64>,
    pub device: Option<i64>,
}

/// A stretch of one party's time.
#[derive(Clone, Debug, Serialize)]
pub struct Stint {
    #[serde(flatten)]
    pub party: Party,
    pub start_ns: i64,
    pub end_ns: i64,
}

/// The repeating unit of a job, on the thread that sets its pace.
pub struct Steps {
    pub source: StepSource,
    pub party: Party,
    /// The start and end of each, in order.
    pub spans: Vec<(i64, i64)>,
}

pub enum StepSource {
    /// `wakeline_step()`.
    Marks,
    Region(String),
    /// A call that recurs evenly, by its function's name.
    Period(String),
}

//! What the analysis of waits concludes. All times are on the common time line.

use crate::groups::Site;
use serde::Serialize;

#[derive(Default)]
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

#[derive(Serialize)]
pub struct Cause {}

/// A thread, or one device as a process sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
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

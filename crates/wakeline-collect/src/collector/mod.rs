//! The collector's loop: pass over the spool, checkpoint, seal.

mod checkpoint;
mod counting;
mod gpu_counting;
mod ranks;
mod reporting;
mod sampling;
mod sealing;
mod telemetry;
mod tools;
mod watchers;

pub(crate) use watchers::raise_descriptor_limit;

use crate::clock::Clock;
use crate::counting::Reader;
use crate::decode::{Census, Decoder};
use crate::diagnostics::Diagnostic;
use crate::gpu_counting::Link;
use crate::job::Job;
use crate::output::{Output, Rows, retention};
use crate::samples::StackNames;
use crate::spool::{SpoolFile, SpoolFolder, Visit};
use crate::tool::Tools;
use anyhow::{Context, Result, anyhow};
use checkpoint::State;
use std::fs::{self, File};
use std::time::{Duration, Instant};
use wakeline_counters::cpu::Trigger;
use wakeline_sample::Sampler;
use wakeline_spool::Condition;

/// How long to sleep when the spool had nothing to read.
pub const IDLE: Duration = Duration::from_millis(10);
/// And once it has had little for so many passes.
const LONGEST_IDLE: Duration = Duration::from_millis(50);
const QUIET_PASSES: u32 = 30;
const CENSUS_EVERY: Duration = Duration::from_millis(100);
/// Chunks read in one step, between which the launcher attends to signals.
const STEP_CHUNKS: usize = 16;
/// What even a nearly empty chunk is taken to occupy.
const SMALL_CHUNK_BYTES: usize = 16 << 10;
/// The values of the header's `seal_wanted`.
pub const SEAL_IDLE: u32 = 0;
pub const SEAL_ASKED: u32 = 1;
const SEAL_BEGUN: u32 = 2;

pub struct Collector {
    job: Job,
    folder: SpoolFolder,
    spool: SpoolFile,
    _lock: File,
    state: State,
    is_same_boot: bool,
    decoder: Decoder,
    sampler: Option<Sampler>,
    /// The counter that the sampler is to follow.
    pub(crate) trigger: Option<Trigger>,
    reader: Option<Reader>,
    pub(crate) gpu_link: Option<Link>,
    tools: Tools,
    stacks: StackNames,
    telemetry: telemetry::Telemetry,
    rows: Rows,
    /// The rest of the current pass, last first.
    visits: Vec<Visit>,
    census_began: Option<Instant>,
    next_census: Instant,
    seal_was_asked: bool,
    unsaved_bytes: usize,
    /// Of the last checkpoint.
    state_bytes: usize,
    spent_chunks: usize,
    /// In a row, that found next to nothing.
    quiet_passes: u32,
    started: Instant,
    last_seal: Instant,
    /// Why the last seal left rows behind.
    unwritable: Option<String>,
    /// A run has got SIGTERM; and when that was last heeded.
    is_terminating: bool,
    terminated: Option<Instant>,
    /// How many ranks the trace has been told of.
    published_ranks: usize,
}

impl Collector {
    pub(crate) fn start(folder: SpoolFolder, spool: SpoolFile, job: Job) -> Result<Self> {
        let lock = folder.try_lock().ok_or_else(|| {
            anyhow!(
                "cannot lock {}\nhint: name a folder on a local disk with --spool-dir",
                folder.path().display()
            )
        })?;
        let is_sequel =
            job.membership.as_ref().is_some_and(|membership| !membership.earlier_ranks.is_empty());
        let state =
            State::new(&job, if is_sequel { Output::after_existing_parts(&job) } else { Output::new() });
        let mut collector = Self::with_state(folder, spool, job, lock, state);
        collector.follow_gate(collector.spool.header());
        collector.checkpoint();
        collector.lay_out_trace()?;
        Ok(collector)
    }

    /// Takes over where the last collector of this spool, if any, saved its state.
    pub(crate) fn resume(folder: SpoolFolder, job: Job, lock: File) -> Result<Self> {
        let spool = SpoolFile::open(&folder.spool_path(), job.chunks).context("cannot open the spool")?;
        let saved = fs::read(folder.checkpoint_path())
            .ok()
            .and_then(|json| serde_json::from_slice::<State>(&json).ok());
        let is_lost = saved.is_none();
        let mut state = saved.unwrap_or_else(|| State::new(&job, Output::after_existing_parts(&job)));
        state.output.distrust_next_parts(&job);
        let mut collector = Self::with_state(folder, spool, job, lock, state);
        collector.restart_tools();
        if is_lost {
            collector.diagnose_count(
                Diagnostic::CheckpointLost,
                None,
                "The collector before this one left no checkpoint",
            );
        } else if collector.job.has_launcher {
            collector.diagnose(
                Diagnostic::CollectorRestarted,
                "The rest of this trace was recovered from the spool".into(),
            );
        }
        if collector.job.samples_gpus {
            let cause = "The sampling of GPU counters ended with the collector before this one";
            collector.diagnose_count(Diagnostic::GpuCountersLost, None, cause);
        }
        Ok(collector)
    }

    fn with_state(folder: SpoolFolder, spool: SpoolFile, job: Job, lock: File, mut state: State) -> Self {
        let now = Instant::now();
        Self {
            is_same_boot: state.clock.resume(),
            decoder: Decoder::new(&job.settings),
            sampler: None,
            trigger: None,
            reader: None,
            gpu_link: None,
            tools: Tools::default(),
            stacks: StackNames::default(),
            telemetry: Default::default(),
            job,
            folder,
            spool,
            _lock: lock,
            state,

            rows: Rows::default(),
            visits: Vec::new(),
            census_began: None,
            next_census: now + IDLE,
            seal_was_asked: false,
            unsaved_bytes: 0,
            state_bytes: 0,
            quiet_passes: 0,
            spent_chunks: 0,
            started: now,
            last_seal: now,
            unwritable: None,
            is_terminating: false,
            terminated: None,
            published_ranks: 0,
        }
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.state.clock
    }

    pub(crate) fn folder(&self) -> &SpoolFolder {
        &self.folder
    }

    pub(crate) fn census(&mut self) -> &mut Census {
        &mut self.state.census
    }

    /// Does a little work, and says whether more is waiting.
    pub(crate) fn step(&mut self) -> bool {
        if self.visits.is_empty() {
            self.begin_pass(false);
        }
        let is_busy = self.visits.len() > STEP_CHUNKS;
        self.read_chunks(STEP_CHUNKS);
        if self.visits.is_empty() && self.end_pass() {
            // Often at first, so that a short job shows at once, and rarely later, for large files.
            let period = (self.started.elapsed() / 8).clamp(Duration::from_secs(2), Duration::from_secs(60));
            if self.seal_was_asked
                || self.last_seal.elapsed() >= period.min(retention::longest_part(&self.job.settings))
            {
                self.seal();
            }
        }
        is_busy
    }

    /// How long to sleep before the next step. Each waking takes a CPU from the job.
    pub(crate) fn pause(&self) -> Duration {
        let openings = &self.state.openings;
        let is_steady = self.quiet_passes >= QUIET_PASSES
            && openings.open_since().is_some()
            && openings.next_edge.is_none();
        if is_steady && self.job.settings.tool.is_empty() {
            (self.job.settings.interval.0 / 2).clamp(IDLE, LONGEST_IDLE)
        } else {
            IDLE
        }
    }

    /// Reads all that the spool holds now, and says whether the job is over.
    pub(crate) fn drain(&mut self) -> bool {
        let was_held = self.is_held();
        // The second census knows everyone whom the first has met, and joins what that one noted.
        for _ in 0..2 {
            self.read_chunks(usize::MAX);
            self.end_pass();
            self.begin_pass(true);
        }
        self.read_chunks(usize::MAX);
        self.end_pass();
        !was_held && !self.is_held() && !self.state.census.expects_arrivals()
    }

    /// Whether any process has the spool mapped.
    pub(crate) fn is_held(&self) -> bool {
        self.spool.is_held(None)
    }

    fn begin_pass(&mut self, wants_census: bool) {
        let mut control = self.spool.control();
        if control.seal_wanted() == Some(SEAL_ASKED) {
            self.spool.set_seal_wanted(SEAL_BEGUN);
            self.seal_was_asked = true;
            self.flush_watchers();
        }
        self.hear_watchers();
        self.read_telemetry(&control);
        if wants_census || self.seal_was_asked || Instant::now() >= self.next_census {
            self.census_began = Some(Instant::now());
            // Or the first ticks after a long silence would go by the clock's mean rate over all of it.
            self.state.clock.anchor();
            self.state
                .census
                .begin(self.state.clock.now(), self.is_same_boot, |opener| self.spool.is_held(Some(opener)));
            control = self.spool.control();
        }
        let State { scanner, census, .. } = &mut self.state;
        let (visits, damaged) =
            scanner.plan(&self.spool, &control, self.census_began.is_some(), |owner| census.is_dead(owner));
        self.visits = visits;
        self.visits.reverse();
        let is_quiet = self.visits.iter().filter(|visit| visit.is_final).count() <= 1;
        self.quiet_passes = if is_quiet { self.quiet_passes.saturating_add(1) } else { 0 };
        if damaged > 0 {
            self.report_damage(&format!("The heads of {damaged} chunks"));
        }
    }

    /// The threads of an image that uses a GPU are read in step. In a backlog, one thread's launches
    /// would otherwise be forgotten before another's records of their work were reached.
    fn next_visit(&mut self) -> Option<Visit> {
        let (census, last) = (&self.state.census, self.visits.last()?.owner);
        if census.gpu_progress(&last).is_none() {
            return self.visits.pop();
        }
        let owner = |at: usize| &self.visits[at].owner;
        let of_image = (0..self.visits.len()).rev().take_while(|at| owner(*at).image == last.image);
        let is_next_of_thread =
            |at: &usize| at + 1 == self.visits.len() || owner(at + 1).thread != owner(*at).thread;
        let laggard = of_image.filter(is_next_of_thread).min_by_key(|at| census.gpu_progress(owner(*at)))?;
        Some(self.visits.remove(laggard))
    }

    fn read_chunks(&mut self, most: usize) {
        for _ in 0..most {
            let Some(visit) = self.next_visit() else { return };
            let State { scanner, clock, census, .. } = &mut self.state;
            let decoded = scanner.read(&self.spool, &visit).and_then(|records| {
                let new_bytes = records.bytes.len().saturating_sub(records.new_from);
                self.unsaved_bytes +=
                    if visit.is_final { new_bytes.max(SMALL_CHUNK_BYTES) } else { new_bytes };
                self.decoder.decode(
                    &visit.owner,
                    records.bytes,
                    records.new_from,
                    clock,
                    census,
                    &mut self.rows,
                )
            });
            if decoded.is_none() {
                self.report_damage(&format!("Records of thread {}", visit.owner.tid));
            }
            self.spent_chunks += usize::from(visit.is_final);
            self.save_if_full();
        }
    }

    /// Says whether the pass was a census.
    fn end_pass(&mut self) -> bool {
        let Some(began) = self.census_began.take() else { return false };
        self.state.census.end(self.state.clock.now(), false, &mut self.rows);
        self.push_telemetry_of_processes();
        for (condition, dead) in
            Condition::ALL.iter().zip(self.state.census.dead_holders).filter(|(_, dead)| *dead != 0)
        {
            self.spool.set_dead_holders(*condition, dead);
        }
        self.tell_sampler_of_processes();
        self.save_if_full();
        // With thousands of threads a census takes a while, and so comes less often.
        self.next_census = Instant::now() + (began.elapsed() * 10).clamp(CENSUS_EVERY, 5 * CENSUS_EVERY);
        true
    }
}

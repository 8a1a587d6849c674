//! The collector's loop: pass over the spool, checkpoint, seal.
//!
//! A chunk is handed back only after a checkpoint has saved its rows and how far every chunk has
//! been read. Whenever the collector is killed, the checkpoint and the spool hold everything once.

use crate::clock::{Clock, monotonic_ns};
use crate::decode::{Census, Decoder};
use crate::diagnostics::Diagnostic;
use crate::job::Job;
use crate::output::{Output, Rows, part_numbers, retention};
use crate::spool::{Control, Scanner, SpoolFile, SpoolFolder, Visit};
use crate::trace_folder;
use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};
use wakeline_spool::Condition;
use wakeline_trace::Table;
use wakeline_trace::manifest::{HostState, MANIFEST_FILE};
use wakeline_trace::write::replace_file;

/// How long to sleep when the spool had nothing to read.
pub const IDLE: Duration = Duration::from_millis(10);
const CENSUS_EVERY: Duration = Duration::from_millis(100);
/// Chunks read in one step, between which the launcher attends to signals.
const STEP_CHUNKS: usize = 16;
/// Bounds the rows in memory, and the spool's pages that a job keeps in use.
const CHECKPOINT_BYTES: usize = 6 << 20;
const CHECKPOINT_ROWS: usize = 128 << 10;
/// What even a nearly empty chunk is taken to occupy.
const SMALL_CHUNK_BYTES: usize = 16 << 10;
const PART_BYTES: usize = 64 << 20;
/// While the trace cannot be written, no more than this is kept for it.
const MAX_WAITING_BYTES: usize = 256 << 20;
const MAX_UNSAVED_BYTES: usize = 32 << 20;

/// The values of the header's `seal_wanted`.
pub const SEAL_IDLE: u32 = 0;
pub const SEAL_ASKED: u32 = 1;
const SEAL_BEGUN: u32 = 2;

/// What a checkpoint holds.
#[derive(Serialize, Deserialize)]
struct State {
    clock: Clock,
    scanner: Scanner,
    census: Census,
    output: Output,
    /// The header's counts, as far as they are in `diagnostics`.
    lost_events: u64,
    lost_details: u64,
    header_is_damaged: bool,
}

impl State {
    fn new(job: &Job, output: Output) -> Self {
        let (clock, scanner, census) = (job.clock.clone(), Scanner::default(), Census::new(job));
        Self { clock, scanner, census, output, lost_events: 0, lost_details: 0, header_is_damaged: false }
    }
}

pub struct Collector {
    job: Job,
    folder: SpoolFolder,
    spool: SpoolFile,
    _lock: File,
    state: State,
    is_same_boot: bool,
    decoder: Decoder,
    rows: Rows,
    /// The rest of the current pass, last first.
    visits: Vec<Visit>,
    census_began: Option<Instant>,
    next_census: Instant,
    seal_was_asked: bool,
    unsaved_bytes: usize,
    spent_chunks: usize,
    started: Instant,
    last_seal: Instant,
    /// Why the last seal left rows behind.
    unwritable: Option<String>,
}

impl Collector {
    pub(crate) fn start(folder: SpoolFolder, spool: SpoolFile, job: Job) -> Result<Self> {
        let lock = folder.try_lock().ok_or_else(|| {
            anyhow!(
                "cannot lock {}\nhint: name a folder on a local disk with --spool-dir",
                folder.path().display()
            )
        })?;
        let state = State::new(&job, Output::new());
        let mut collector = Self::with_state(folder, spool, job, lock, state);
        collector.checkpoint();
        collector.lay_out_trace()?;
        Ok(collector)
    }

    fn lay_out_trace(&mut self) -> wakeline_trace::Result<()> {
        self.state.output.write_first_parts(&self.job)?;
        self.host_state(false).write(self.job.trace())?;
        // Last, so that a folder with a manifest always opens.
        self.job.manifest.write(self.job.trace())
    }

    /// A job may tidy up its working folder, and the trace with it.
    fn restore_deleted_trace(&mut self) {
        let trace = self.job.trace();
        if !trace.join(MANIFEST_FILE).exists()
            && trace.parent().is_some_and(Path::exists)
            && trace_folder::create(trace, false).is_ok()
        {
            let _ = self.lay_out_trace();
            let rows = std::mem::take(&mut self.state.output.sealed_rows);
            if rows > 0 {
                self.diagnose_count(
                    Diagnostic::RowsDiscarded,
                    Some(rows as u64),
                    "The trace's folder was deleted or moved while the job ran",
                );
            }
        }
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
        Ok(collector)
    }

    fn with_state(folder: SpoolFolder, spool: SpoolFile, job: Job, lock: File, mut state: State) -> Self {
        let now = Instant::now();
        Self {
            is_same_boot: state.clock.resume(),
            decoder: Decoder::new(&job.settings),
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
            spent_chunks: 0,
            started: now,
            last_seal: now,
            unwritable: None,
        }
    }

    pub(crate) fn diagnose(&mut self, diagnostic: Diagnostic, cause: String) {
        self.diagnose_count(diagnostic, Some(1), &cause);
    }

    fn diagnose_count(&mut self, diagnostic: Diagnostic, count: Option<u64>, cause: &str) {
        let count = count.and_then(|count| i64::try_from(count).ok());
        self.rows.diagnose(&self.job.origin(), self.state.clock.now(), diagnostic, count, cause);
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.state.clock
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
        }
        if wants_census || self.seal_was_asked || Instant::now() >= self.next_census {
            self.census_began = Some(Instant::now());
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
        if damaged > 0 {
            self.report_damage(&format!("The heads of {damaged} chunks"));
        }
    }

    fn read_chunks(&mut self, most: usize) {
        for _ in 0..most {
            let Some(visit) = self.visits.pop() else { return };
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
            if self.unsaved_bytes >= CHECKPOINT_BYTES
                || self.rows.count() >= CHECKPOINT_ROWS.min(retention::most_rows_in_piece(&self.job.settings))
                || self.spent_chunks > self.spool.chunks() / 8
            {
                self.checkpoint();
                if self.state.output.waiting_bytes()
                    >= PART_BYTES.min(retention::largest_part(&self.job.settings))
                    && self.unwritable.is_none()
                {
                    self.seal();
                }
            }
        }
    }

    /// Says whether the pass was a census.
    fn end_pass(&mut self) -> bool {
        let Some(began) = self.census_began.take() else { return false };
        self.state.census.end(self.state.clock.now(), false, &mut self.rows);
        for (condition, dead) in
            Condition::ALL.iter().zip(self.state.census.dead_holders).filter(|(_, dead)| *dead != 0)
        {
            self.spool.set_dead_holders(*condition, dead);
        }
        // With thousands of threads a census takes a while, and so comes less often.
        self.next_census = Instant::now() + (began.elapsed() * 10).clamp(CENSUS_EVERY, 5 * CENSUS_EVERY);
        true
    }

    fn report_damage(&mut self, what: &str) {
        self.diagnose_count(Diagnostic::SpoolDamaged, None, &format!("{what} were overwritten in the spool"));
    }

    fn report_losses(&mut self, control: &Control) {
        let Some(header) = control.header() else {
            if !std::mem::replace(&mut self.state.header_is_damaged, true) {
                self.report_damage("The header and its counts of lost events");
            }
            return;
        };
        let events = header.lost_events.into_inner().saturating_sub(self.state.lost_events);
        let details = header.lost_details.into_inner().saturating_sub(self.state.lost_details);
        (self.state.lost_events, self.state.lost_details) =
            (self.state.lost_events + events, self.state.lost_details + details);
        if events > 0 {
            self.diagnose_count(Diagnostic::EventsLost, Some(events), "Events found no room in the spool");
        }
        if details > 0 {
            self.diagnose_count(
                Diagnostic::DetailsLost,
                Some(details),
                "Records of starts and ends found no room in the spool",
            );
        }
    }

    /// An empty trace must say why it is empty.
    fn report_unopened_gate(&mut self, control: &Control) {
        let Some(header) = control.header() else { return };
        let (settings, met) = (&self.job.settings, header.conditions_met.into_inner());
        let never = |condition: Condition| met & 1 << condition as u8 == 0;
        let causes = [
            (!settings.start.0 && !header.gate.has_begun()).then(|| "it was never started".into()),
            settings
                .region
                .as_ref()
                .filter(|_| never(Condition::InRegion))
                .map(|name| format!("no region is named {name:?}")),
            settings
                .steps
                .filter(|steps| steps.first > 0 && never(Condition::InSteps))
                .map(|steps| format!("no process reached step {}", steps.first)),
            header
                .gate
                .first_opening()
                .filter(|time| *time > monotonic_ns())
                .map(|_| "the job ended before its first window".into()),
        ];
        if let Some(cause) = causes.into_iter().flatten().next() {
            self.diagnose(Diagnostic::NeverOpened, format!("Nothing was recorded: {cause}"));
        }
    }

    pub(crate) fn checkpoint(&mut self) {
        self.state.output.absorb(&mut self.rows, &self.job, &self.folder);
        let path = self.folder.checkpoint_path();
        let save =
            || replace_file(&path, |file| Ok(file.write_all(&serde_json::to_vec(&self.state)?)?)).is_ok();
        if !(self.state.output.is_saved() && save()) {
            // The job needs its chunks more than we need safety, and an old checkpoint would mislead.
            let _ = fs::remove_file(&path);
        }
        self.state.scanner.free_spent(&mut self.spool);
        self.state.output.delete_obsolete(&self.folder);
        (self.unsaved_bytes, self.spent_chunks) = (0, 0);
    }

    /// Puts all rows so far in the trace, with provisional ones for what is still running.
    pub(crate) fn seal(&mut self) {
        self.report_losses(&self.spool.control());
        self.checkpoint();
        self.write_parts();
        let most = if self.state.output.is_saved() { MAX_WAITING_BYTES } else { MAX_UNSAVED_BYTES };
        if let Some(cause) = self.unwritable.clone().filter(|_| self.state.output.waiting_bytes() > most) {
            let rows = self.state.output.discard_events();
            self.diagnose_count(
                Diagnostic::RowsDiscarded,
                Some(rows as u64),
                &format!("Rows were given up: {cause}"),
            );
        }
        self.checkpoint();
        self.last_seal = Instant::now();
        if std::mem::take(&mut self.seal_was_asked) && self.spool.control().seal_wanted() == Some(SEAL_BEGUN)
        {
            self.spool.set_seal_wanted(SEAL_IDLE);
        }
    }

    fn write_parts(&mut self) {
        self.restore_deleted_trace();
        let mut provisional = Rows::default();
        self.state.census.push_provisional(self.state.clock.now(), &mut provisional);
        let sealed = self.state.output.seal(&mut provisional, &self.job, &self.folder);
        self.unwritable =
            sealed.error.map(|error| error.to_string().lines().next().unwrap_or_default().into());
        if sealed.damaged_rows > 0 {
            self.diagnose_count(
                Diagnostic::SpoolDamaged,
                Some(sealed.damaged_rows as u64),
                "Rows were overwritten beside the spool",
            );
        }
    }

    /// Completes the trace of a job that is over, and removes the spool. If the trace cannot take
    /// all its rows, the spool stays for `collect`.
    pub(crate) fn finish(mut self) -> Result<()> {
        self.state.census.end(self.state.clock.now(), true, &mut self.rows);
        let control = self.spool.control();
        self.report_losses(&control);
        self.report_unopened_gate(&control);
        self.checkpoint();
        self.write_parts();
        // Writing the parts may itself have something to report.
        if self.rows.count() > 0 {
            self.checkpoint();
            self.write_parts();
        }
        Output::release_reserve(&self.job);
        if self.unwritable.is_some() {
            self.write_parts();
        }
        if let Some(cause) = self.unwritable.take() {
            return Err(self.leave_for_later(&cause));
        }
        self.host_state(true).write(self.job.trace())?;
        self.folder.remove();
        Ok(())
    }

    fn leave_for_later(&mut self, cause: &str) -> anyhow::Error {
        let (rows, mut note) = (self.state.output.waiting_rows(), Rows::default());
        let message = format!("{rows} rows are still in the spool: {cause}");
        let (diagnostic, advice) = match self.state.output.is_saved() {
            true => (
                Diagnostic::TraceUnwritable,
                format!("free some space there, then run `wakeline collect {}`", self.job.trace().display()),
            ),
            false => (
                Diagnostic::RowsDiscarded,
                "the spool's disk is full too, so they are lost; record again with more room".into(),
            ),
        };
        note.diagnose(&self.job.origin(), self.state.clock.now(), diagnostic, Some(rows as i64), &message);
        self.state.output.seal(&mut note, &self.job, &self.folder);
        self.checkpoint();
        anyhow!("{message}\nhint: {advice}")
    }

    /// Removes the spool and the trace of a job that never started.
    pub(crate) fn abandon(self) {
        self.folder.remove();
        crate::trace_folder::clear(self.job.trace());
        let _ = fs::remove_dir(self.job.trace());
    }

    fn host_state(&self, complete: bool) -> HostState {
        HostState {
            host: self.job.host.clone(),
            complete,
            spool: (!complete).then(|| self.folder.path().into()),
            monotonic_to_unix_ns: self.state.clock.monotonic_to_unix_ns,
            parts: Table::ALL
                .iter()
                .filter(|_| complete)
                .map(|table| (table.name().into(), part_numbers(&self.job, *table).count()))
                .collect(),
        }
    }
}
